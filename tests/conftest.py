"""Real databases and a running reference, for every test that needs them."""

import functools
import os
from contextlib import contextmanager

import pytest

from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Storage
from threadproof.harness.deployment import deploy
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.target import reference_target

# The same servers on every machine. The test of containers brings its own engine.
os.environ.setdefault("THREADPROOF_DB_PROVIDER", "conda")


@pytest.fixture(scope="session")
def database_server():
    """`database_server("postgres")` or `("mysql:5.7")`: started on first use, then shared."""
    with Cleanup() as cleanup:
        yield functools.cache(lambda name: start_servers(cleanup, Storage.parse(name).business)[0])


@pytest.fixture
def fresh_database(database_server, tmp_path_factory):
    """`fresh_database("sqlite" | "postgres" | "mysql:5.7")`: the URL of a new, empty database."""
    with Cleanup() as cleanup:

        def make(name):
            if name == "sqlite":
                return f"sqlite:///{tmp_path_factory.mktemp('database') / 'test.sqlite'}"
            return database_server(name).scratch_database(cleanup).url

        yield make


@pytest.fixture(scope="session")
def shared_servers(database_server):
    """Inside `with shared_servers():`, deploy() uses the shared servers and starts none."""

    @contextmanager
    def use():
        with pytest.MonkeyPatch.context() as patch:
            for kind in ("postgres", "mysql"):
                patch.setenv(f"THREADPROOF_{kind.upper()}_URL", database_server(kind).address.url)
            yield

    return use


@pytest.fixture(scope="session")
def running_reference():
    """The reference on SQLite, as a Deployment. It is shared, so leave it running."""
    with deploy(reference_target()) as deployment:
        yield deployment
