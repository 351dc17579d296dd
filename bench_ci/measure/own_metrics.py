"""Gathers one side's readings of the user's own metrics, and refuses those that could be mistaken."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator

from bench_ci.execute.fork_server import Failure
from bench_ci.formats.lines import STATUS
from bench_ci.formats.metrics import Meaning, direction_of_unit, meaning
from bench_ci.model.metrics import METRICS, is_timing
from bench_ci.model.results import Measurement
from bench_ci.protocol import DEFAULT, OwnMetric
from bench_ci.util.errors import InputError

MOST_METRICS = 100
_NAME, _UNIT = re.compile(r"[A-Za-z][A-Za-z0-9_./@-]{0,63}"), re.compile(r"([\w%$][\w%$ ./*^-]{0,31})?")
_OURS = re.compile("|".join([*METRICS, STATUS, DEFAULT, "upload", r"latency_p\d+(_\d+)?"]))


class OwnMetrics:
    def __init__(self, first: dict[str, OwnMetric] | None = None) -> None:
        """Every later reading must have the names, units and directions of the first."""
        self._first = first or {}
        if len(self._first) > MOST_METRICS:
            raise Failure(f"reports {len(self._first):,} metrics, and the limit is {MOST_METRICS}")
        self.declared = {name: _meaning(name, one) for name, one in self._first.items()}
        self._rounds: dict[str, list[list[float]]] = defaultdict(list)

    def checked(self, reading: dict[str, OwnMetric]) -> dict[str, float]:
        for name in sorted(reading.keys() ^ self._first.keys()):
            raise Failure(f"reports the metric '{name:.64}' for some calls and not for others")
        for name, one in reading.items():
            if (one.unit, one.better) != (self._first[name].unit, self._first[name].better):
                raise Failure(f"gives the metric '{name}' another unit or direction from one call to the next")
        return {name: self.declared[name].scaled(one.value) for name, one in reading.items()}

    def add_round(self, readings: list[dict[str, float]]) -> None:
        for name in self.declared:
            self._rounds[name].append([one[name] for one in readings])

    def measurements(self) -> Iterator[Measurement]:
        for name, samples in self._rounds.items():
            meant = self.declared[name]
            # Other load throws a time about, while a rate of acceptance is the mean of its ups and downs.
            rounds = [statistics.median(some) if is_timing(meant.unit) else statistics.mean(some) for some in samples]
            value = statistics.median(rounds)
            yield Measurement(
                metric=name, value=value, unit=meant.unit, better=meant.better, rounds=rounds, samples=samples
            )


def _meaning(name: str, one: OwnMetric) -> Meaning:
    """Times and sizes are kept in the units that ours have, so a change from ms to s changes nothing."""
    if not _NAME.fullmatch(name):
        raise Failure(f"{name!r:.80} cannot name a metric; use a letter and up to 63 letters, digits or _./@-")
    if _OURS.fullmatch(re.sub(r"[\W_]+", "_", name.lower())):
        raise Failure(f"bench-ci uses the name '{name}' itself; call your metric something else, like 'own_{name}'")
    if not _UNIT.fullmatch(one.unit):
        raise Failure(f"{one.unit!r:.80} cannot be the unit of '{name}'; use a short one, like 'tokens' or 'ms'")
    try:
        if better := one.better or direction_of_unit(one.unit):
            return meaning(name, one.unit, better)
    except InputError as error:
        raise Failure(f"the metric '{name}': {error}") from error
    raise Failure(f"the metric '{name}' needs better='lower' or better='higher'")
