"""Fixtures for all of the packaged suites."""

import pytest

from threadproof.harness.suites.experiments import Experiments


@pytest.fixture(scope="session")
def experiments() -> Experiments:
    return Experiments()
