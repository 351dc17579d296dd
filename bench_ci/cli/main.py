"""The `bench-ci` command, and the exit code of every way in which it can end."""

import gc
import signal
import sys
import traceback
from types import FrameType
from typing import Annotated

import typer

from bench_ci import __version__
from bench_ci.cli import history, init, judging, measuring, storing
from bench_ci.cli.options import parse_request
from bench_ci.cli.streams import open_streams, use_utf8_names
from bench_ci.util.errors import DISK_FAULTS, INTERRUPTED, BenchError, refusal
from bench_ci.util.secrets import redact

BUG = 4

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
targets = typer.Typer(no_args_is_help=True, rich_markup_mode=None, callback=judging.targets_group)
targets.command()(judging.update)
app.command(cls=measuring.MarksItsStart)(measuring.run)
app.command(cls=measuring.MarksItsStart)(measuring.compare)
app.command("list")(measuring.list_cases)
app.command()(judging.plan)
app.command()(judging.gate)
app.command()(storing.upload)
app.command()(storing.export)
app.command()(storing.rebuild)
app.command()(history.history)
app.command()(history.confirm)
app.command()(history.dashboard)
app.command()(measuring.bisect)
app.command()(init.init)
app.command()(measuring.doctor)
app.command()(measuring.batch_size)
app.add_typer(targets, name="targets")


@app.command(hidden=True)
def github(step: str) -> None:
    """A step of the actions or the reusable workflows. They are no public interface."""
    from bench_ci.github.main import run_step

    raise typer.Exit(run_step(step, parse_request))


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
    try:
        _main()
    except SystemExit as ending:
        # Only a command that starts workers has loaded it.
        if torchrun := sys.modules.get("bench_ci.execute.torchrun"):
            torchrun.leave(ending.code or 0)
        raise


def _main() -> None:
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
