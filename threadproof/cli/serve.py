"""`threadproof serve`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

PROBE_GRAPH = "threadproof.harness.probe_graph:graph"


def serve(
    port: Annotated[int | None, typer.Option(help="Port to listen on (8000).")] = None,
    host: Annotated[str | None, typer.Option(help="Address to listen on (127.0.0.1).")] = None,
    data: Annotated[Path | None, typer.Option(help="Folder for SQLite's files.")] = None,
    config: Annotated[Path | None, typer.Option(help="YAML file of settings.")] = None,
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="The business database.")
    ] = None,
    checkpointer: Annotated[
        str | None, typer.Option(metavar="URL", help="The checkpoint store, or `memory`.")
    ] = None,
    graph: Annotated[
        str | None, typer.Option(metavar="FILE:NAME", help="A builder or a compiled graph.")
    ] = None,
    share_by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Share threads by this metadata key.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print each setting and its source, then stop.")
    ] = False,
) -> None:
    """Run the reference server."""
    gc.disable()  # until the server is ready: collecting during imports only slows the start
    from threadproof.reference_impl import configuration

    loaded = configuration.load(
        config,
        database=database,
        checkpointer=checkpointer,
        port=port,
        host=host,
        data=data,
        graph=graph,
        share_by=share_by,
    )
    loaded.settings.server.graph = loaded.settings.server.graph or PROBE_GRAPH
    if explain:
        print("\n".join(loaded.explain()))
        return
    from threadproof.reference_impl.serve import serve

    serve(loaded.settings)
