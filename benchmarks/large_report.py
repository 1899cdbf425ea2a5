"""Time the report on a load of 5 million samples. Takes under a minute.

python benchmarks/large_report.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from threadproof.reports.recording import Recording
from threadproof.reports.results import Load, Run, Subject
from threadproof.reports.samples import SampleWriter

SAMPLES, SECONDS = 5_000_000, 600


def write_samples(folder: Path) -> None:
    random = Random(1)
    writer = SampleWriter(folder / "samples.csv")
    for index in range(SAMPLES):
        error = "timeout" if index % 100_000 == 0 else ""
        writer.write("create", index * SECONDS / SAMPLES, random.lognormvariate(1, 0.5), error)
    writer.close()


def report(folder: Path) -> None:
    run = Recording(folder, Run(command="load"))
    run.results.targets.append(Subject(name="generated samples"))
    run.add_load(
        Load(
            target="generated samples",
            scenario="create",
            purpose="soak",
            rate=SAMPLES // SECONDS,
            seconds=SECONDS,
            samples=["samples.csv"],
        )
    )
    run.finish()
    assert run.results.measurements[0].count == SAMPLES


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_samples(Path(folder))
        began = time.monotonic()
        # A process of its own, so that imports are timed and the memory is the report's alone.
        subprocess.run([sys.executable, __file__, folder], check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - began
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        size = Path(folder, "report.html").stat().st_size / 2**10
    print(
        f"{SAMPLES:,} samples: {seconds:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU), "
        f"{peak:.0f} MB at the peak, report.html {size:.0f} kB"
    )


if __name__ == "__main__":
    report(Path(sys.argv[1])) if sys.argv[1:] else main()
