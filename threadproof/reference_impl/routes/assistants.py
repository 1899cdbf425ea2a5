"""The one assistant, and what clients ask about the server itself."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field

from threadproof.reference_impl import clock
from threadproof.reference_impl.graphs import ASSISTANT_ID, GRAPH_ID
from threadproof.reference_impl.refusals import NotFound
from threadproof.reference_impl.routes.base import Call, Routes
from threadproof.reference_impl.routes.fields import Object, Paging

routes = Routes()
_STARTED = clock.iso(clock.now())
_ASSISTANT: dict[str, Any] = {
    "assistant_id": ASSISTANT_ID,
    "graph_id": GRAPH_ID,
    "name": GRAPH_ID,
    "description": None,
    "config": {},
    "context": {},
    "metadata": {},
    "version": 1,
    "created_at": _STARTED,
    "updated_at": _STARTED,
}


def require_assistant(name: str) -> None:
    if name not in (GRAPH_ID, ASSISTANT_ID):
        raise NotFound(f"Assistant not found. This server's is `{GRAPH_ID}`.")


@routes.add("GET", "/ok", public=True)
async def ok(call: Call) -> Any:
    """Say that the server is up. Touches no database."""
    return {"ok": True}


@routes.add("GET", "/info", public=True)
async def info(call: Call) -> Any:
    """Say what the server is."""
    return {
        "version": version("threadproof"),
        "langgraph_py_version": version("langgraph"),
        "flags": {"assistants": True, "crons": False},
        "registration": call.service.accounts.may_register(call.address),
    }


class AssistantSearch(Paging):
    graph_id: str = GRAPH_ID
    name: str = ""
    metadata: Object = Field(default_factory=dict)

    def matches(self) -> list[Any]:
        asks_for_metadata = any(value is not None for value in self.metadata.values())
        found = self.graph_id == GRAPH_ID and self.name.lower() in GRAPH_ID
        return [_ASSISTANT] if found and not asks_for_metadata else []


@routes.add("POST", "/assistants/search")
async def search_assistants(call: Call, body: AssistantSearch) -> Any:
    """List the assistants."""
    return body.matches()[body.offset :][: body.limit]


@routes.add("POST", "/assistants/count")
async def count_assistants(call: Call, body: AssistantSearch) -> int:
    """Count the assistants."""
    return len(body.matches())


@routes.add("GET", "/assistants/{assistant_id}")
async def get_assistant(call: Call) -> Any:
    """Get an assistant, by its id or its graph's."""
    require_assistant(call.request.path_params["assistant_id"])
    return _ASSISTANT


class Drawing(BaseModel):
    xray: int | bool = False


@routes.add("GET", "/assistants/{assistant_id}/graph")
async def get_graph(call: Call, query: Drawing) -> Any:
    """Get the nodes and edges of an assistant's graph."""
    require_assistant(call.request.path_params["assistant_id"])
    return (await call.realm.graph.aget_graph(xray=query.xray)).to_json()


@routes.add("GET", "/assistants/{assistant_id}/schemas")
async def get_schemas(call: Call) -> Any:
    """Get the JSON schemas of an assistant's graph. One that has none is null."""
    require_assistant(call.request.path_params["assistant_id"])
    graph = call.realm.graph

    def schema(make: Any) -> Any:
        try:
            return make()
        except Exception:  # a state may hold any Python type
            return None

    output = schema(graph.get_output_jsonschema)
    return {
        "graph_id": GRAPH_ID,
        "input_schema": schema(graph.get_input_jsonschema),
        "output_schema": output,
        "state_schema": output,
        "context_schema": schema(graph.get_context_jsonschema),
        "config_schema": None,
    }
