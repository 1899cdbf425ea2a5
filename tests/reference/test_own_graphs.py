"""`serve --graph` with graphs such as people bring, on each saver."""

import random
import struct
from pathlib import Path

import pytest

from tests.reference.clients import contents, says, sync_sdk
from threadproof.errors import InputError
from threadproof.reference_impl import graphs

GRAPHS = Path(__file__).parent / "graphs"


@pytest.fixture(scope="module", params=["memory", "sqlite", "postgres", "mysql"])
def client(request, serve):
    name = "builder" if request.param == "memory" else "compiled"
    with (
        serve(request.param, "--graph", f"{GRAPHS / 'workshop.py'}:{name}") as deployment,
        sync_sdk(deployment) as client,
    ):
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


def run(client, thread, job, **values):
    return client.runs.wait(thread, "agent", input={"job": job, **values})


def resume(client, thread, reply):
    return client.runs.wait(thread, "agent", command={"resume": reply})


def test_state_reads_back_as_written(client, thread):
    generator = random.Random(1)
    doubles = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(12)]
    awkward = [1e23, 1.0, -0.0, 5e-324, 2**63 - 1, 2**64 - 1, -(2**63), True, "", None]
    texts = ["a\0b", "\\u0000", "\u2028😀 ", "'\"\\%s"]
    for value in [*doubles, *awkward, *texts, {"a\0": doubles, "b": awkward + texts}]:
        run(client, thread, "keep", value=value)
        assert repr(client.threads.get_state(thread)["values"]["value"]) == repr(value)


def test_copy_keeps_awkward_values(client, thread):
    written = run(client, thread, "keep", value=1e23, Value="a\0b")
    copy = client.threads.copy(thread)["thread_id"]
    assert repr(client.threads.get_state(copy)["values"]) == repr(written)


def test_channels_that_differ_in_case_stay_apart(client, thread):
    run(client, thread, "keep", value=["lower"], Value=["upper"])
    values = client.threads.get_state(thread)["values"]
    assert (values["value"], values["Value"]) == (["lower"], ["upper"])


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("decimal", "19.90"),
        ("bytes", "AP8="),
        ("deque", [1, 2]),
        ("path", "/reports/june"),
        ("duration", 90),
        ("time", "2027-01-02T00:00:00+00:00"),
    ],
)
def test_python_values_in_state_are_shown(client, thread, kind, shown):
    *_, last, _end = client.runs.stream(thread, "agent", input={"job": "make", "value": kind})
    assert last.data["value"] == shown


def test_a_value_without_a_json_form_breaks_no_later_request(client, thread):
    run(client, thread, "make", value="keyed by tuple")
    assert client.threads.get_history(thread)
    assert run(client, thread, "keep", value=1)["value"] == 1


def test_streams_what_orjson_refuses(client, thread):
    _, told, end = client.runs.stream(thread, "agent", input={"job": "tell"}, stream_mode="custom")
    assert told.data["half"].startswith("a")
    assert told.data["huge"] == 2**80
    assert end.data == {"status": "success"}


def test_blocking_node_with_a_subgraph_and_the_store(client, thread):
    paused = run(client, thread, "blocking", value="milk")
    assert paused["__interrupt__"][0]["value"] == "sure?"
    assert resume(client, thread, "yes")["steps"] == ["yes", "milk"]
    assert run(client, None, "recall", value="milk")["steps"] == ["milk"]


@pytest.mark.parametrize("other", ["Rene", "rené", "rene "])
def test_store_namespaces_compare_exactly(client, thread, other):
    """Graphs keep a user's memories under the user's name, and these are different users."""
    run(client, thread, "blocking", value="rene")
    assert run(client, None, "recall", value="rene")["steps"] == ["rene"]
    assert run(client, None, "recall", value=other)["steps"] == [None]


@pytest.mark.parametrize("reply", ["hang here", "hang later"])
def test_rollback_of_a_resumed_run(client, thread, reply):
    run(client, thread, "ask")
    history = client.threads.get_history(thread)
    resumed = client.runs.create(thread, "agent", command={"resume": reply}, stream_mode="custom")
    parts = client.runs.join_stream(thread, resumed["run_id"])
    next(part for part in parts if part.data == "hanging")

    client.runs.cancel(thread, resumed["run_id"], action="rollback")
    list(parts)

    assert client.threads.get_history(thread) == history
    assert client.threads.get(thread)["status"] == "interrupted"
    assert resume(client, thread, "second thoughts")["steps"] == ["second thoughts", "finished"]


def test_tool_calling_agent(serve):
    with (
        serve("sqlite", "--graph", f"{GRAPHS / 'tool_agent.py'}:builder") as deployment,
        sync_sdk(deployment) as client,
    ):
        thread = client.threads.create()["thread_id"]
        modes = ["messages", "messages-tuple", "tools", "events", "debug"]
        parts = list(
            client.runs.stream(
                thread, "agent", input=says(), context={"unit": "apples"}, stream_mode=modes
            )
        )
        values = client.threads.get_state(thread)["values"]
        schemas = client.assistants.get_schemas("agent")
        # A chat page sends the messages that it was given back, to edit or to continue.
        echoed = client.runs.wait(None, "agent", input=values, context={"unit": "pears"})

    assert parts[-1].data == {"status": "success"}
    assert [*schemas["state_schema"]["properties"]] == ["messages"]
    assert [*schemas["context_schema"]["properties"]] == ["unit"]
    assert contents(values)[1:] == ["", "5 apples", "It is 5 apples"]
    assert values["messages"][1]["tool_calls"][0]["args"] == {"a": 2, "b": 3}
    assert echoed["messages"][:4] == values["messages"]
    partial = [part.data[0] for part in parts if part.event == "messages/partial"]
    assert [message["tool_calls"][0]["args"] for message in partial[:2]] == [
        {"a": 2},
        {"a": 2, "b": 3},
    ]
    assert "5 apples" in str([part.data for part in parts if part.event == "messages/complete"])
    assert "5 apples" in str([part.data for part in parts if part.event == "tools"])


@pytest.mark.parametrize(
    ("source", "name", "reason"),
    [
        ("graph = 1", "graph", "is a int, not a StateGraph"),
        ("graph = 1", "grap", "has no attribute 'grap'"),
        ("import not_installed", "graph", "No module named 'not_installed'"),
        ("graph = (", "graph", "SyntaxError"),
    ],
)
def test_a_graph_that_cannot_load_says_why(tmp_path, monkeypatch, source, name, reason):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back afterwards
    (file := tmp_path / "broken_graph.py").write_text(source)
    with pytest.raises(InputError, match=reason):
        graphs.load(f"{file}:{name}")
