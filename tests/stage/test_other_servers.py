"""`init`, the exported probe graph and the scripted model, used as an outsider would."""

import openai
import pytest

from tests.stage.commands import threadproof
from threadproof.errors import TargetError
from threadproof.harness.deployment import deploy
from threadproof.harness.discovery import discover
from threadproof.harness.fetch import fetch
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.model_endpoint import start_model
from threadproof.harness.script import Script
from threadproof.harness.target import load_target, reference_target

OPENAI_GRAPH = """
import os
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

model = ChatOpenAI(model="any", base_url=os.environ["MODEL"], api_key="unused")

async def reply(state):
    return dict(messages=[await model.ainvoke(state["messages"])])

graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
"""


def test_init_writes_a_target_that_works_and_never_replaces_one(running_reference, tmp_path):
    assert threadproof("init", running_reference.url + "/", cwd=tmp_path).returncode == 0
    file = tmp_path / "target.toml"
    target = load_target(file)
    assert target.probe_graph
    assert target.profiles == ["core", "lazy", "filters", "sharing", "guests"]
    assert file.stat().st_mode & 0o077 == 0
    with deploy(target) as deployment:
        alice, _ = deployment.users
        search = {"include_system": True}
        left = fetch("POST", f"{target.url}/threads/search", json=search, headers=alice.headers)
        assert left.json() == []

    again = threadproof("init", running_reference.url, cwd=tmp_path)
    assert (again.returncode, load_target(file)) == (2, target)
    assert "--force" in again.stderr


def test_init_uses_a_credential_but_does_not_write_it(running_reference):
    header = "Authorization: " + running_reference.users[0].headers["Authorization"]
    found = discover(running_reference.url, [header], None, register=True)
    assert found.keys["users"] == [{"headers": {"Authorization": "Bearer ${ALICE_TOKEN}"}}]
    assert found.keys["probe_graph"]


def test_init_finds_a_prefix_and_the_need_for_credentials(stub_server):
    url = stub_server(lambda asked: asked.answer(401 if "/api/threads" in asked.path else 404))
    found = discover(url, [], None, register=False)
    assert found.keys["url"] == f"{url}/api"
    assert len(found.keys["users"]) == 2
    with pytest.raises(TargetError, match="found no thread API"):
        discover(stub_server(lambda asked: asked.answer(200, "<html>")), [], None, register=False)


def findings_on(graph, **env):
    target = reference_target("sqlite", "--graph", f"{graph}:graph")
    target.start.env.update(env)
    with deploy(target) as deployment:
        return discover(deployment.url, [], None, register=True).keys


def test_the_exported_probe_graph_stands_alone(tmp_path):
    assert threadproof("probe-graph", cwd=tmp_path).returncode == 0
    assert "from threadproof" not in (tmp_path / "probe_graph.py").read_text()
    assert findings_on(tmp_path / "probe_graph.py")["probe_graph"]


@pytest.fixture(scope="module")
def model_url(tmp_path_factory):
    with Cleanup() as cleanup:
        yield start_model(cleanup, tmp_path_factory.mktemp("model") / "log")


def test_the_openai_client_gets_what_the_script_says(model_url):
    with openai.OpenAI(base_url=model_url, api_key="unused") as client:

        def ask(script, **options):
            content = [{"type": "text", "text": script.message()}]
            messages = [{"role": "user", "content": content}]
            return client.chat.completions.create(model="any", messages=messages, **options)

        script = Script(tag="x", tokens=3, reasoning=1)
        assert ask(script).choices[0].message.content == "x-0 x-1 x-2 "
        *chunks, last = ask(script, stream=True, stream_options={"include_usage": True})
        deltas = [chunk.choices[0].delta for chunk in chunks]
        assert [delta.content for delta in deltas if delta.content] == script.text_tokens()
        assert deltas[1].reasoning_content == "thought-0 "
        assert last.usage.completion_tokens == 4
        with pytest.raises(openai.APIError, match="as it was asked to"):
            list(ask(Script(fail_after=1), stream=True))


def test_an_ordinary_graph_on_the_scripted_model_is_recognised(tmp_path):
    (tmp_path / "agent.py").write_text(OPENAI_GRAPH)
    keys = findings_on(tmp_path / "agent.py", MODEL="${MODEL_URL}")
    assert (keys["scripted_model"], keys["probe_graph"]) == (True, False)
