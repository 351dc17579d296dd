"""Which runs of a CI job still count once it was run again. The legs of a workflow's matrix share their job's name."""

from collections import Counter
from collections.abc import Collection, Hashable

from bench_ci.model.results import Results

Attempt = tuple[int, Hashable]
"""A run's attempt and device."""


def leg(results: Results) -> tuple[tuple[str, str], ...]:
    """What tells legs apart that run the same cases. A re-run may well be given another processor, so not that."""
    accelerator = results.device.name if results.device.kind != "cpu" else ""
    # Where the leg is known, a re-run that has installed a newer nightly is still the same leg.
    marks = ({} if results.job.leg else results.software) | {"accelerator": accelerator, "leg": results.job.leg}
    return tuple(sorted((name, value) for name, value in marks.items() if value))


def replaced(runs: Collection[Attempt]) -> set[Attempt]:
    """Of runs that look like one leg's. An attempt with fewer runs than another repeated only some legs."""
    in_all, on_device = Counter(attempt for attempt, _ in runs), Counter(runs)

    def is_whole(attempt: int, device: Hashable) -> bool:
        most_there = max(on_device[other, device] for other in in_all)
        return in_all[attempt] == max(in_all.values()) or on_device[attempt, device] == most_there

    return {
        (attempt, device)
        for attempt, device in runs
        if any(later > attempt and is_whole(later, device) for later in in_all)
    }
