"""From one series' change points to its changes: how large each is, whose doing, and whether it has recovered."""

from dataclasses import dataclass

import numpy as np

from bench_ci.history.context import Context
from bench_ci.history.finding import Finding, describe
from bench_ci.stats.change_points import LASTING, SEGMENT_POINTS, ChangePoint
from bench_ci.stats.noise import MEMORY, Floats, Ints, middle

_DRIFT_POINTS = 10
_BRIEF = 10
_PLAUSIBLE = 3.0


@dataclass
class Placed:
    change_point: ChangePoint
    point: int
    """The point that it is blamed on."""
    raised: int
    exact: bool = False


class Segments:
    """`worse` holds the series' logarithms, higher for worse, with a column for each point."""

    def __init__(self, context: Context, row: int, worse: Floats, smallest: float, timed: bool) -> None:
        self.context, self.timeline, self.row = context, context.timeline, row
        self.series = self.timeline.series[row]
        self.worse, self.smallest, self.timed = worse, smallest, timed
        self.points: Ints = np.flatnonzero(worse == worse)

    def findings(self, placed: list[Placed]) -> list[Finding]:
        groups = self._join_drifts(sorted(placed, key=lambda one: one.change_point.onset))
        onsets = [group[0].change_point.onset for group in groups]
        found: list[Finding] = []
        pending: list[tuple[Finding, float, float]] = []
        for group, start, end in zip(groups, [0, *onsets], [*onsets[1:], len(self.points)], strict=False):
            change_point = group[0].change_point
            before, first, after = self._spans(group, start, end)
            finding = self._finding(group[0], before, first, after, end)
            if len(group) > 1 or change_point.gradual:
                finding.since = int(after[0])
            old, new = middle(self.worse[before]), middle(self.worse[after])
            for earlier, level, step in pending:
                undone = earlier.change.status == "open" and (step > 0) != change_point.up
                if undone and self._is_back(new, level, step):
                    earlier.change.status, earlier.change.recovered_at = "recovered", finding.change.commit
            if change_point.up and not group[0].exact and pending and change_point.onset - start < _BRIEF:
                _, level, step = pending[-1]
                if step < 0 and self._is_back(middle(self.worse[first]), level, step):
                    finding.change.verdict, finding.change.reason = "pass", "ends a short spell of better values"
            pending.append(
                (finding, old, max(abs(middle(self.worse[first]) - old), 1e-12) * (1 if change_point.up else -1))
            )
            found.append(finding)
        for (finding, level, step), group in zip(pending, groups, strict=True):
            if finding.change.status == "open" and not group[0].exact:
                self._close_if_faded(finding, level, step)
        return found

    def _close_if_faded(self, finding: Finding, level: float, step: float) -> None:
        """A change may fade, or prove to have been mostly chance, without a step back."""
        later = self.worse[self.points[self.points > finding.raised]]
        if len(later) < _BRIEF:
            return
        recent = middle(later[-SEGMENT_POINTS:])
        settled = max((one - level) * np.sign(step) for one in (recent, middle(later)))
        if self._is_back(recent, level, step) or settled < self.smallest:
            finding.change.status = "recovered"

    def _is_back(self, value: float, level: float, step: float) -> bool:
        return bool((value - level) * np.sign(step) <= min(abs(step) / 3, 2 * self.smallest))

    def _join_drifts(self, placed: list[Placed]) -> list[list[Placed]]:
        """A drift that goes on crosses the threshold again and again, and is one change."""
        groups: list[list[Placed]] = []
        for one in placed:
            change_point = one.change_point
            if groups and groups[-1][0].change_point.gradual and groups[-1][0].change_point.up == change_point.up:
                old = middle(self.worse[self.points[max(change_point.onset - LASTING * 2, 0) : change_point.onset]])
                jump = abs(middle(self.worse[self.points[change_point.onset : change_point.raised + 1]]) - old)
                soon = change_point.onset - groups[-1][-1].change_point.raised < MEMORY
                if change_point.gradual or (soon and jump < 1.5 * self.smallest):
                    groups[-1].append(one)
                    continue
            groups.append([one])
        return groups

    def _spans(self, group: list[Placed], start: int, end: int) -> tuple[Ints, Ints, Ints]:
        """The points of the old level, of the new one as first seen, and of the new one as now known."""
        change_point = group[0].change_point
        start = min(max(start, change_point.since), change_point.onset - 1)
        old, new = (
            self.points[start : change_point.onset],
            self.points[change_point.onset : max(end, change_point.onset + 1)],
        )
        first = new[: change_point.raised + 1 - change_point.onset]
        if change_point.gradual:
            until = group[-1].change_point.raised + 1 + SEGMENT_POINTS - change_point.onset
            return old[: min(SEGMENT_POINTS, len(old) // 2 + 1)], first[-_DRIFT_POINTS:], new[:until][-_DRIFT_POINTS:]
        return old[-2 * SEGMENT_POINTS :], first, new[: max(2 * SEGMENT_POINTS, len(first))]

    def _finding(self, one: Placed, before: Ints, first: Ints, after: Ints, end: int) -> Finding:
        change_point, case, values = one.change_point, self.series.case, self.timeline.values[self.row]
        plausible = [
            onset for onset, loss in change_point.doubt.items() if loss < _PLAUSIBLE or self.points[onset] == one.point
        ]
        good, bad = self.points[min(plausible) - 1], self.points[max(plausible)]
        if change_point.gradual:
            good, bad = before[len(before) // 2], first[-1]
        change = describe(
            self.timeline,
            case,
            (int(good), one.point, int(bad), one.raised),
            metric=self.series.metric,
            kind="drift" if change_point.gradual else "step",
            verdict="regressed" if change_point.up else "improved",
            old=rounded(middle(values[before])),
            new=rounded(middle(values[after])),
            unit=self.series.unit,
            eager_ratio=self.context.eager_ratio(case, before, after),
            work_changes=self.context.work_changes(self.series, int(good), int(bad)),
        )
        finding = Finding(change, case, self.row, one.point, one.raised, old_points=len(before), since=one.point)
        finding.first_estimate = rounded(middle(values[first]))
        finding.first_eager_ratio = self.context.eager_ratio(case, before, first)
        # The probes run on the measured software, so they slow down with it.
        if self.timed and self.timeline.probes is not None and not change.software:
            self._consider_machine(finding, change_point, before, len(first), end)
        return finding

    def _consider_machine(self, finding: Finding, change_point: ChangePoint, before: Ints, span: int, end: int) -> None:
        """The machine is blamed only while its probes stay where they went. The point on which they do not, raises."""
        old, excuse = middle(self.worse[before]), ""
        for now in range(change_point.raised, max(min(end, change_point.raised + MEMORY), change_point.raised + 1)):
            recent = self.points[max(change_point.onset, now + 1 - max(span, _BRIEF)) : now + 1]
            step = middle(self.worse[recent]) - old
            if abs(step) < self.smallest or (step > 0) != change_point.up:
                continue
            if not (explained := self.context.machine_explains(finding.case, before, recent, step)):
                finding.raised = max(finding.raised, int(self.points[now]))
                finding.change.raised_at = self.timeline.commit(finding.raised)
                return
            excuse = excuse or explained
        if excuse:
            finding.change.verdict, finding.change.reason = "inconclusive" if change_point.up else "pass", excuse


def rounded(value: float) -> float:
    """Without the last digits, which differ with the unit that a file was written in."""
    return float(f"{value:.12g}")
