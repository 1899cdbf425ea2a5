"""Following a run to its end, as a stream or as one answer, on whichever replica it runs."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from threadproof.reference_impl import jsontext, snapshots
from threadproof.reference_impl.business import runs
from threadproof.reference_impl.business.runs import Run
from threadproof.reference_impl.checkpoints.copying import config_at
from threadproof.reference_impl.keeper import TICK_SECONDS
from threadproof.reference_impl.refusals import NotFound, Unavailable
from threadproof.reference_impl.routes.base import Call
from threadproof.reference_impl.routes.streams import Streamed
from threadproof.reference_impl.runs.events import HEARTBEAT, frame


def path_of(run: Run) -> str:
    """Without any prefix: the SDKs put their base URL in front of it."""
    return f"/threads/{quote(run.thread_id, safe='')}/runs/{run.id}"


class Follower:
    def __init__(self, call: Call, run: Run, discard_thread: bool = False) -> None:
        self.run = run
        self._call = call
        self._realm = call.realm
        self._runner = call.realm.runner
        self._live = self._runner.active.get(run.id)
        self._log = self._runner.events_of(run.id)
        self._discard_thread = discard_thread
        self._heartbeat = self._runner.settings.heartbeat_seconds

    def stream(self, after: int, modes: Collection[str], cancel_on_disconnect: bool) -> Streamed:
        chunks = self._events(after, modes)
        return self._response(chunks, "text/event-stream", "stream", cancel_on_disconnect)

    def answer(self, cancel_on_disconnect: bool) -> Streamed:
        return self._response(self._answer(), "application/json", "join", cancel_on_disconnect)

    def _response(
        self, chunks: AsyncGenerator[bytes], media_type: str, rejoin: str, cancel: bool
    ) -> Streamed:
        path = path_of(self.run)
        headers = {"content-location": path, "location": f"{path}/{rejoin}"}
        on_disconnect: Callable[[], Awaitable[None]] | None = self._abandon if cancel else None
        return Streamed(chunks, media_type, headers, on_disconnect)

    async def _abandon(self) -> None:
        with suppress(Unavailable):
            await self.cancel("interrupt")

    async def cancel(self, action: str) -> None:
        if self._live:
            self._live.stop(action)
        else:
            await self._realm.database.transact(runs.ask_to_cancel, self.run.id, action)

    async def has_ended(self) -> bool:
        """Waits one heartbeat at most."""
        deadline = asyncio.get_running_loop().time() + self._heartbeat
        if self._live:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._live.ended.wait()
            self.run = self._live.record
            return self._live.ended.is_set()
        while self.run.lease is not None and asyncio.get_running_loop().time() < deadline:
            found = await self._realm.database.run(
                runs.get, self.run.owner, self.run.thread_id, self.run.id
            )
            # One that is gone was rolled back, or deleted with its thread.
            self.run = found or self.run._replace(status="interrupted", lease=None)
            if self.run.lease is not None:
                await asyncio.sleep(TICK_SECONDS)
        return self.run.lease is None

    async def _events(self, after: int, modes: Collection[str]) -> AsyncGenerator[bytes]:
        if self._log:
            if after >= 0:
                yield b""  # the headers need not wait for the next event
            async for chunk in self._log.read(after, modes, self._heartbeat):
                yield chunk
            await self._discard()
            return
        # Another replica has its events, or they have left memory. Its result stands for them.
        yield HEARTBEAT
        while not await self.has_ended():
            yield HEARTBEAT
        if self.run.error:
            yield frame("error", jsontext.stored(self.run.error))
        elif not modes or "values" in modes:
            yield frame("values", await self._output())
        yield frame("end", {"status": self.run.status})

    async def _answer(self) -> AsyncGenerator[bytes]:
        while not await self.has_ended():
            yield b"\n"  # white space keeps a proxy from hanging up, and is still JSON
        error = json.loads(self.run.error) if self.run.error else None
        if error and self._live and error["error"] == Unavailable.__name__:
            raise Unavailable(error["message"])
        output = {"__error__": error} if error else await self._output()
        await self._discard()
        yield jsontext.dump(output)

    async def _output(self) -> Any:
        """The state as this run left it, though later runs may have gone on."""
        if self.run.checkpoint_id is None:
            return {}
        try:
            thread = await self._realm.owned(self._call.caller, self.run.thread_id)
        except NotFound:
            return {}
        config = config_at(thread.id, "", self.run.checkpoint_id)
        return snapshots.output_json(await self._realm.graph_of(thread).aget_state(config))

    async def _discard(self) -> None:
        if self._discard_thread:
            with suppress(Unavailable):  # it falls due after the replay window anyway
                await self._realm.delete(self.run.owner, self.run.thread_id)
