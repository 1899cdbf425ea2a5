"""Node, with this folder's packages installed. The study in benchmarks/ uses it too."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from threadproof.harness.conda import conda_bin

HERE = Path(__file__).parent
SDKS = ("oldest", "latest")  # the `sdk-` aliases in package.json


def _has_recent_node():
    if not (shutil.which("node") and shutil.which("npm")):
        return False
    version = subprocess.check_output(["node", "-p", "process.versions.node"], text=True)
    return int(version.split(".")[0]) >= 26


@cache
def environment():
    """Variables under which `node`, `npm` and `tsc` run."""
    fetched = [] if _has_recent_node() else [conda_bin("nodejs=26")]
    folders = [HERE / "node_modules" / ".bin", *fetched, os.environ["PATH"]]
    env = {**os.environ, "PATH": os.pathsep.join(map(str, folders))}
    subprocess.run(
        ["npm", "install", "--loglevel=error"],
        cwd=HERE,
        env=env,
        stdout=subprocess.PIPE,
        check=True,
    )
    return env


def start_node(*arguments, sdk, deployment):
    """Node on one of the SDKs, signed in to the deployment. Its output is piped."""
    told = {
        "SDK": sdk,
        "SERVER_URL": deployment.url,
        "SERVER_HEADERS": json.dumps(deployment.users[0].headers),
    }
    command = ["node", "--import", "./use-sdk.js", *map(str, arguments)]
    env = environment() | told
    return subprocess.Popen(command, cwd=HERE, env=env, stdout=subprocess.PIPE, text=True)
