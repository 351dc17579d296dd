"""`bench-ci targets update`: write or tighten targets."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench_ci.cli import verdicts
from bench_ci.cli.gate import Sources, load_current
from bench_ci.model.places import DEFAULT_TARGETS

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _group() -> None:
    """Keep each device's targets.

    \b
    Example:
      bench-ci targets update .bench-ci/results
    """


@app.command()
def update(
    sources: Sources,
    targets: Annotated[Path, typer.Option(metavar="PATH", help="A targets file or folder.")] = DEFAULT_TARGETS,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these metrics.")] = None,
    loosen: Annotated[bool, typer.Option("--loosen", help="Also accept results that miss their targets.")] = False,
    as_json: verdicts.Json = False,
) -> None:
    """Write targets from results, and tighten those that are stale.

    Tolerances come from the noise in the results, so several runs give better ones than one.

    \b
    Example:
      bench-ci targets update .bench-ci/results
    """
    from bench_ci.formats.target_files import load_targets
    from bench_ci.targets.updating import updates_for
    from bench_ci.targets.writing import write_targets
    from bench_ci.util.errors import InputError
    from bench_ci.util.files import locked

    measured = load_current(sources)
    # Two at once would each add the same targets, or write over the other's.
    with locked(Path(), wait=True):
        existing = load_targets([targets] if targets.exists() else [])
        updates, remarks = updates_for(measured, existing, metric or [], loosen)
        single_file = targets.is_file() or targets.suffix.lower() in (".yaml", ".yml")
        if single_file and (
            len(updates) > 1 or (existing and not existing[0].document.device.matches(updates[0].device))
        ):
            devices = ", ".join(one.device.id for one in updates)
            raise InputError(
                f"{targets} holds the targets of one device, and cannot take those of {devices}; name a folder"
            )
        lines = [line for one in updates for line in write_targets(one, existing, targets, single_file)]
    for line in [*lines, *remarks] if lines else [*remarks, "The targets are up to date."]:
        verdicts.say(line) if as_json else print(line)
    if as_json:
        print(json.dumps({"version": 1, "verdict": "pass", "rows": [], "changes": lines, "notes": remarks}))
