"""What the studies share: their two sides, the way they are measured, and the table printed."""

import http.client
import json
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from threadproof.harness.target import reference_target
from threadproof.scenarios import comparison
from threadproof.scenarios.plan import Workload

ROOT = Path(__file__).absolute().parent.parent
DELAYS_MS = (0, 1)  # added to each round trip to the database
PAIRS = 8


def side(name, storage="postgres", *, swapped=(), delay_ms=0):
    """The reference, with the parts named in `swapped` replaced as baselines.py says."""
    target = reference_target(storage)
    arguments = target.start.command[target.start.command.index("serve") :]
    command = ["${PYTHON}", "-m", "benchmarks.baselines", ",".join(swapped), *arguments]
    start = {"command": command, "cwd": str(ROOT), "database_delay_ms": delay_ms}
    return target.model_copy(update={"name": name, "start": target.start.model_copy(update=start)})


def compare(run, base, candidate, scenarios, *, clients=1, seconds=0.75, **workload):
    """As `threadproof compare`, timing only, in a closed loop."""
    design = comparison.Design(
        scenarios=scenarios,
        rate=None,
        clients=clients,
        pairs=PAIRS if len(scenarios) < 3 else PAIRS + 2,  # more measures, a stricter confidence
        seconds=seconds,
        warmup=0.25,
        margin=0.1,
        workload=Workload(turns=1, **workload),
        fresh_processes=False,
        checks=False,
        round_trips=False,
        seed=1,
    )
    comparison.compare(base, candidate, design, run)


def print_table(run, metrics=None):
    """The main ratios as Markdown. Above 1, the candidate is slower, or for a rate, quicker."""
    print("| Base | Candidate | Measure | Base | Candidate | Ratio (range of the pairs) |")
    print("|---" * 6 + "|")
    for compared in run.results.comparisons:
        for r in compared.ratios:
            if r.pairs and (r.required or (r.metric in (metrics or ()) and r.statistic == "p50")):
                interval = f"{min(r.pairs):.3g}-{max(r.pairs):.3g}"
                figures = f"{r.base:.4g} | {r.candidate:.4g} | {r.ratio:.3g} ({interval})"
                measure = f"{r.scenario}: {r.metric} {r.statistic}"
                print(f"| {compared.base} | {compared.candidate} | {measure} | {figures} |")
        for doubt in compared.doubts:
            print(doubt)


class Stopwatch:
    """Times single requests as the first user, for shapes that no load scenario has."""

    def __init__(self, deployment):
        self._connection = http.client.HTTPConnection(urlsplit(deployment.url).netloc, timeout=120)
        self._headers = deployment.users[0].headers
        self.milliseconds = None

    def open(self, method, path, body=None):
        self._started = time.perf_counter()
        self._connection.request(method, path, json.dumps(body) if body else None, self._headers)
        return self._connection.getresponse()

    def lap(self):
        return (time.perf_counter() - self._started) * 1000

    def send(self, method, path, body=None):
        response = self.open(method, path, body)
        answer = response.read()
        self.milliseconds = self.lap()
        assert response.status < 300, (path, response.status, answer[:200])
        return json.loads(answer) if "json" in response.getheader("content-type", "") else answer

    def median(self, method, path, body=None, seconds=0.1):
        self._connection.close()  # the server may have hung up while the other side was timed
        times, deadline = [], time.monotonic() + seconds
        while not times or time.monotonic() < deadline:
            self.send(method, path, body)
            times.append(self.milliseconds)
        return median(times)
