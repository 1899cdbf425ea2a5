"""What a client may ask of a run, and how that reaches the graph."""

from typing import Annotated, Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Send
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from threadproof.reference_impl import jsontext, limits
from threadproof.reference_impl.business.runs import Run
from threadproof.reference_impl.graphs import ASSISTANT_ID, GRAPH_ID
from threadproof.reference_impl.routes.fields import (
    AtCheckpoint,
    Object,
    Searchable,
    Storable,
    Unsupported,
)
from threadproof.reference_impl.runs.streaming import Invocation

StreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
]
Nodes = Literal["*"] | list[str] | None
_SERVERS_OWN = ("__", "checkpoint_", "langgraph_", "thread_id", "user_id", "run_id")
_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class SendRequest(BaseModel):
    node: str
    input: Storable[Any] = None


class CommandRequest(BaseModel):
    resume: Storable[Any] = None
    update: Storable[Any] = None
    goto: Annotated[list[str | SendRequest | None], _Listed] = Field(default_factory=list)

    def command(self) -> Command[Any]:
        goto = [to if isinstance(to, str) else Send(to.node, to.input) for to in self.goto if to]
        update = self.update
        if isinstance(update, list) and all(isinstance(p, list) and len(p) == 2 for p in update):
            update = [tuple(pair) for pair in update]
        return Command(resume=self.resume, update=update, goto=goto)


class ConfigRequest(BaseModel):
    configurable: Searchable[Object] | None = None
    metadata: Searchable[Object] | None = None
    tags: list[str] | None = None
    recursion_limit: Annotated[int, Field(ge=1, le=1_000_000)] | None = None


class RunRequest(AtCheckpoint):
    assistant_id: str = GRAPH_ID
    input: Storable[Any] = None
    command: CommandRequest | None = None
    config: ConfigRequest = ConfigRequest()
    context: Storable[Any] = None
    metadata: Searchable[Object] = Field(default_factory=dict)
    stream_mode: Annotated[list[StreamMode], _Listed] = Field(default_factory=list)
    stream_subgraphs: bool = False
    interrupt_before: Nodes = None
    interrupt_after: Nodes = None
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    on_disconnect: Literal["continue", "cancel"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    if_not_exists: Literal["reject", "create"] = "reject"
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool = True
    after_seconds: Unsupported = None
    webhook: Unsupported = None
    feedback_keys: Unsupported = None
    strict_resume: Unsupported = None

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> RunRequest:
        if self.command and self.input:
            raise ValueError("give either input or command, not both")
        return self

    def coordinates(self) -> dict[str, Any]:
        in_config = (self.config.configurable or {}).get("checkpoint_id")
        return {**({"checkpoint_id": str(in_config)} if in_config else {}), **super().coordinates()}

    def labels(self) -> dict[str, str]:
        """Chat clients list an assistant's threads by these keys, by the name that they know."""
        by_id = {"assistant_id": ASSISTANT_ID} if self.assistant_id == ASSISTANT_ID else {}
        return {"graph_id": GRAPH_ID, **by_id}

    def kwargs_text(self) -> str:
        """For the run's record, which leaves out large values: the checkpoint has them."""
        recorded = {
            "input": self.input,
            "command": self.command and self.command.model_dump(),
            "context": self.context,
            "stream_mode": self.stream_mode,
            "interrupt_before": self.interrupt_before,
            "interrupt_after": self.interrupt_after,
        }
        text = jsontext.exact(recorded)
        return text if len(text) <= limits.METADATA_BYTES else "{}"

    def invocation(self, run: Run, default_modes: list[StreamMode]) -> Invocation:
        ours = {"run_id": run.id, "user_id": run.owner, "graph_id": GRAPH_ID}
        config: RunnableConfig = {
            "configurable": {
                **_clients_own(self.config.configurable),
                **self.coordinates(),
                **ours,
                "thread_id": run.thread_id,
                "assistant_id": ASSISTANT_ID,
            },
            "metadata": {
                **_clients_own(self.config.metadata),
                **_clients_own(self.metadata),
                **ours,
            },
            "tags": self.config.tags or [],
        }
        if self.config.recursion_limit:
            config["recursion_limit"] = self.config.recursion_limit
        return Invocation(
            self.command.command() if self.command else self.input,
            config,
            frozenset(self.stream_mode or default_modes),
            self.stream_subgraphs,
            {
                "context": self.context,
                "interrupt_before": self.interrupt_before,
                "interrupt_after": self.interrupt_after,
                "durability": self.durability or (None if self.checkpoint_during else "exit"),
            },
        )


def _clients_own(values: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (values or {}).items() if not key.startswith(_SERVERS_OWN)}
