"""The scenarios as Locust users, for your own locustfile and Locust's web UI.

    from threadproof.scenarios.users import FirstTokenUser, SearchUser

The target file is `target_file`, or else THREADPROOF_TARGET. With neither, Locust's host is used,
without credentials. These users are Locust's usual closed loop, and feed its usual statistics.
"""

import itertools
import logging
import os
from contextlib import ExitStack
from typing import Any, ClassVar

from gevent.lock import Semaphore
from locust import User, between, task
from locust.env import Environment
from locust.exception import StopUser

from threadproof.errors import ThreadproofError
from threadproof.harness.deployment import deploy
from threadproof.harness.target import load_target, target_from
from threadproof.scenarios.api import Api
from threadproof.scenarios.dataset import Dataset
from threadproof.scenarios.http import Failure
from threadproof.scenarios.plan import Workload, scenario_named
from threadproof.scenarios.site import site_of
from threadproof.scenarios.visits import Visitor

logger = logging.getLogger(__name__)


class _Stage:
    """What the users of one target share, from the first one's start until the test stops."""

    def __init__(self, environment: Environment, user: ThreadUser) -> None:
        self._environment, self._deployed = environment, ExitStack()
        path = user.target_file or os.environ.get("THREADPROOF_TARGET")
        target = load_target(path) if path else target_from({"url": user.host or ""})
        self._deployment = self._deployed.enter_context(deploy(target))
        self._api = Api(site_of(self._deployment, user.workload))
        self._dataset = Dataset(self._api)
        self._seeded: set[str] = set()
        self._visitors: dict[str, Visitor] = {}

    def visitor(self, scenario: str) -> Visitor:
        if scenario not in self._visitors:
            for data in scenario_named(scenario).needs:
                if data not in self._seeded:
                    self._dataset.seed(data)
                    self._seeded.add(data)
            self._visitors[scenario] = Visitor(self._api, scenario, f"own-{scenario}", self._fire)
        return self._visitors[scenario]

    def _fire(
        self, metric: str, start: float, seconds: float, lag: float | None, failure: Failure | None
    ) -> None:
        if metric != "inter_token":  # it would swamp Locust's totals
            self._environment.events.request.fire(  # type: ignore[no-untyped-call]
                request_type="thread",
                name=metric,
                response_time=seconds * 1000,
                response_length=0,
                exception=failure and ThreadproofError(failure.kind),  # no server text, no secret
            )

    def close(self) -> None:
        made = self._dataset.made | {each.lane: each.made for each in self._visitors.values()}
        with self._deployed:
            try:
                self._dataset.remove(made)
            except Failure as failure:
                logger.error("Threads may be left on the server: %s", failure.kind)
            self._api.client.close()


_stages: dict[tuple[str | None, Workload], _Stage] = {}
_preparing = Semaphore()


def _close_stages(**_: Any) -> None:
    while _stages:
        _stages.popitem()[1].close()


class ThreadUser(User):
    abstract = True
    wait_time = between(0.5, 1.5)

    scenario: ClassVar[str]
    target_file: ClassVar[str | None] = None
    workload: ClassVar[Workload] = Workload()

    def on_start(self) -> None:
        key = (self.target_file, self.workload)
        with _preparing:
            try:
                if key not in _stages:
                    _stages[key] = _Stage(self.environment, self)
                    self.environment.events.test_stop.add_listener(_close_stages)
                self._visitor = _stages[key].visitor(self.scenario)
            except ThreadproofError as error:
                logger.error("%s", error)
                self.environment.process_exit_code = 2
                raise StopUser from None
        self._numbers = itertools.count()

    @task
    def visit(self) -> None:
        self._visitor.visit(next(self._numbers))


class CreateUser(ThreadUser):
    scenario = "create"


class FirstTokenUser(ThreadUser):
    scenario = "first-token"


class SearchUser(ThreadUser):
    scenario = "search"


class HistoryUser(ThreadUser):
    scenario = "history"


class GuestUser(ThreadUser):
    scenario = "guests"


class MixedUser(ThreadUser):
    scenario = "mixed"
