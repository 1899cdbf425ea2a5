import pytest

from tests.scenarios.rig import stub, tell
from threadproof.scenarios.plan import Workload
from threadproof.scenarios.runner import LoadSession

SMALL = Workload(threads=100, history_turns=2, tokens=3)


@pytest.fixture
def server():
    with stub() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One stub and one generator for a whole module, as (session, folder)."""
    folder = tmp_path_factory.mktemp("load")
    with (
        stub() as deployment,
        LoadSession(deployment, folder, workload=SMALL, quiet=True) as session,
    ):
        yield session, folder


@pytest.fixture
def session(shared):
    yield shared[0]
    tell(shared[0].deployment, fault=None, peer=False, thinking=0, create_delay=0, serial=0)


@pytest.fixture
def folder(shared):
    return shared[1]
