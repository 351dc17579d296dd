"""What each case is expected to cost on a runner, from earlier results."""

import statistics
from collections import defaultdict
from collections.abc import Mapping

from bench_ci.model.case import Case
from bench_ci.model.results import Results, measured_at
from bench_ci.model.units import convert
from bench_ci.util.errors import InputError

RECENT_RUNS = 5


def recorded_durations(history: list[Results], runner: str, kind: str, arch: str = "") -> dict[str, float]:
    """The median of each case's last runs: on this runner, or failing that on its kind of device.

    The processor's model plays no part, since the shards of one runner must agree whichever they were given.
    """
    alike = [one for one in history if one.device.kind in ("", kind)]
    if kind == "cpu" and arch:
        alike = [one for one in alike if one.device.arch in ("", arch)]
    own = [one for one in alike if one.shard.runner == runner]
    readings: dict[str, list[float]] = defaultdict(list)
    for results in sorted(own or alike, key=lambda one: (measured_at(one), one.id)):
        for record in results.cases:
            if record.status == "ok" and (duration := record.measurement("duration")):
                try:
                    readings[record.case.id].append(max(convert(duration.value, duration.unit, "s"), 0))
                except InputError as error:
                    raise InputError(f"the duration of {record.case.id}: {error}") from error
    return {name: round(statistics.median(readings[name][-RECENT_RUNS:]), 3) for name in sorted(readings)}


def expected_seconds(cases: list[Case], durations: Mapping[str, float]) -> list[float]:
    """A new case is taken to cost what its benchmark's others do. Empty when none of the cases has a duration."""
    known = [(case.benchmark, durations[case.id]) for case in cases if case.id in durations]
    if not known:
        return []
    by_benchmark = defaultdict(list)
    for benchmark, seconds in known:
        by_benchmark[benchmark].append(seconds)
    typical = {benchmark: statistics.median(some) for benchmark, some in by_benchmark.items()}
    overall = statistics.median(seconds for _, seconds in known)
    return [durations.get(case.id, typical.get(case.benchmark, overall)) for case in cases]
