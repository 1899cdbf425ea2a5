"""What each design choice is worth. Each study takes a few minutes and writes one report.

python -m benchmarks.studies creation|savers|storage|guests
"""

import argparse

from benchmarks.sides import DELAYS_MS, compare, print_table, side
from threadproof.harness.target_model import Login
from threadproof.reports.recording import recording


def creation(run, delay):
    """Eager against lazy creation, with the checkpoint store idle and contended."""
    for store, others in (("idle", []), ("contended", ["contended"])):
        eager = side(f"eager, {store}, {delay} ms", swapped=["eager", *others], delay_ms=delay)
        lazy = side(f"lazy, {store}, {delay} ms", swapped=others, delay_ms=delay)
        compare(run, eager, lazy, ["create", "first-token"])


def savers(run, delay):
    """One shared saver against a saver for each call, with 16 clients."""
    for storage in ("postgres", "mysql"):
        where = f"{storage}, {delay} ms"
        shared = side(f"shared, {where}", storage, swapped=["shared_saver"], delay_ms=delay)
        own = side(f"own saver, {where}", storage, delay_ms=delay)
        compare(run, shared, own, ["first-token"], clients=16, seconds=1.25)


def storage(run, delay):
    """The other storages against PostgreSQL. No delay applies to SQLite, which is a file."""
    for other in ("sqlite", "mysql", "split"):
        postgres = side(f"postgres (beside {other}), {delay} ms", delay_ms=delay)
        candidate = side(f"{other}, {delay} ms", other, delay_ms=delay)
        compare(run, postgres, candidate, ["create", "first-token"])


def guests(run, delay):
    """The same requests from an account and from a guest."""
    account = side(f"account, {delay} ms", delay_ms=delay)
    as_guest = {"name": f"guest, {delay} ms", "login": Login(path="/guest", token_field="token")}
    # Each "user" signs in by asking for a guest's token, and must have room for a whole block.
    env = account.start.env | {"THREADPROOF_GUESTS__MEMORY_MB": "4096"}
    roomy = account.start.model_copy(update={"env": env})
    guest = account.model_copy(update={**as_guest, "admin": None, "start": roomy})
    compare(run, account, guest, ["create", "first-token"])


STUDIES = {study.__name__: study for study in (creation, savers, storage, guests)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    name = parser.parse_args().study
    with recording("compare", None, study=name) as run:
        for delay in DELAYS_MS:
            STUDIES[name](run, delay)
        run.finish()
        print_table(run, ["create_plus_first_token"])


if __name__ == "__main__":
    main()
