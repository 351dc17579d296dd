"""What else moved when a series did: the reference run, the counts of its work, and the machine's probes."""

from functools import reduce
from itertools import islice

import numpy as np

from bench_ci.history.counts import describe_steps
from bench_ci.model.timeline import PROBES, Series, Timeline
from bench_ci.model.work_digest import differences
from bench_ci.stats.noise import Floats, Ints, middle

_EXPLAINS = 2 / 3
_MOST_LINES = 4


class Context:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._cases = {name: case for case, name in enumerate(timeline.ids)}
        self._rows: dict[tuple[int, str], list[int]] = {}
        self._counts: dict[tuple[int, str], list[int]] = {}
        for row, series in enumerate(timeline.series):
            if series.counted:
                self._counts.setdefault((series.case, series.definition), []).append(row)
            self._rows.setdefault((series.case, series.metric), []).append(row)

    def _values(self, case: int, metric: str) -> Floats | None:
        rows = self._rows.get((case, metric))
        return reduce(np.fmax, (self.timeline.values[row] for row in rows)) if rows else None

    def _reference(self, case: int) -> Floats | None:
        latency, speedup = self._values(case, "latency"), self._values(case, "speedup")
        if latency is not None and speedup is not None:
            return latency * speedup
        own = self.timeline.cases[case]
        eager = self._cases.get(own.eager_id, case) if "backend" in own.settings else case
        return None if eager == case else self._values(eager, "latency")

    def eager_ratio(self, case: int, before: Ints, after: Ints) -> float | None:
        reference = self._reference(case)
        if reference is None:
            return None
        old, new = middle(reference[before]), middle(reference[after])
        return round(new / old, 4) if old > 0 and 0 < new / old < np.inf else None

    def work_changes(self, series: Series, good: int, bad: int) -> list[str]:
        rows = self._counts.get((series.case, series.definition), ())
        counts = [words for row in rows if (words := describe_steps(self.timeline, row, good, bad))]
        if (work := self.timeline.work) is None:
            return counts
        old, new = (self.timeline.points[point].software.get("python") for point in (good, bad))
        return [*islice(differences(work[series.case, good], work[series.case, bad], old == new), _MOST_LINES), *counts]

    def machine_explains(self, case: int, before: Ints, after: Ints, step: float) -> str:
        """Why a step, as the logarithm of a slowdown, is the machine's doing. Empty if it need not be."""
        if self.timeline.probes is None:
            return ""
        # A reference that ran on the same machine, in turns with the case, must have moved too.
        eager = self.eager_ratio(case, before, after)
        if eager and np.log(eager) / step < 1 / 2:
            return ""
        for layer, name in enumerate(PROBES):
            times = self.timeline.probes[case, :, layer]
            level = middle(times[before])
            moved = middle(times[after]) - level
            error = 1.9 * middle(np.abs(times[before] - level)) * np.sqrt(1 / len(before) + 1 / len(after))
            if moved / step >= _EXPLAINS and abs(moved) > 3 * error:
                return f"the machine explains it: its {name} probe's time changed by {np.expm1(moved):+.0%} too"
        return ""
