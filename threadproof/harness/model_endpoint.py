"""An OpenAI-compatible chat endpoint that follows the script in the last user message."""

import asyncio
import json
import socket
import sys
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel

from threadproof.errors import TargetError
from threadproof.harness.lifetime import LOOPBACK, Cleanup, Process, free_port, telling_line
from threadproof.harness.script import Script

MODEL = "scripted"
_FAILURE = "the scripted model failed, as it was asked to"

app = FastAPI(title="Threadproof's scripted model")


class Message(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class Chat(BaseModel):
    messages: list[Message]
    model: str = MODEL
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


@app.get("/v1/models")
async def models() -> dict[str, Any]:
    model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "threadproof"}
    return {"object": "list", "data": [model]}


@app.post("/v1/chat/completions")
async def complete(chat: Chat) -> Response:
    asked = next((message.text for message in chat.messages[::-1] if message.role == "user"), "")
    try:
        script = Script.parse(asked)
    except ValueError as error:
        return JSONResponse(_error(str(error)), 400)
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": chat.model}
    read, made = len(asked.split()), script.tokens + script.reasoning
    usage = {"prompt_tokens": read, "completion_tokens": made, "total_tokens": read + made}
    if chat.stream:
        wants_usage = (chat.stream_options or {}).get("include_usage")
        events = _events(script, head, usage if wants_usage else None)
        return StreamingResponse(events, media_type="text/event-stream")
    async for _ in _deltas(script):
        pass
    if script.fail_after >= 0:
        return JSONResponse(_error(_FAILURE), 400)  # clients would retry a 500
    message = {"role": "assistant", "content": script.answer()}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return JSONResponse({**head, "object": "chat.completion", "choices": choices, "usage": usage})


async def _deltas(script: Script) -> AsyncIterator[dict[str, str]]:
    text = script.text_tokens()[: script.fail_after if script.fail_after >= 0 else None]
    deltas = [{"reasoning_content": token} for token in script.reasoning_tokens()]
    deltas += [{"content": token} for token in text]
    for index, delta in enumerate(deltas or [{"content": ""}]):
        await asyncio.sleep(script.pace if index else script.delay)
        yield delta


async def _events(
    script: Script, head: dict[str, Any], usage: dict[str, int] | None
) -> AsyncIterator[str]:
    def event(**fields: Any) -> str:
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    def choice(delta: dict[str, str], finish_reason: str | None = None) -> str:
        return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    yield choice({"role": "assistant", "content": ""})
    async for delta in _deltas(script):
        yield choice(delta)
    if script.fail_after >= 0:
        yield f"data: {json.dumps(_error(_FAILURE))}\n\n"
        return
    yield choice({}, "stop")
    if usage:
        yield event(choices=[], usage=usage)
    yield "data: [DONE]\n\n"


def _error(message: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": "invalid_request_error", "code": None}}


def serve_model(listener: socket.socket) -> None:
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])


def start_model(cleanup: Cleanup, log: Path) -> str:
    """Run the endpoint in a process of its own, and give its base URL."""
    port = free_port()
    command = [sys.executable, "-P", "-m", "threadproof", "model", "--port", str(port)]
    process = Process(cleanup, command, log=log)
    while process.exit_code is None:
        with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
            return f"http://{LOOPBACK}:{port}/v1"
        time.sleep(0.05)
    raise TargetError(f"the scripted model can't start: {telling_line(process.output())}")
