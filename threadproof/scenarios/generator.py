"""The load generator's process. It takes orders on stdin and answers on stdout, as JSON lines.

    python -m threadproof.scenarios.generator alone | master HOST PORT | worker HOST PORT

An order is answered by any number of progress lines, and then one with `finished` or `error`.
It ends when stdin closes, so it never outlives the command that started it.
"""

import locust  # noqa: F401  (it patches the standard library, so it must come first)

# isort: split

import gc
import json
import logging
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import gevent
from gevent.fileobject import FileObjectPosix

from threadproof.errors import ThreadproofError
from threadproof.reports.samples import SampleWriter
from threadproof.scenarios.api import Api
from threadproof.scenarios.crew import Alone, Master, serve_as_worker
from threadproof.scenarios.dataset import Dataset
from threadproof.scenarios.http import Failure
from threadproof.scenarios.plan import Block, Site
from threadproof.scenarios.shift import MAX_OPEN_VISITS, Report
from threadproof.scenarios.visits import Visitor

Json = dict[str, Any]
_PROGRESS_SECONDS = 0.25


def say(**message: Any) -> None:
    try:
        print(json.dumps(message), flush=True)
    except BrokenPipeError:
        os._exit(1)


@contextmanager
def reporting(progress: Callable[[], Json]) -> Iterator[None]:
    def keep_reporting() -> None:
        while True:
            gevent.sleep(_PROGRESS_SECONDS)
            say(**progress())

    reporter = gevent.spawn(keep_reporting)
    try:
        yield
    finally:
        reporter.kill()
        say(**progress())


class Orders:
    """Each public method is an order."""

    def __init__(self, crew: Alone | Master) -> None:
        self._crew = crew

    def gather(self, workers: int, patience: float) -> Json:
        crew, deadline = self._crew, monotonic() + patience
        assert isinstance(crew, Master)
        with reporting(lambda: {"done": len(crew.workers)}):
            while len(crew.workers) < workers:
                if monotonic() > deadline:
                    raise ThreadproofError(
                        f"Only {len(crew.workers)} of {workers} workers came in {patience:g} s."
                    )
                gevent.sleep(0.02)
        return {}

    def seed(self, site: Json, data: Any) -> Json:
        with self._dataset(site) as (api, dataset):
            dataset.seed(data)
        return api.site.model_dump(include={"not_offered", "first_page"})

    def remove(self, site: Json, made: dict[str, int]) -> Json:
        with self._dataset(site) as (_, dataset):
            dataset.remove(made)
        return {}

    @contextmanager
    def _dataset(self, site: Json) -> Iterator[tuple[Api, Dataset]]:
        api = Api(Site(**site))
        dataset = Dataset(api)
        with closing(api.client), reporting(lambda: {"done": dataset.done, "made": dataset.made}):
            yield api, dataset

    def one_by_one(self, site: Json, scenario: str, lane: str, count: int) -> Json:
        failures: list[Failure | None] = []
        api = Api(Site(**site))
        visitor = Visitor(api, scenario, lane, lambda *sample: failures.append(sample[-1]))
        with closing(api.client), reporting(lambda: {"made": {lane: visitor.made}}):
            for number in range(count):
                if not visitor.visit(number):
                    raise ThreadproofError(f"A visit of {scenario} failed: {failures[-1]}")
        return {}

    def block(self, site: Json, block: Json, samples: str) -> Json:
        latest: dict[int, Report] = {}
        examples: dict[str, str] = {}

        def receive(share: int, report: Report) -> None:
            for row in report["rows"]:
                writer.write(*row)
            writer.flush()
            latest[share] = report
            examples.update(report["examples"] | examples)

        def progress() -> Json:
            reports = latest.values()
            return {
                "second": max((report["second"] for report in reports), default=0),
                "succeeded": sum(report["succeeded"] for report in reports),
                "failed": sum(report["failed"] for report in reports),
                "made": {lane: n for report in reports for lane, n in report["made"].items()},
                "examples": examples,
            }

        with closing(SampleWriter(Path(samples))) as writer, reporting(progress):
            lost = self._crew.work(Site(**site), Block(**block), receive)
        ended = [report for report in latest.values() if "strain" in report]
        for report in ended:
            if report["crash"]:
                raise ThreadproofError(f"The load generator failed: {report['crash']}")
        return {"lost": lost, "strains": [report["strain"] for report in ended]}


def obey(orders: Orders, name: str, arguments: Json) -> None:
    try:
        say(finished=getattr(orders, name)(**arguments))
    except (ThreadproofError, Failure) as error:
        say(error=str(error))
    except gevent.GreenletExit:
        say(error="It was stopped.")
    except Exception as error:
        say(error=f"The load generator failed: {error!r}")
        raise


def take_orders(crew: Alone | Master) -> None:
    orders, name, working = Orders(crew), "", gevent.Greenlet()
    say(finished={"port": crew.port if isinstance(crew, Master) else None})
    for line in FileObjectPosix(sys.stdin.fileno(), "rb", close=False):
        order = json.loads(line)
        if order["order"] != "stop":
            name = order.pop("order")
            working = gevent.spawn(obey, orders, name, order)
            gevent.sleep(0)  # a greenlet that is killed before it starts would never answer
        elif name == "block":
            crew.stop()
        else:
            working.kill()
    crew.dismiss()


def work_until_stdin_closes(host: str, port: int) -> None:
    def watch_stdin() -> None:
        FileObjectPosix(sys.stdin.fileno(), "rb", close=False).read()
        os._exit(0)

    gevent.spawn(watch_stdin)
    serve_as_worker(host, port)
    say(finished={})


def main(role: str, host: str = "", port: str = "0") -> None:
    logging.getLogger("locust").setLevel(logging.ERROR)
    logging.getLogger().setLevel(logging.ERROR)  # Locust's CPU warning; we judge that ourselves
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_OPEN_VISITS if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    gevent.config.track_greenlet_tree = False  # a stack capture for each visit
    gc.freeze()  # or each full collection would walk every imported module, in mid-measurement
    try:
        if role == "worker":
            work_until_stdin_closes(host, int(port))
        else:
            take_orders(Master(host, int(port)) if role == "master" else Alone())
    except ThreadproofError as error:
        say(error=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
