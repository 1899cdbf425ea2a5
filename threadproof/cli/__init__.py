"""The command line. Each command imports its heavy libraries on use, to keep --help quick."""

import signal
import sys
import traceback

import typer

from threadproof.cli.check import check
from threadproof.cli.compare import compare
from threadproof.cli.init import init
from threadproof.cli.load import load, worker
from threadproof.cli.migrate import migrate
from threadproof.cli.report import report
from threadproof.cli.scripted import model, probe_graph
from threadproof.cli.serve import serve
from threadproof.cli.verify import verify
from threadproof.errors import ThreadproofError

COULD_NOT_RUN = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(verify)
app.command()(check)
app.command()(load)
app.command()(worker)
app.command()(compare)
app.command()(report)
app.command()(init)
app.command()(probe_graph)
app.command()(model)
app.command()(serve)
app.command()(migrate)


@app.callback()
def threadproof() -> None:
    """Check and measure LangGraph-style thread backends."""


def main() -> None:
    # A cancelled CI job or a closed terminal must clean up just as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="threadproof")
    except ThreadproofError as error:
        print(f"threadproof: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_RUN)
    except Exception:
        # Python's own exit code, 1, would read as a verdict against the server.
        traceback.print_exc()
        sys.exit(COULD_NOT_RUN)
