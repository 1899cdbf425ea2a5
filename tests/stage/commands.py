"""Runs the installed command, and finds whatever a run of it left behind."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil

THREADPROOF = [sys.executable, "-m", "threadproof"]


def threadproof(*arguments, cwd, **env):
    command = [*THREADPROOF, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def processes_using(folder):
    """Processes that work in, or name, a folder that one run had for its temporary files."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(folder) in " ".join([*process.cmdline(), process.cwd()]):
                found.append(process.cmdline())
    return found
