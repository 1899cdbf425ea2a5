"""The stub server with its options given at start, so that they survive a restart.

python -m tests.reports.delayed_server PORT OPTIONS_AS_JSON
"""

import json
import sys
from pathlib import Path

import uvloop

from tests.scenarios import stub_server


def write_target(path, **options):
    command = [sys.executable, "-m", __name__, "${PORT}", json.dumps(options)]
    root = str(Path(__file__).parents[2])
    path.write_text(
        f"probe_graph = true\n[start]\ncommand = {json.dumps(command)}\ncwd = {json.dumps(root)}\n"
    )
    return path


if __name__ == "__main__":
    stub_server.options.update(json.loads(sys.argv[2]))
    uvloop.run(stub_server.serve(sys.argv[1]))
