import json
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadproof.harness.sse import Event, EventTooLarge, Reader, Token, token_of

PIECES = [
    b"data",
    b"event",
    b"id",
    b":",
    b": ",
    b" ",
    b"\n",
    b"\r",
    b"\r\n",
    b"a",
    b"\xff",
    b"\xc3\xa9",
]
streams = st.lists(st.sampled_from([*PIECES, b"data: x\n", b"\xef\xbb\xbf", b"\x0b\x0c"])).map(
    b"".join
)
seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)


def all_at_once(stream):
    """The format's rules, applied in the plainest way to a whole stream."""
    events, fields = [], []
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        if line:
            fields.append(re.fullmatch(rb"([^:]*):? ?(.*)", line, re.DOTALL).groups())
            continue
        last, data = dict(fields), [value for name, value in fields if name == b"data"]
        if data or last.get(b"event"):
            name = last.get(b"event", b"").decode(errors="replace") or "message"
            id = last[b"id"].decode(errors="replace") if b"id" in last else None
            events.append(Event(name, b"\n".join(data), id))
        fields = []
    return events


@seeded
@given(streams | st.binary(), st.lists(st.integers(0, 80)))
def test_any_bytes_cut_anywhere_read_as_they_do_whole(stream, cuts):
    reader, edges = Reader(), [0, *sorted(cuts), len(stream) + 80]

    events = [event for start, end in pairwise(edges) for event in reader.feed(stream[start:end])]

    assert events == all_at_once(stream)


def test_an_event_is_given_without_waiting_for_the_rest_of_a_crlf():
    reader = Reader()

    assert reader.feed(b": ping\r\nevent: a\r\nid: 1\r\ndata: \xe2\x80\xa8\r\ndata:2\r\n\r") == [
        Event("a", "\u2028\n2".encode(), "1")
    ]
    assert (reader.feed(b"\n"), reader.comments) == ([], 1)


@pytest.mark.parametrize("chunk", [b"x" * 60, b"data: x\n" * 10])
def test_an_event_past_the_limit_is_refused(chunk):
    reader = Reader(limit=100)
    reader.feed(chunk)
    with pytest.raises(EventTooLarge):
        reader.feed(chunk)


def ai(content, **fields):
    return {"type": "AIMessageChunk", "content": content, **fields}


@pytest.mark.parametrize(
    ("name", "data", "token"),
    [
        ("messages", [ai("hi"), {}], Token("hi", "")),
        ("messages|node:1", [ai([{"type": "text", "text": "hi"}]), {}], Token("hi", "")),
        ("messages/partial", [ai("so far")], Token("so far", "")),
        ("messages", [ai("", additional_kwargs={"reasoning_content": "hm"})], Token("", "hm")),
        ("messages", [ai([{"type": "thinking", "thinking": "hm"}])], Token("", "hm")),
        ("messages", [ai(""), {}], None),
        ("messages", [{"type": "human", "content": "echo"}, {}], None),
        ("values", {"messages": [ai("hi")]}, None),
    ],
)
def test_what_counts_as_a_token(name, data, token):
    assert token_of(Event(name, json.dumps(data).encode())) == token


keys = st.sampled_from(["type", "content", "text", "additional_kwargs", "reasoning_content"])
shapes = st.recursive(
    st.none() | st.integers() | st.just("ai"),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


@seeded
@given(shapes)
def test_no_shape_of_json_crashes_the_token_reader(data):
    token = token_of(Event("messages", json.dumps([data]).encode()))

    assert token is None or token.text or token.reasoning
