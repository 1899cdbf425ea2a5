"""Programs from conda-forge, installed once into a cache. No conda installation is needed."""

import fcntl
import os
import re
import subprocess
import sys
from pathlib import Path

import platformdirs

from threadproof.errors import ThreadproofError
from threadproof.harness.lifetime import Cleanup, Process, telling_line


class InstallError(ThreadproofError):
    """A package can't be fetched."""


def cache_folder() -> Path:
    if chosen := os.environ.get("THREADPROOF_CACHE"):
        return Path(chosen).expanduser().absolute()
    # Root runs database servers as `nobody`, who can't read root's home.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("threadproof")
    return platformdirs.user_cache_path("threadproof")


def conda_bin(*specs: str) -> Path:
    """The `bin` folder of an environment that holds these packages, such as `nginx=1.29`."""
    cache = cache_folder()
    prefix = cache / "envs" / re.sub(r"[^\w.]+", "-", "+".join(specs))
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    wanted = " and ".join(specs)
    try:
        # Readable by all whatever our umask is, without changing that for other threads.
        subprocess.run(["mkdir", "-p", prefix.parent], umask=0o022, capture_output=True)
        with Path(f"{prefix}.lock").open("w") as lock, Cleanup() as cleanup:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {wanted} from conda-forge into {cache}", file=sys.stderr)
                # A process of its own can be stopped at once, and has its own event loop.
                command = [sys.executable, "-Pm", f"{__name__}_install", str(cache), str(prefix)]
                installer = Process(cleanup, [*command, *specs], log=Path(f"{prefix}.log"))
                installer.wait()
                if not complete.exists():
                    reason = telling_line(installer.output())
                    raise InstallError(f"can't fetch {wanted} from conda-forge: {reason}")
    except OSError as error:
        raise InstallError(
            f"can't write to the cache {cache} ({error.strerror}); "
            "set THREADPROOF_CACHE to another folder"
        ) from None
    return prefix / "bin"
