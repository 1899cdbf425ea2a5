"""Files that commands write for the user to keep."""

from pathlib import Path
from typing import Annotated

import typer

from threadproof.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def refuse_to_replace(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists already: name another file, or add --force")


def write_file(path: Path, text: str, *, private: bool = False) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if private:
            path.touch()
            path.chmod(0o600)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None
    print(f"Wrote {path}")
