"""The thread API's calls, each of which checks its answer. They return when the answer arrived."""

import json
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import gevent

from threadproof.harness import sse
from threadproof.harness.script import Script
from threadproof.scenarios.http import Client, Failure, Reply, header_lines
from threadproof.scenarios.plan import MARK, TURN_TAG, Site

_ALWAYS = {"content-type": "application/json", "accept-encoding": "identity", "accept": "*/*"}
_HISTORY_PATIENCE = 5  # seconds for which history may lack an answer that has been streamed


def require(holds: object, expected: str, received: object) -> None:
    if not holds:
        raise Failure("wrong-answer", f"expected {expected}, received {str(received)[:4000]}")


def _json_in(reply: Reply) -> Any:
    try:
        return json.loads(reply.body)
    except ValueError, RecursionError:
        raise Failure("not-json", reply.body[:4000].decode(errors="replace")) from None


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def has_metadata(thread: Mapping[str, Any], wanted: Mapping[str, str]) -> bool:
    metadata = thread.get("metadata")
    return not wanted or (isinstance(metadata, dict) and wanted.items() <= metadata.items())


class Turn:
    """What one stream held, and when."""

    def __init__(self) -> None:
        self.token_times: list[float] = []
        self.first_text: float | None = None
        self.ended = 0.0
        self.text: list[str] = []
        self._reader = sse.Reader()

    def feed(self, chunk: bytes, now: float) -> None:
        try:
            for event in self._reader.feed(chunk):
                self._note(event, now)
        except (ValueError, RecursionError) as error:
            raise Failure("bad-event", str(error)) from None

    def _note(self, event: sse.Event, now: float) -> None:
        if token := sse.token_of(event):
            self.token_times.append(now)
            if event.mode == "messages/partial":
                self.text.clear()
            self.text.append(token.text)
            if token.text and self.first_text is None:
                self.first_text = now
        elif event.name == "error" or (event.name == "end" and _says_failed(event.data)):
            raise Failure("run-failed", event.data[:4000].decode(errors="replace"))
        elif event.name == "end":
            self.ended = now


def _says_failed(end: bytes) -> bool:
    outcome = json.loads(end) if end.startswith(b"{") else {}
    return outcome.get("status") in ("error", "timeout")


class Caller:
    """One user of a site."""

    def __init__(self, site: Site, client: Client, headers: Mapping[str, str]) -> None:
        self._site, self._client = site, client
        self._headers = header_lines(_ALWAYS | {k.lower(): v for k, v in headers.items()})

    def _post(self, path: str, body: Mapping[str, Any]) -> tuple[Any, float]:
        encoded = json.dumps(body).encode()
        reply = self._client.request("POST", path, self._headers, encoded, self._site.timeout)
        return _json_in(reply), reply.ended

    def become_guest(self) -> tuple[Caller, float]:
        answer, ended = self._post("/guest", {})
        token = answer.get("token") if isinstance(answer, dict) else None
        require(token and isinstance(token, str), "a guest's token", "none")
        return Caller(self._site, self._client, {"authorization": f"Bearer {token}"}), ended

    def create(self, thread: str, metadata: Mapping[str, str] | None = None) -> float:
        metadata = {MARK: self._site.tag, **(metadata or {})}
        made, ended = self._post("/threads", {"thread_id": thread, "metadata": metadata})
        same = isinstance(made, dict) and made.get("thread_id") == thread
        require(same and has_metadata(made, metadata), "the thread that was asked for", made)
        return ended

    def delete(self, thread: str) -> None:
        self._client.request("DELETE", f"/threads/{thread}", self._headers, b"", self._site.timeout)

    def search(
        self, metadata: Mapping[str, str], limit: int, offset: int = 0
    ) -> tuple[list[str], float]:
        body = {"limit": limit, "offset": offset} | ({"metadata": metadata} if metadata else {})
        threads, ended = self._post("/threads/search", body)
        require(_is_objects(threads), "a list of threads", threads)
        for thread in threads:
            named = isinstance(thread.get("thread_id"), str)
            # What does not match may be someone else's, so it is not quoted.
            require(named and has_metadata(thread, metadata), "matching threads", "another")
        ids = [thread["thread_id"] for thread in threads]
        require(len(set(ids)) == len(ids), "each thread once", ids)
        return ids, ended

    def count(self, metadata: Mapping[str, str]) -> tuple[Any, float]:
        answer, ended = self._post("/threads/count", {"metadata": metadata})
        return answer.get("count") if isinstance(answer, dict) else answer, ended

    def turn(self, thread: str, tag: str, *, seeding: bool = False) -> Turn:
        site, turn = self._site, Turn()
        body = (site.seed_body if seeding else site.run_body).replace(TURN_TAG, tag).encode()
        path = f"/threads/{thread}/runs/stream"
        reply = self._client.request("POST", path, self._headers, body, site.run_timeout, turn.feed)
        turn.ended = turn.ended or reply.ended  # not every server sends `end`
        if not turn.token_times:
            raise Failure("no-token", "the stream ended without a token from the model")
        if site.scripted:
            text, answer = "".join(turn.text), self._answer(tag)
            # Someone else's graph may call the scripted model more than once.
            require(text == answer if site.probe_graph else answer in text, repr(answer), text)
        return turn

    def history(self, thread: str, tag: str, limit: int) -> tuple[bool, float]:
        """Whether the newest entry holds the answer to the turn with this tag."""
        entries, ended = self._post(f"/threads/{thread}/history", {"limit": limit})
        fits = _is_objects(entries) and len(entries) <= limit
        require(fits, f"a list of at most {limit} states", entries)
        values = entries[0].get("values") if entries else None
        if not self._site.probe_graph or not isinstance(values, dict):
            return bool(values), ended
        messages = values.get("messages")
        newest = sse.text_of(messages[-1]) if messages and _is_objects(messages) else None
        return newest == self._answer(tag), ended

    def await_history(self, thread: str, tag: str) -> float:
        deadline, pause = perf_counter() + _HISTORY_PATIENCE, 0.005
        while True:
            current, ended = self.history(thread, tag, limit=1)
            if current:
                return ended
            if ended > deadline:
                raise Failure("stale-history", f"no answer in it after {_HISTORY_PATIENCE} s")
            gevent.sleep(pause)
            pause *= 1.5

    def _answer(self, tag: str) -> str:
        return Script(tag=tag, tokens=self._site.workload.tokens).answer()


class Api:
    """A site's users, over one pool of connections."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.client = Client(site.url)
        self.users = [Caller(site, self.client, headers) for headers in site.users]
        self.stranger = Caller(site, self.client, {})

    def owner(self, lane: str, number: int) -> Caller:
        """Seeded threads all belong to the first user. The others are shared out."""
        return self.users[0 if lane == "threads" else number % len(self.users)]
