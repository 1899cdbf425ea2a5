"""The machine and versions that a run used. No host name, user name or path is recorded."""

import platform
from importlib.metadata import version
from pathlib import Path

import psutil

from threadproof.reports.results import Environment

_PACKAGES = ("threadproof", "langgraph", "locust", "pytest", "sqlalchemy", "pandas")


def this_environment() -> Environment:
    return Environment(
        machine={
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
            "processor": _processor(),
            "cores": str(psutil.cpu_count()),
            "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        },
        versions={"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives no model
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
