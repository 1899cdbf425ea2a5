"""An incremental reader of server-sent events, and the one definition of a token. No I/O here."""

import json
from typing import Any, NamedTuple

MAX_EVENT_BYTES = 32 * 2**20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_AI_TYPES = ("ai", "AIMessage", "AIMessageChunk", "assistant")


class EventTooLarge(ValueError):
    """One event outgrew the reader's limit."""


class Event(NamedTuple):
    name: str
    data: bytes
    id: str | None = None  # only if this event carried one

    @property
    def mode(self) -> str:
        """The name without a subgraph's namespace: `updates` for `updates|node:task`."""
        return self.name.partition("|")[0]


class Reader:
    """Feed it bytes as they arrive, cut anywhere. It gives each event as soon as it is whole."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self.comments = 0
        self._limit = limit
        self._unfinished_line = bytearray()
        self._at_start = True
        self._after_cr = False
        self._name = b""
        self._id: str | None = None
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        for line in self._lines(chunk):
            if not line:
                # The SDKs also deliver a named event without data, which is how some send `end`.
                if self._data or self._name:
                    name = self._name.decode(errors="replace") or "message"
                    events.append(Event(name, b"\n".join(self._data), self._id))
                self._name, self._id, self._data, self._size = b"", None, [], 0
                continue
            field, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if field == b"data":
                self._data.append(value)
                self._size += len(line)
            elif field == b"event":
                self._name = value
            elif field == b"id":
                self._id = value.decode(errors="replace")
            elif not field:
                self.comments += 1
        if self._size + len(self._unfinished_line) > self._limit:
            raise EventTooLarge(f"an event of more than {self._limit} bytes")
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        # A CR ends its line at once, so the LF of a CRLF that was cut in two must be dropped.
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._unfinished_line:
            lines[0] = bytes(self._unfinished_line) + lines[0]
            self._unfinished_line.clear()
        if lines and self._at_start:
            lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            self._at_start = False
        self._unfinished_line += rest
        return lines


class Token(NamedTuple):
    text: str  # visible to the user; empty for a token that is only reasoning
    reasoning: str


def token_of(event: Event) -> Token | None:
    """The model's output in an event. Metadata, echoed input and empty deltas have none.

    Under `messages/partial` the text is the whole answer so far. Raises ValueError if the event
    should hold a message and is not JSON.
    """
    mode = event.mode
    if mode not in ("messages", "messages/partial", "messages-tuple"):
        return None
    data = json.loads(event.data)
    if not isinstance(data, list) or not data:
        return None
    message = data[-1] if mode == "messages/partial" else data[0]
    if not is_from_model(message):
        return None
    token = Token(text_of(message), _reasoning_of(message))
    return token if token.text or token.reasoning else None


def is_from_model(message: Any) -> bool:
    return isinstance(message, dict) and message.get("type", message.get("role")) in _AI_TYPES


def text_of(message: dict[str, Any]) -> str:
    """A message's visible text, whether its content is a string or a list of blocks."""
    content = message.get("content")
    return content if isinstance(content, str) else _joined(content, "text")


def _reasoning_of(message: dict[str, Any]) -> str:
    content = message.get("content")
    beside = _joined([message.get("additional_kwargs")], "reasoning_content")
    return beside or _joined(content, "reasoning") or _joined(content, "thinking")


def _joined(blocks: Any, key: str) -> str:
    if not isinstance(blocks, list):
        return ""
    parts = (block.get(key) for block in blocks if isinstance(block, dict))
    return "".join(part for part in parts if isinstance(part, str))
