"""The `bench-ci` command, and the exit code of every way in which it can end."""

import gc
import signal
import sys
import traceback
from types import FrameType
from typing import Annotated

import typer

from bench_ci import __version__
from bench_ci.cli import github, targets
from bench_ci.cli.batch_size import batch_size
from bench_ci.cli.bisect import bisect
from bench_ci.cli.compare import compare
from bench_ci.cli.dashboard import dashboard
from bench_ci.cli.doctor import doctor
from bench_ci.cli.export import export
from bench_ci.cli.gate import gate
from bench_ci.cli.history import history
from bench_ci.cli.init import init
from bench_ci.cli.list_cases import list_cases
from bench_ci.cli.plan import plan
from bench_ci.cli.rebuild import rebuild
from bench_ci.cli.run import run
from bench_ci.cli.started import MarksItsStart
from bench_ci.cli.streams import open_streams, use_utf8_names
from bench_ci.cli.upload import upload
from bench_ci.cli.verdicts import INTERRUPTED
from bench_ci.util.errors import DISK_FAULTS, BenchError, refusal
from bench_ci.util.secrets import redact

BUG = 4

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(cls=MarksItsStart)(run)
app.command(cls=MarksItsStart)(compare)
app.command("list")(list_cases)
app.command()(plan)
app.command()(gate)
app.add_typer(targets.app, name="targets")
app.command()(upload)
app.command()(export)
app.command()(rebuild)
app.command()(history)
app.command()(dashboard)
app.command()(bisect)
app.command()(init)
app.command()(doctor)
app.command("batch-size")(batch_size)
app.add_typer(github.app, name="github", hidden=True)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bench-ci {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Tells whether a change made PyTorch code slower or wrong.

    Exit codes: 0 pass or inconclusive, 1 the gate failed, 2 wrong input, 3 an outside service failed, 4 our bug.

    \b
    Example:
      bench-ci run quickstart
    """


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _run() -> None:
    try:
        app(prog_name="bench-ci")
    except OSError as error:
        # The file system may refuse any path at any time, and an error that names the path says enough.
        if error.filename is None and error.errno not in DISK_FAULTS:
            raise
        raise refusal(f"cannot use {error.filename or 'the disk'}", error) from error
    finally:
        sys.stdout.flush()


def main() -> None:
    use_utf8_names()
    open_streams()
    gc.set_threshold(50_000)  # records have no cycles, and searching thousands of them for some takes long
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _interrupt)
    try:
        _run()
    except BenchError as error:
        print(redact(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            print("Interrupted. Any cases that had finished are in the results.", file=sys.stderr)
        raise
    except Exception:
        print(redact(traceback.format_exc()), file=sys.stderr)
        print("This is a bug in bench-ci. Please report it with the lines above.", file=sys.stderr)
        sys.exit(BUG)
