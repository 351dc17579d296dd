"""From one series' shifts to its changes: how large each is, whose doing, and whether it has recovered."""

from dataclasses import dataclass

import numpy as np

from bench_ci.gate.history.context import Context
from bench_ci.gate.history.finding import Finding, describe
from bench_ci.gate.history.noise import MEMORY, Floats, Ints, middle
from bench_ci.gate.history.scan import LASTING, LEVEL_NIGHTS, Shift

_DRIFT_NIGHTS = 10
_BRIEF = 10
_PLAUSIBLE = 3.0


@dataclass
class Placed:
    shift: Shift
    night: int
    """The night that it is blamed on."""
    raised: int
    exact: bool = False


class Levels:
    """`worse` holds the series' logarithms, higher for worse, with a column for each night."""

    def __init__(self, context: Context, row: int, worse: Floats, smallest: float, timed: bool) -> None:
        self.context, self.timeline, self.row = context, context.timeline, row
        self.series = self.timeline.series[row]
        self.worse, self.smallest, self.timed = worse, smallest, timed
        self.nights: Ints = np.flatnonzero(worse == worse)

    def findings(self, placed: list[Placed]) -> list[Finding]:
        groups = self._join_drifts(sorted(placed, key=lambda one: one.shift.onset))
        onsets = [group[0].shift.onset for group in groups]
        found: list[Finding] = []
        pending: list[tuple[Finding, float, float]] = []
        for group, start, end in zip(groups, [0, *onsets], [*onsets[1:], len(self.nights)], strict=False):
            shift = group[0].shift
            before, first, after = self._spans(group, start, end)
            finding = self._finding(group[0], before, first, after, end)
            if len(group) > 1 or shift.gradual:
                finding.since = int(after[0])
            old, new = middle(self.worse[before]), middle(self.worse[after])
            for earlier, level, step in pending:
                undone = earlier.change.status == "open" and (step > 0) != shift.up
                if undone and self._is_back(new, level, step):
                    earlier.change.status, earlier.change.recovered_at = "recovered", finding.change.commit
            if shift.up and not group[0].exact and pending and shift.onset - start < _BRIEF:
                _, level, step = pending[-1]
                if step < 0 and self._is_back(middle(self.worse[first]), level, step):
                    finding.change.verdict, finding.change.reason = "pass", "ends a short spell of better values"
            pending.append((finding, old, max(abs(middle(self.worse[first]) - old), 1e-12) * (1 if shift.up else -1)))
            found.append(finding)
        for (finding, level, step), group in zip(pending, groups, strict=True):
            if finding.change.status == "open" and not group[0].exact:
                self._close_if_faded(finding, level, step)
        return found

    def _close_if_faded(self, finding: Finding, level: float, step: float) -> None:
        """A change may fade, or prove to have been mostly chance, without a shift back."""
        later = self.worse[self.nights[self.nights > finding.raised]]
        if len(later) < _BRIEF:
            return
        recent = middle(later[-LEVEL_NIGHTS:])
        settled = max((one - level) * np.sign(step) for one in (recent, middle(later)))
        if self._is_back(recent, level, step) or settled < self.smallest:
            finding.change.status = "recovered"

    def _is_back(self, value: float, level: float, step: float) -> bool:
        return bool((value - level) * np.sign(step) <= min(abs(step) / 3, 2 * self.smallest))

    def _join_drifts(self, placed: list[Placed]) -> list[list[Placed]]:
        """A drift that goes on crosses the threshold again and again, and is one change."""
        groups: list[list[Placed]] = []
        for one in placed:
            shift = one.shift
            if groups and groups[-1][0].shift.gradual and groups[-1][0].shift.up == shift.up:
                old = middle(self.worse[self.nights[max(shift.onset - LASTING * 2, 0) : shift.onset]])
                jump = abs(middle(self.worse[self.nights[shift.onset : shift.raised + 1]]) - old)
                soon = shift.onset - groups[-1][-1].shift.raised < MEMORY
                if shift.gradual or (soon and jump < 1.5 * self.smallest):
                    groups[-1].append(one)
                    continue
            groups.append([one])
        return groups

    def _spans(self, group: list[Placed], start: int, end: int) -> tuple[Ints, Ints, Ints]:
        """The nights of the old level, of the new one as first seen, and of the new one as now known."""
        shift = group[0].shift
        start = min(max(start, shift.since), shift.onset - 1)
        old, new = self.nights[start : shift.onset], self.nights[shift.onset : max(end, shift.onset + 1)]
        first = new[: shift.raised + 1 - shift.onset]
        if shift.gradual:
            until = group[-1].shift.raised + 1 + LEVEL_NIGHTS - shift.onset
            return old[: min(LEVEL_NIGHTS, len(old) // 2 + 1)], first[-_DRIFT_NIGHTS:], new[:until][-_DRIFT_NIGHTS:]
        return old[-2 * LEVEL_NIGHTS :], first, new[: max(2 * LEVEL_NIGHTS, len(first))]

    def _finding(self, one: Placed, before: Ints, first: Ints, after: Ints, end: int) -> Finding:
        shift, case, values = one.shift, self.series.case, self.timeline.values[self.row]
        plausible = [
            onset for onset, loss in shift.doubt.items() if loss < _PLAUSIBLE or self.nights[onset] == one.night
        ]
        good, bad = self.nights[min(plausible) - 1], self.nights[max(plausible)]
        if shift.gradual:
            good, bad = before[len(before) // 2], first[-1]
        change = describe(
            self.timeline,
            case,
            (int(good), one.night, int(bad), one.raised),
            metric=self.series.metric,
            kind="drift" if shift.gradual else "step",
            verdict="regressed" if shift.up else "improved",
            old=rounded(middle(values[before])),
            new=rounded(middle(values[after])),
            unit=self.series.unit,
            eager_ratio=self.context.eager_ratio(case, before, after),
        )
        finding = Finding(change, case, self.row, one.night, one.raised, old_nights=len(before), since=one.night)
        finding.first_estimate = rounded(middle(values[first]))
        finding.first_eager_ratio = self.context.eager_ratio(case, before, first)
        # The probes run on the measured software, so they slow down with it.
        if self.timed and self.timeline.probes is not None and not change.software:
            self._consider_machine(finding, shift, before, len(first), end)
        return finding

    def _consider_machine(self, finding: Finding, shift: Shift, before: Ints, span: int, end: int) -> None:
        """The machine is blamed only while its probes stay where they went. The night on which they do not, raises."""
        old, excuse = middle(self.worse[before]), ""
        for now in range(shift.raised, max(min(end, shift.raised + MEMORY), shift.raised + 1)):
            recent = self.nights[max(shift.onset, now + 1 - max(span, _BRIEF)) : now + 1]
            step = middle(self.worse[recent]) - old
            if abs(step) < self.smallest or (step > 0) != shift.up:
                continue
            if not (explained := self.context.machine_explains(finding.case, before, recent, step)):
                finding.raised = max(finding.raised, int(self.nights[now]))
                finding.change.raised_at = self.timeline.commit(finding.raised)
                return
            excuse = excuse or explained
        if excuse:
            finding.change.verdict, finding.change.reason = "inconclusive" if shift.up else "pass", excuse


def rounded(value: float) -> float:
    """Without the last digits, which differ with the unit that a file was written in."""
    return float(f"{value:.12g}")
