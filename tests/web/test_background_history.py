"""Runs the Node tests, which drive the real `useStream`, and the type check."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from tests.web.node import HERE, SDKS, environment, start_node

WEB = "threadproof/reference_impl/web"


@pytest.fixture(scope="module")
def node_tests(reference):
    """Both SDKs at once, as most of the time goes on waiting out a 15 s deadline."""
    flags = ("--test", "--test-reporter=tap", "--test-force-exit", "--test-concurrency=2")
    arguments = (*flags, *HERE.glob("*.test.js"))
    with ExitStack() as stack:
        started = {}
        for sdk in SDKS:
            started[sdk] = stack.enter_context(
                start_node(*arguments, sdk=sdk, deployment=reference)
            )
            stack.callback(started[sdk].terminate)
        yield started


@pytest.mark.parametrize("sdk", SDKS)
def test_use_stream(node_tests, sdk, capsys):
    output, _ = node_tests[sdk].communicate(timeout=300)
    assert node_tests[sdk].returncode == 0, output
    times = re.search("# (input free after .*)", output)
    assert times, output
    with capsys.disabled():
        print(f"\n{sdk} SDK, history held for 1 s: {times[1]}")


def test_types_hold_and_the_shipped_declarations_are_current(tmp_path):
    subprocess.run(["tsc", "--outDir", tmp_path], cwd=HERE, env=environment(), check=True)
    shipped = list((HERE.parents[1] / WEB).glob("*.d.ts"))
    assert shipped
    for file in shipped:
        assert file.read_text() == (tmp_path / WEB / file.name).read_text(), "npm run declare"
