"""Starts the stub server, and reads loads back. The benchmarks use this too."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from threadproof.harness.deployment import deploy
from threadproof.harness.target import target_from
from threadproof.reports.statistics import measure, series_of

STUB = str(Path(__file__).with_name("stub_server.py"))


@contextmanager
def stub(**target):
    start = {"command": [sys.executable, STUB, "${PORT}"]}
    given = {"name": "stub", "probe_graph": True, "start": start, **target}
    with deploy(target_from(given)) as deployment:
        yield deployment


def tell(deployment, **options):
    """Set the stub's options, and give its counts."""
    return httpx.post(f"{deployment.url}/stub", json=options, timeout=30, trust_env=False).json()


def measured(load, folder):
    return {name: measure(load, name, series) for name, series in series_of(load, folder).items()}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def has_samples(folder, count=5):
    return any(len(file.read_bytes().splitlines()) > count for file in folder.rglob("*.csv"))


@contextmanager
def once_measuring(folder, act):
    """Do something from another thread, as soon as the load has given samples."""
    with ThreadPoolExecutor(1) as pool:
        acted = pool.submit(lambda: (wait_for(lambda: has_samples(folder)), act()))
        yield
        acted.result()


def generators(role, parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if child.status() != "zombie" and role in child.cmdline()]


def target_file(folder, url, more=""):
    path = folder / "target.toml"
    path.write_text(f'url = "{url}"\nprobe_graph = true\n{more}')
    return str(path)


def command(*arguments, **options):
    words = [sys.executable, "-m", "threadproof", *map(str, arguments)]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
