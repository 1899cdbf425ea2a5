"""The reference beside Aegra: one PostgreSQL server, the same graph, one process each.

    PEERS=... python -m benchmarks.beside_aegra [latency] [load] [search]

examples/peers says how to install Aegra. `search` seeds 200,000 threads on each side through the
API, which takes about ten minutes. The other two parts take a minute and a half each.
"""

import os
import sys

from benchmarks.sides import ROOT, compare, print_table
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Wanted
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.target import load_target, reference_target
from threadproof.reports.recording import recording

SEARCHES = ["search-rare", "search-broad", "search-none"]
PARTS = {
    "latency": [(["create", "first-token"], 1, {})],
    "load": [(["create"], 32, {}), (["first-token"], 16, {})],
    "search": [(SEARCHES, 1, {"threads": 200_000})],
}


def main():
    sides = load_target(ROOT / "examples/peers/aegra.toml"), reference_target("postgres")
    with Cleanup() as cleanup, recording("compare", None, study="beside Aegra") as run:
        (server,) = start_servers(cleanup, Wanted("postgres"))
        os.environ["THREADPROOF_POSTGRES_URL"] = server.address.url
        for part in sys.argv[1:] or PARTS:
            for scenarios, clients, workload in PARTS[part]:
                label = f"{part}, {clients} at once"
                named = [s.model_copy(update={"name": f"{s.name} ({label})"}) for s in sides]
                compare(run, *named, scenarios, clients=clients, seconds=1.5, **workload)
        run.finish()
        print_table(run)


if __name__ == "__main__":
    main()
