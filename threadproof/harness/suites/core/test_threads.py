"""Creating, reading, patching and copying threads."""

from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.verdicts import expect_equal


@clause("threads.create.reads-back", "A new thread reads back with its metadata.")
async def test_reads_back(alice: User, secret: str) -> None:
    thread = await alice.create_thread(metadata={"topic": secret})
    expect_equal((await alice.get(thread))["metadata"].get("topic"), secret, "the topic")
