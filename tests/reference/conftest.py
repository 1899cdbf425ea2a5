"""Starts the reference with the storage, flags and settings that a test asks for."""

from contextlib import contextmanager

import pytest

from threadproof.harness.deployment import deploy
from threadproof.harness.target import reference_target


@pytest.fixture(scope="session")
def serve(database_server):
    """`with serve("mysql", "--graph", file, runs__lease_seconds=2) as deployment:`"""

    @contextmanager
    def start(storage, *flags, **settings):
        if storage == "memory":
            storage, flags = "sqlite", (*flags, "--checkpointer", "memory")
        place = storage if storage == "sqlite" else database_server(storage).address.url
        target = reference_target(place, *flags)
        env = {f"THREADPROOF_{name.upper()}": str(value) for name, value in settings.items()}
        changed = {"start": target.start.model_copy(update={"env": target.start.env | env})}
        with deploy(target.model_copy(update=changed)) as deployment:
            if "--database" not in flags:
                assert storage.startswith(deployment.business.kind)
                assert "tp_threads" in deployment.business.tables()
            yield deployment

    return start
