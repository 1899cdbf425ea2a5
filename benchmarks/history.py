"""Blocking against background history: how long the input stays locked after a stream's `end`.

    python -m benchmarks.history [--db postgres] [--pairs 30]

The real `useStream` talks to the reference, as it comes and with BackgroundHistory, in pairs of
turns whose order alternates. It takes under a minute.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.stats import quantile_test

from tests.web.node import start_node
from threadproof.harness.deployment import deploy
from threadproof.harness.target import reference_target

ADDED_DELAYS_MS = (0, 50, 250)  # on history replies: loopback, a nearby network, a slow store


def median_with_interval(values):
    low, high = quantile_test(values).confidence_interval(0.95)
    return f"{np.median(values):.1f} ({low:.1f} to {high:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite")
    parser.add_argument("--pairs", type=int, default=30)
    options = parser.parse_args()
    script = Path(__file__).absolute().with_suffix(".js")

    with deploy(reference_target(options.db)) as deployment:
        print(f"Median ms from `end` to a free input (95% interval), {options.pairs} pairs\n")
        print("| Added to a history read | Blocking | Background | Saved |\n|---|---|---|---|")
        for delay in ADDED_DELAYS_MS:
            node = start_node(script, options.pairs, delay, sdk="latest", deployment=deployment)
            output, _ = node.communicate()
            if node.returncode:
                raise SystemExit("The measurement failed; Node's error is above.")
            times = json.loads(output)
            blocking, background = np.array(times["blocking"]), np.array(times["background"])
            cells = map(median_with_interval, (blocking, background, blocking - background))
            print(f"| {delay} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
