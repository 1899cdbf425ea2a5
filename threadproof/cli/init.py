"""`threadproof init`: looks at a server and writes a target file."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from threadproof.cli.new_file import Force, refuse_to_replace, write_file


def init(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where the server runs.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("target.toml"),
    header: Annotated[
        list[str] | None,
        typer.Option(
            help="One user's credential, such as 'Authorization: Bearer ${ALICE_TOKEN}'. "
            "Give it twice for two users.",
            show_default=False,
        ),
    ] = None,
    assistant: Annotated[str | None, typer.Option(help="The assistant to run.")] = None,
    register: Annotated[
        bool | None,
        typer.Option(
            help="Register two test accounts, if the server offers that and no --header is given. "
            "By default, only on this machine.",
            show_default=False,
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Look at a server and write its target file. This runs its graph once."""
    from threadproof.harness.discovery import discover
    from threadproof.harness.target import target_from
    from threadproof.harness.target_text import target_text

    refuse_to_replace(out, force)
    url = target_from({"url": url if "://" in url else f"http://{url}"}).url
    if register is None:
        register = urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    found = discover(url, header or [], assistant, register)
    write_file(out, target_text(found.keys, found.notes), private="login" in found.keys)
    print(f"  {found.keys['url']}, assistant {found.keys['assistant']}")
    print(f"  Profiles: {', '.join(found.keys['profiles'])}")
    for note in found.notes:
        print(f"  {note}")
    print(f"Next: threadproof verify {out}")
