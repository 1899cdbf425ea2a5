"""One plain turn before the suites, so that a wrong target file is not blamed on the server."""

from contextlib import closing, suppress

from threadproof.errors import TargetError
from threadproof.harness.check import Check, Session
from threadproof.harness.client import User
from threadproof.harness.client.reply import REFUSALS
from threadproof.harness.client.user import BRIEF, messages_in
from threadproof.harness.sse import is_from_model, text_of
from threadproof.harness.verdicts import NotObservable, Unsupported, Violation


def require_a_working_graph(session: Session) -> None:
    # Whatever else goes wrong here is for the clauses to report.
    with (
        closing(Check(session, "preflight")) as check,
        suppress(Violation, Unsupported, NotObservable),
    ):
        if problem := check.run(_problem(check.account(0, "alice"))):
            printable = "".join(filter(str.isprintable, session.deployment.redact(problem)))
            raise TargetError(f"{session.target.name}: {printable}")


async def _problem(user: User) -> str | None:
    target, thread = user.target, await user.create_thread()
    stream = await (await user.try_stream(thread)).finish()
    advice = "check `assistant` and `run_input` in the target file"
    if stream.reply.status in (404, *REFUSALS):
        return f"a plain run of {target.assistant!r} was refused; {advice} ({stream.reply})"
    if stream.failed and not target.scripted:
        return f"a plain run of {target.assistant!r} failed; {advice} ({stream.summary()})"
    if target.scripted and not stream.failed:
        messages = messages_in(await user.state(thread))
        said = stream.answer + "".join(map(text_of, filter(is_from_model, messages)))
        if said and f"{BRIEF.tag}-" not in said:
            setting = "probe_graph" if target.probe_graph else "scripted_model"
            return f"`{setting}` is true, but {target.assistant!r} does not answer by the script"
    return None
