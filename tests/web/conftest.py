import pytest

from threadproof.harness.deployment import deploy
from threadproof.harness.target import reference_target


@pytest.fixture(scope="module")
def reference():
    with deploy(reference_target()) as deployment:
        yield deployment
