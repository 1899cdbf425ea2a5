"""`threadproof migrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from threadproof.reference_impl.settings import Settings

_SIDE = "a data folder, a database URL, or a configuration file."
_Checkpointer = Annotated[
    str | None, typer.Option(metavar="URL", help="Where that side's checkpoints are, if elsewhere.")
]


def migrate(
    source: Annotated[str, typer.Argument(help=f"Where the data is: {_SIDE}")],
    destination: Annotated[str, typer.Argument(help=f"Where it goes: {_SIDE}")],
    from_checkpointer: _Checkpointer = None,
    to_checkpointer: _Checkpointer = None,
) -> None:
    """Copy a stopped reference server's accounts, threads and checkpoints to other storage."""
    import asyncio

    from rich.console import Console

    from threadproof.reference_impl.transfer import transfer

    sides = _settings(source, from_checkpointer), _settings(destination, to_checkpointer)
    with Console(stderr=True).status("Connecting") as status:
        counts = asyncio.run(transfer(*sides, status.update))
    shown = ("users", "threads", "runs", "checkpoints", "store items")
    print("Copied and verified: " + ", ".join(f"{counts[name]} {name}" for name in shown) + ".")


def _settings(side: str, checkpointer: str | None) -> Settings:
    from threadproof.reference_impl import configuration

    is_url = "://" in side
    is_file = not is_url and (Path(side).is_file() or side.endswith((".yaml", ".yml")))
    return configuration.load(
        Path(side) if is_file else None,
        database=side if is_url else None,
        data=None if is_url or is_file else side,
        checkpointer=checkpointer,
        environment={},  # its overrides would make the two sides one
    ).settings
