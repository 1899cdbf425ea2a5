"""Creates that arrive while another is being committed share the next commit."""

import asyncio

from sqlalchemy.exc import IntegrityError

from threadproof.reference_impl.business import shortcuts, threads
from threadproof.reference_impl.business.database import Database
from threadproof.reference_impl.business.threads import NewThread

_LARGEST_BATCH = 200
_Waiting = tuple[NewThread, asyncio.Future[bool]]


class BatchedInserts:
    """Nobody waits for a batch to fill, and nobody is answered before the commit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Waiting] = []
        self._writer: asyncio.Task[None] | None = None

    async def insert(self, thread: NewThread) -> bool:
        """False if the id is taken."""
        inserted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((thread, inserted))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_all())
        return await inserted

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                batch = self._waiting[:_LARGEST_BATCH]
                await self._write(batch)
                del self._waiting[: len(batch)]
        except Exception as error:
            # Those still in line fail too, or each batch would wait out a deadline of its own.
            for _, inserted in self._waiting:
                if not inserted.done():
                    inserted.set_exception(error)
            self._waiting.clear()
        finally:
            self._writer = None

    async def _write(self, batch: list[_Waiting]) -> None:
        # In one order everywhere, so that two replicas' batches can't deadlock.
        rows = sorted((thread for thread, _ in batch), key=lambda thread: thread.row["id"])
        succeeded = True
        try:
            if self._database.kind == "postgres":
                await self._database.run(shortcuts.insert, rows)
            else:
                await self._database.transact(threads.insert, rows)
        except IntegrityError:
            succeeded = False
        if succeeded or len(batch) == 1:
            for _, inserted in batch:
                if not inserted.done():
                    inserted.set_result(succeeded)
        else:
            await self._write(batch[: len(batch) // 2])
            await self._write(batch[len(batch) // 2 :])
