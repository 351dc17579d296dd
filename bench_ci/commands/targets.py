"""Write or tighten targets."""

from pathlib import Path

from bench_ci.commands.gate import load_current
from bench_ci.formats.target_files import load_targets
from bench_ci.gate.selection import newest
from bench_ci.targets.updating import updates_for
from bench_ci.targets.writing import write_targets
from bench_ci.util.errors import InputError
from bench_ci.util.files import locked


def update_targets(sources: list[str], targets: Path, metrics: list[str], loosen: bool) -> tuple[list[str], list[str]]:
    """A line for each change made, and remarks."""
    measured = load_current(sources)
    # A case's last result names the metrics that get targets, so it must hold those of all its rows.
    joined = [slot for slots in newest(measured).values() for slot in slots if slot.joined]
    measured += [slot.results.model_copy(update={"cases": [slot.record]}) for slot in joined]
    # Two at once would each add the same targets, or write over the other's.
    with locked(Path(), wait=True):
        existing = load_targets([targets] if targets.exists() else [])
        single_file = targets.is_file() or targets.suffix.lower() in (".yaml", ".yml")
        updates, remarks = updates_for(measured, existing, metrics, loosen, single_file)
        if single_file and (
            len(updates) > 1 or (existing and not existing[0].document.device.matches(updates[0].device))
        ):
            devices = ", ".join(one.device.id for one in updates)
            raise InputError(
                f"{targets} holds the targets of one device, and cannot take those of {devices}; name a folder"
            )
        return [line for one in updates for line in write_targets(one, existing, targets, single_file)], remarks
