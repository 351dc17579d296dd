"""`bench-ci plan`: the jobs for a CI matrix."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.sources import load_sources
from bench_ci.model.units import counted

if TYPE_CHECKING:
    from bench_ci.model.plan import Plan
    from bench_ci.model.results import Results


def plan(
    matrix: Annotated[Path, typer.Argument(metavar="MATRIX", help="A matrix file, or a built-in one's name.")],
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plan for a pull request that has this label.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Earlier results, whose durations balance the shards.")
    ] = None,
    as_json: verdicts.Json = False,
) -> None:
    """List a matrix's jobs: one for each runner and shard. This needs no torch.

    What --json prints is the FILE that `run`, `compare` and `gate` take as --plan.

    \b
    Example:
      bench-ci plan pr --label bench/cpu --json > plan.json
    """
    from bench_ci.plan.jobs import make_plan

    made = make_plan(matrix, label or None, load_history(history), checked_out())
    if as_json:
        print(json.dumps(made.as_json()))
    (verdicts.say if as_json else print)(describe(made))


def checked_out() -> str:
    from bench_ci.execute.repository import ask

    return ask(Path(), "rev-parse", "--verify", "HEAD")


def load_history(source: str | None) -> "list[Results]":
    if source is None:
        return []
    from bench_ci.plan.durations import RECENT_RUNS
    from bench_ci.store import is_store
    from bench_ci.store.recent import read_recent

    return read_recent(source, Path.cwd(), RECENT_RUNS) if source and is_store(source) else load_sources([source])


def describe(made: "Plan") -> str:
    lines = []
    for runner in made.runners:
        parts = [counted(runner.shards, "shard")]
        parts += [f"on {', '.join(runner.runs_on)}"] * bool(runner.runs_on)
        if runner.durations:
            minutes = sum(runner.durations.values()) / 60
            parts.append(f"({minutes:,.1f} min recorded for {len(runner.durations):,} cases)")
        lines.append(f"{runner.name or runner.device}: {' '.join(parts)}")
    return "\n".join([*lines, *made.notes])
