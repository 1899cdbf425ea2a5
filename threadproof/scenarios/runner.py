"""Load on a deployment: seed once, run any number of blocks, and remove what was made."""

import os
import secrets
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self

from threadproof.errors import InputError, TargetError, ThreadproofError
from threadproof.harness.deployment import Deployment
from threadproof.harness.lifetime import LOOPBACK
from threadproof.reports.results import Load
from threadproof.scenarios.plan import (
    CONVERSATIONS,
    KEY_VARIABLE,
    MARK,
    Block,
    Data,
    Workload,
    scenario_named,
)
from threadproof.scenarios.process import Generator, GeneratorLost, Json
from threadproof.scenarios.site import site_of
from threadproof.scenarios.strain import Strain, summary
from threadproof.scenarios.watch import BlockWatch, progress_bar

Purpose = Literal["load", "soak", "capacity", "block"]

_WORKER_PATIENCE = 300  # seconds for workers to come
_EXAMPLE_LENGTH = 300


class NotOffered(TargetError):
    """The server is within its rights, but the scenario can't be run on it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a block. `load` is what had been measured."""

    def __init__(self, load: Load) -> None:
        self.load = load


def worker_key() -> str:
    if not (key := os.environ.get(KEY_VARIABLE)):
        raise InputError(f"Set {KEY_VARIABLE} to the same long secret on master and workers.")
    return key


class LoadSession:
    """A context manager around one generator process. Samples go under `folder`/samples.

    With `workers` above 1 that process is a Locust master, and the workers are started here. With
    `listen`, they are awaited at that address instead. The server may restart between blocks.
    """

    def __init__(
        self,
        deployment: Deployment,
        folder: Path,
        *,
        workload: Workload | None = None,
        seed: int = 0,
        workers: int = 1,
        listen: tuple[str, int] | None = None,
        quiet: bool = False,
    ) -> None:
        self.deployment = deployment
        self._folder, self._seed, self._quiet = folder, seed, quiet
        self._workers, self._listen = workers, listen
        self._site = site_of(deployment, workload or Workload())
        self._seeded: set[Data] = set()
        self._made: dict[str, int] = {}
        self._lanes = 0
        self._processes = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self._processes.close)
            if self._workers > 1 or self._listen:
                self._start_crew()
            else:
                self._generator = self._start("alone")
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._processes:
            start = self.deployment.target.start
            # Databases that the harness made are about to be removed whole.
            if (self._made or self._lanes) and not (start and start.takes_databases):
                self._remove_threads()

    def prepare(self, scenario: str) -> None:
        """Seed what this scenario reads, unless that has been done. `run` calls this too."""
        named, workload = scenario_named(scenario), self._site.workload
        steps = {
            "threads": workload.threads,
            "conversations": CONVERSATIONS * workload.history_turns,
        }
        for data in named.needs:
            if data not in self._seeded:
                learnt = self._with_bar(f"Seeding {data}", steps.get(data, 0), "seed", data=data)
                self._site = self._site.model_copy(update=learnt)
                self._seeded.add(data)
        refused = [visit for visit in named.visits if visit in self._site.not_offered]
        if len(refused) == len(named.visits):
            why = "its graph streams no token" if scenario == "first-token" else "it is refused"
            raise NotOffered(f"Can't measure {scenario} on {self.deployment.target.name}: {why}.")
        if refused:
            self._tell(f"Left out, as the server refuses it: {', '.join(refused)}")

    def run(
        self,
        scenario: str,
        *,
        seconds: float,
        rate: float | None = None,
        clients: int | None = None,
        warmup: float = 1,
        purpose: Purpose = "load",
    ) -> Load:
        """One block: open loop at `rate` arrivals a second, or closed loop with `clients`."""
        self.prepare(scenario)
        block = Block(
            scenario=scenario,
            lane=self._new_lane(),
            rate=None if clients else rate or scenario_named(scenario).rate,
            clients=clients,
            seconds=seconds,
            warmup=warmup,
            seed=self._seed + self._lanes,
        )
        samples = Path("samples", f"{scenario}-{self._site.tag[-8:]}-{block.lane}.csv")
        watch = BlockWatch(block, self.deployment.server)
        try:
            outcome = self._work(block, self._folder / samples, watch)
        except KeyboardInterrupt:
            if watch.second <= 0:
                raise
            watch.ended_early = "it was interrupted"
            outcome = {"lost": 0, "strains": []}
            raise Interrupted(self._load(block, purpose, samples, watch, outcome)) from None
        return self._load(block, purpose, samples, watch, outcome)

    def one_by_one(self, scenario: str, count: int) -> None:
        """Make `count` visits, each after the last has ended. The first failure is raised.

        After `prepare`, nothing else is sent, so a tap can count what a visit costs.
        """
        self.prepare(scenario)
        self._order("one_by_one", scenario=scenario, lane=self._new_lane(), count=count)

    def _load(
        self, block: Block, purpose: Purpose, samples: Path, watch: BlockWatch, outcome: Json
    ) -> Load:
        scenario = block.scenario
        metric = scenario_named(scenario).metric
        budgets = [b for b in self.deployment.target.budgets if b.scenario == scenario]
        strains = [Strain(**strain) for strain in outcome["strains"]]
        whole = strains and not watch.ended_early
        doubts = [watch.ended_early] if watch.ended_early else []
        if outcome["lost"]:
            doubts.append(f"{outcome['lost']} of the load generator's processes went missing")
        by_worker = [list(strain.doubts(metric, budgets)) for strain in strains]
        doubts += next(filter(None, by_worker), [])  # the others would say much the same
        return Load(
            **block.model_dump(include={"scenario", "rate", "clients"}),
            metric=metric,
            target=self.deployment.target.name,
            purpose=purpose,
            seconds=block.seconds if whole else min(block.seconds, max(watch.second, 0)),
            samples=[samples.as_posix()],
            doubts=doubts,
            error_examples={kind: self._brief(text) for kind, text in watch.examples.items()},
            generator=summary(strains),
            server_memory=watch.memory,
        )

    def _work(self, block: Block, samples: Path, watch: BlockWatch) -> Json:
        offered = f"{block.rate:g}/s" if block.rate else f"{block.clients} clients"
        title = f"{self.deployment.target.name}: {block.scenario}, {offered}, {block.seconds:g} s"
        with progress_bar(title, block.seconds, quiet=self._quiet) as advance:

            def see(progress: Json) -> None:
                watch.see(progress)
                counts = f"{progress['succeeded']:,} done, {progress['failed']:,} failed"
                advance(max(watch.second, 0), "warming up" if watch.second < 0 else counts)
                if watch.ended_early:
                    self._generator.stop()

            try:
                return self._order("block", see, block=block.model_dump(), samples=str(samples))
            except GeneratorLost:
                self._processes.close()  # its workers would go on
                if not samples.exists():
                    raise
                return {"lost": 1, "strains": []}

    def _start(self, *role: str, key: str = "") -> Generator:
        generator = Generator(*role, key=key)
        self._processes.callback(generator.close)
        return generator

    def _start_crew(self) -> None:
        host, port = self._listen or (LOOPBACK, 0)
        key = worker_key() if self._listen else secrets.token_hex(16)
        self._generator = self._start("master", host, str(port), key=key)
        port = self._generator.answer()["port"]
        for _ in range(0 if self._listen else self._workers):
            self._start("worker", host, str(port), key=key)
        title = f"Waiting for {self._workers} workers on port {port}"
        with progress_bar(title, self._workers, quiet=self._quiet) as advance:
            self._generator.order(
                "gather",
                lambda progress: advance(progress["done"], ""),
                workers=self._workers,
                patience=_WORKER_PATIENCE,
            )

    def _remove_threads(self) -> None:
        if not self._generator.running:
            self._generator = self._start("alone")
        left = f'Threads with the metadata {MARK} = "{self._site.tag}" may be left on the server'
        try:
            total = sum(self._made.values())
            self._with_bar("Removing threads", total, "remove", made=self._made)
        except ThreadproofError as error:
            print(f"{left}: {error}", file=sys.stderr)
        except KeyboardInterrupt:
            print(f"{left}.", file=sys.stderr)
            raise

    def _with_bar(self, title: str, total: int, order: str, **arguments: Any) -> Json:
        with progress_bar(title, total, quiet=self._quiet or not total) as advance:
            return self._order(
                order,
                lambda seen: advance(seen["done"], f"{seen['done']:,}/{total:,}"),
                **arguments,
            )

    def _order(
        self, name: str, see: Callable[[Json], None] = lambda _: None, **arguments: Any
    ) -> Json:
        def on_progress(progress: Json) -> None:
            self._made |= progress["made"]
            see(progress)

        # The users may have signed in again since a restart.
        site = self._site.model_dump() | {"users": [u.headers for u in self.deployment.users]}
        try:
            return self._generator.order(name, on_progress, site=site, **arguments)
        except GeneratorLost:
            raise
        except ThreadproofError as error:
            raise TargetError(self._brief(str(error))) from None

    def _new_lane(self) -> str:
        self._lanes += 1
        return str(self._lanes)

    def _brief(self, text: str) -> str:
        """A server's words on one line. Secrets go first, or the cut could leave half of one."""
        line = " ".join(self.deployment.redact(text).split())
        return "".join(filter(str.isprintable, line))[:_EXAMPLE_LENGTH]

    def _tell(self, note: str) -> None:
        if not self._quiet:
            print(note, file=sys.stderr)
