"""The process that installs packages for `conda_bin`: CACHE PREFIX SPEC..."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(cache: Path, prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        [os.environ.get("THREADPROOF_CONDA_CHANNEL") or "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    os.umask(0o022)
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
