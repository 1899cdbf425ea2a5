"""What a search by task covers."""

from typing import Any

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.suites.filters.corpus import Corpus
from threadproof.harness.suites.filters.oracle import Metadata, Query
from threadproof.harness.verdicts import together


async def shared_corpus(check: Check, owners: list[User], documents: list[Metadata]) -> Corpus:
    corpus = Corpus(check.target.share_by)
    await together(*(corpus.add_all(owner, documents) for owner in owners))
    return corpus


@clause(
    "sharing.search.all-owners",
    "A search or count by task covers that task's threads of all owners, in one order.",
)
async def test_all_owners(check: Check, alice: User, bob: User, secret: str) -> None:
    key = check.target.share_by
    tasks = [secret] * 4 + [secret.upper(), f"{secret} ", f"{secret}0", f"{secret}%"]
    corpus = await shared_corpus(check, [alice, bob], [{key: task} for task in tasks])
    await corpus.add(alice, {key: f"{secret}-hers"})
    options: list[dict[str, Any]] = [
        {"marked": False, "page_size": 3},
        {"sort_by": "created_at", "sort_order": "asc", "page_size": 2},
        {"include_system": True},
    ]
    queries = [
        *(Query({key: secret}, **given) for given in options),
        *(Query({key: task}, marked=False) for task in (*tasks[4:], f"{secret}-hers")),
    ]
    await together(corpus.judge_all(alice, queries), corpus.judge_all(bob, queries))


@clause("sharing.search.conditions", "In a search by task, every other condition still applies.")
async def test_conditions(check: Check, alice: User, bob: User, secret: str) -> None:
    task = {check.target.share_by: secret}
    documents: list[Metadata] = [
        *({"agent_id": agent, "actionId": action} for agent in "ab" for action in (1, "1")),
        *({"agent_id": "a", "title": "Plan"}, {"actionId": 1, "system": True}),
    ]
    corpus = await shared_corpus(check, [alice, bob], [task | document for document in documents])
    elsewhere = await corpus.add(alice, {"agent_id": "a", "actionId": 1, "title": "Plan"})
    filters = [*documents, {"agent_id": "a"}, {"actionId": 1}, {"actionId": None}, {"other": "x"}]
    await corpus.judge_all(
        bob,
        [
            *(Query(task | given, marked=False) for given in filters),
            Query(task | {"agent_id": "a"}, page_size=2),
            Query(task, ids=[*list(corpus.rows)[::2], elsewhere.id]),
            Query(task, title="plan"),
            *(Query(task, status=status) for status in ("idle", "error")),
            Query(task | {"actionId": 1}, include_system=True),
        ],
    )


@clause(
    "sharing.search.by-task-only", "A search that names no task covers the caller's own threads."
)
async def test_by_task_only(check: Check, alice: User, bob: User, secret: str) -> None:
    key = check.target.share_by
    lookalikes: list[Metadata] = [
        {"task_id": secret},
        {key.swapcase(): secret},
        {"in": {key: secret}},
    ]
    others = {"agent_id": secret, "actionId": secret, "title": secret}
    corpus = await shared_corpus(check, [alice, bob], [{key: secret, **others}, *lookalikes])
    await corpus.judge(bob, Query({key: secret}))
    await corpus.judge_all(
        bob,
        [
            *(Query(), Query(marked=False), Query(include_system=True), Query(status="idle")),
            Query(ids=list(corpus.rows), marked=False),
            Query(title=secret, marked=False),
            *(Query({name: secret}, marked=False) for name in others),
            *(Query(given, marked=False) for given in lookalikes),
        ],
    )
