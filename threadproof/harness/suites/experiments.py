"""Costly experiments, such as a crash, which are made once and judged by several clauses."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from threadproof.harness.check import Check
from threadproof.harness.client.trace import Exchange
from threadproof.harness.verdicts import NotObservable, Unsupported, Violation, current_case

Verdict = Violation | Unsupported | NotObservable


@dataclass
class Findings:
    verdicts: dict[str, Verdict | None] = field(default_factory=dict)  # None: the rule held
    stopped_by: Exception | None = None
    trace: list[Exchange] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    @contextmanager
    def on(self, question: str) -> Iterator[None]:
        """Keep the block's verdict for the clause that asks this question, and go on."""
        case = current_case.set((question,))
        try:
            yield
            self.verdicts.setdefault(question, None)
        except (Violation, Unsupported, NotObservable) as verdict:
            if not isinstance(self.verdicts.get(question), Violation):
                self.verdicts[question] = verdict
        finally:
            current_case.reset(case)


Experiment = Callable[[Check, Findings], Awaitable[None]]


class Experiments:
    def __init__(self) -> None:
        self._made: dict[Experiment, Findings] = {}

    async def judge(self, check: Check, experiment: Experiment, question: str) -> None:
        """Raise the experiment's verdict on a question, if it has one."""
        if findings := self._made.get(experiment):
            check.trace += (_later(step, check.began - findings.began) for step in findings.trace)
        else:
            findings = self._made[experiment] = Findings()
            try:
                await experiment(check, findings)
            except Exception as error:
                findings.stopped_by = error
            findings.trace = list(check.trace)
        if verdict := findings.verdicts.get(question) or findings.stopped_by:
            raise verdict
        if question not in findings.verdicts:
            raise LookupError(f"the experiment has no finding on {question}")


def _later(step: Exchange, seconds: float) -> Exchange:
    return replace(step, started=step.started + seconds, ended=step.ended and step.ended + seconds)
