"""The two ways to give someone else's server a model that follows a script."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from threadproof.cli.new_file import Force, refuse_to_replace, write_file
from threadproof.errors import InputError


def probe_graph(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("probe_graph.py"),
    force: Force = False,
) -> None:
    """Write the probe graph as one file, to mount in your own server."""
    from threadproof.harness.probe_export import probe_graph_source

    refuse_to_replace(file, force)
    write_file(file, probe_graph_source())
    print(f"Mount {file}:graph as an assistant, and set probe_graph = true in your target file.")


def model(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8900,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve a scripted, OpenAI-compatible chat model for your own graph to call."""
    from threadproof.harness.model_endpoint import serve_model

    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise InputError(f"can't listen on {host}:{port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        print(f"Base URL: http://{host}:{listener.getsockname()[1]}/v1", flush=True)
        serve_model(listener)
