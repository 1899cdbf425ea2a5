"""Made-up runs, for testing what is done with results."""

import json
import uuid

from threadproof.reports.recording import recording
from threadproof.reports.results import Load, Subject
from threadproof.reports.samples import SampleWriter


def load_of(folder, latencies, *, errors=0, scenario="create", **fields):
    """A load with these latencies spread evenly over its time, then `errors` quick failures."""
    fields = {"rate": None if "clients" in fields else 50, "seconds": 10, "target": "a"} | fields
    load = Load(scenario=scenario, samples=[f"samples/{uuid.uuid4().hex}.csv"], **fields)
    writer = SampleWriter(folder / load.samples[0])
    for index, latency in enumerate(latencies):
        writer.write(load.main_metric, index * load.seconds / len(latencies), latency)
    for _ in range(errors):
        writer.write(load.main_metric, load.seconds / 2, 0.1, "http-503")
    writer.close()
    return load


def save(folder, command="check", *, checks=(), latencies=None, budgets=(), **load):
    """Save a run as a command would. Gives its exit code and its results.json."""
    with recording(command, folder) as run:
        run.results.targets.append(Subject(name="a"))
        run.results.checks += [check.model_copy(update={"target": "a"}) for check in checks]
        if latencies is not None:
            run.add_load(load_of(folder, latencies, **load), budgets)
        code = run.finish()
    return code, json.loads((folder / "results.json").read_text())
