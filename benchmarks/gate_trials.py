"""Run `threadproof compare` on real processes whose delay is known. Takes about 10 minutes.

    python -m benchmarks.gate_trials [TRIALS]

Ten trials compare a server with itself, and ten with one that takes 25% longer to create a thread.
The gate's settings are the defaults, but for shorter blocks at a fixed rate.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.reports.delayed_server import write_target

DELAY = 0.02
OPTIONS = "--scenario create --rate 100 --seconds 0.25 --warmup 0.05 --no-checks --no-round-trips"
OUTCOMES = {0: "pass", 1: "regression", 3: "inconclusive"}


def trial(slowdown: float) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        base = write_target(folder / "base.toml", create_delay=DELAY)
        candidate = write_target(folder / "candidate.toml", create_delay=DELAY * slowdown)
        command = [sys.executable, "-m", "threadproof", "compare", base, candidate, "--out", folder]
        done = subprocess.run([*command, *OPTIONS.split()], capture_output=True, text=True)
        if done.returncode not in OUTCOMES:
            sys.exit(done.stderr)
        results = json.loads((folder / "results.json").read_text())
    ratio = results["comparisons"][0]["ratios"][0]
    outcome = OUTCOMES[done.returncode]
    if outcome == "regression" and ratio["outcome"] != outcome:
        outcome = results["verdict"]["reason"]
    interval = f"{ratio['ratio']:.3f} ({ratio['low']:.3f} to {ratio['high']:.3f})"
    print(f"delay x{slowdown}: {interval} {outcome}", flush=True)
    return outcome


def main(trials: int = 10) -> None:
    same, slower = Counter[str](), Counter[str]()
    for _ in range(trials):
        same[trial(1)] += 1
        slower[trial(1.25)] += 1
    print(f"Against itself: {dict(same)}\n25% slower: {dict(slower)}")
    no_false_alarm = set(same) <= {"pass", "inconclusive"}
    sys.exit(not (no_false_alarm and min(same["pass"], slower["regression"]) >= 0.9 * trials))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
