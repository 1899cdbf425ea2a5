"""The reference with some parts swapped for the designs that it is studied against.

python -m benchmarks.baselines eager,contended serve --port 8000 ...
"""

import json
import os
import sys
import threading
import time

from sqlalchemy import select, text, tuple_

from threadproof.cli import main
from threadproof.reference_impl import drivers, urls
from threadproof.reference_impl.business import schema, search
from threadproof.reference_impl.business.threads import RECORD, Thread
from threadproof.reference_impl.checkpoints.durable import DurableBackend
from threadproof.reference_impl.routes import threads as thread_routes


def checkpoint_url():
    return urls.parse(os.environ["THREADPROOF_CHECKPOINTER__CONNECTION_STRING"])


def eager():
    """Every create also writes an empty checkpoint."""
    lazy_seed = thread_routes._seed

    def seed(call, body, thread_id):
        body.initialize_checkpoint = True
        return lazy_seed(call, body, thread_id)

    thread_routes._seed = seed


def contended():
    """Someone else keeps writers out of the checkpoints table for 20 ms in every 25."""
    import psycopg

    def lock_now_and_then():
        with psycopg.connect(drivers.asyncpg_dsn(checkpoint_url()), autocommit=True) as connection:
            while True:
                connection.execute(
                    "DO $$ BEGIN IF to_regclass('store') IS NOT NULL THEN "
                    "LOCK checkpoints IN SHARE MODE; PERFORM pg_sleep(0.02); END IF; END $$"
                )
                time.sleep(0.005)

    threading.Thread(target=lock_now_and_then, daemon=True).start()


def shared_saver():
    """One saver for all runs, over the driver's own pool of the same size."""
    prepare = DurableBackend.prepare

    async def prepare_shared(self):
        await prepare(self)
        url, size = checkpoint_url(), self._settings.pool_size
        if self.kind == "mysql":
            import aiomysql

            options = drivers.aiomysql_arguments(url)
            pool = await aiomysql.create_pool(size, size, autocommit=True, **options)
        else:
            from psycopg_pool import AsyncConnectionPool

            options = {"autocommit": True, "prepare_threshold": 0}
            pool = AsyncConnectionPool(
                drivers.asyncpg_dsn(url), kwargs=options, min_size=size, open=False
            )
            await pool.open(wait=True)
        saver = self._saver_class(pool, serde=self._serde)
        self.with_saver = lambda work: work(saver)

    DurableBackend.prepare = prepare_shared


def filter_in_python():
    """Reads the owner's threads newest first, and stops as soon as the page is full."""
    columns = schema.threads.c

    def scan(connection, wanted, page):
        newest_first = (
            select(*RECORD)
            .where(columns.owner == wanted.owner, columns.visibility == 0)
            .order_by(columns.updated.desc(), columns.id.desc())
            .limit(1000)
        )
        found, statement = [], newest_first
        while rows := connection.execute(statement).all():
            for row in rows:
                metadata = json.loads(row.metadata)
                if all(metadata.get(key) == value for key, value in wanted.metadata.items()):
                    found.append(Thread._make(row))
                    if len(found) == page.limit:
                        return found
            statement = newest_first.where(
                tuple_(columns.updated, columns.id) < (row.updated, row.id)
            )
        return found

    search.search = scan


JSON_TABLE = """
    CREATE TABLE json_threads AS SELECT {columns}, metadata::jsonb AS document FROM tp_threads;
    CREATE INDEX ON json_threads (owner, updated, id);
    ANALYZE json_threads
""".format(columns=", ".join(Thread._fields))


def json_functions():
    """Containment on a jsonb column, in JSON_TABLE's copy of the threads, with default planning."""
    statement = text(
        f"SELECT {', '.join(Thread._fields)} FROM json_threads "
        "WHERE owner = :owner AND document @> CAST(CAST(:wanted AS text) AS jsonb) "
        "ORDER BY updated DESC, id DESC LIMIT :limit"
    )
    with_asyncpg = drivers.with_asyncpg

    def with_default_planning(*arguments):
        driver = with_asyncpg(*arguments)
        del driver.connect_args["server_settings"]
        return driver

    def contained(connection, wanted, page):
        values = {"owner": wanted.owner, "wanted": json.dumps(wanted.metadata), "limit": page.limit}
        return [Thread._make(row) for row in connection.execute(statement, values)]

    drivers.with_asyncpg, search.search = with_default_planning, contained


PARTS = {
    part.__name__: part
    for part in (eager, contended, shared_saver, filter_in_python, json_functions)
}

if __name__ == "__main__":
    for name in filter(None, sys.argv.pop(1).split(",")):
        PARTS[name]()
    main()
