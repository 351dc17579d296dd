"""From one series' change points to its changes: how large each is, whose doing, and whether it has recovered."""

import math

import numpy as np

from bench_ci.history.finding import Finding, describe
from bench_ci.history.levels import Levels, Placed
from bench_ci.stats.change_points import LASTING, SEGMENT_POINTS, ChangePoint
from bench_ci.stats.noise import MEMORY, Ints, middle

_DRIFT_POINTS = 10
_BRIEF = 10
_PLAUSIBLE = 3.0
# A recovery needs so many values that the step is this many of their standard errors.
_CERTAIN = 6.0


class Segments:
    def __init__(self, levels: Levels, row: int) -> None:
        self.levels, self.context, self.timeline, self.row = levels, levels.context, levels.timeline, row
        self.series, self.points = self.timeline.series[row], levels.points(row)
        self.worse, self.smallest, self.timed = levels.worse[row], float(levels.smallest[row]), bool(levels.timed[row])

    def findings(self, placed: list[Placed]) -> list[Finding]:
        groups = self._join_drifts(sorted(placed, key=lambda one: one.change_point.onset))
        onsets = [group[0].change_point.onset for group in groups]
        ends = [*onsets[1:], len(self.points)]
        found: list[Finding] = []
        pending: list[tuple[Finding, float, float]] = []
        for group, start, end in zip(groups, [0, *onsets], ends, strict=False):
            one, change_point = group[0], group[0].change_point
            before, first, after = self._spans(group, start, end)
            old, sign = middle(self.worse[before]), 1 if change_point.up else -1
            step = max(one.paired or abs(middle(self.worse[first]) - old), 1e-12) * sign
            back = None if one.exact or change_point.gradual else self._came_back(one, end, old, step)
            after = after if back is None else after[: back - change_point.onset]
            finding = self._finding(one, before, first, after)
            # The probes run on the measured software, so they slow down with it.
            probed = self.timed and self.timeline.probes is not None and not finding.change.software
            if probed and one.evidence in ("history", "together"):
                self._consider_machine(finding, change_point, before, len(first), end)
            if len(group) > 1 or change_point.gradual:
                finding.since = int(after[0])
            for earlier, level, size in pending:
                undone = earlier.change.status == "open" and (size > 0) != change_point.up
                if undone and self._is_back(middle(self.worse[after]), level, size):
                    self._recover(earlier, one.point)
            if back is not None:
                self._recover(finding, int(self.points[back]))
            if one.evidence == "history" and not one.exact and pending and change_point.onset - start < _BRIEF:
                _, level, size = pending[-1]
                if size < 0 < step and self._is_back(middle(self.worse[first]), level, size):
                    finding.change.verdict, finding.change.reason = "pass", "ends a short spell of better values"
            pending.append((finding, old, step))
            found.append(finding)
        for (finding, level, step), (one, *_) in zip(pending, groups, strict=True):
            if finding.change.status == "open" and not one.exact:
                self._close_if_faded(finding, one, level, step)
        return found

    def suspicion(self, one: Placed, start: int = 0, end: int | None = None) -> Finding:
        """`start` and `end` are where the confirmed changes before and after it begin."""
        finding = self._finding(one, *self._spans([one], start, end or len(self.points)))
        finding.change.status = "suspected"
        return finding

    def _recover(self, finding: Finding, point: int) -> None:
        finding.change.status, finding.change.recovered_at = "recovered", self.timeline.commit(point)
        finding.recovered = point

    def _came_back(self, one: Placed, end: int, level: float, step: float) -> int | None:
        """The position from which the values are at the old level again, once there are enough of them to tell."""
        at = one.change_point
        values, sigma = self.worse[self.points[:end]], self.levels.sigma(self.row, end)
        undone = self.levels.work.undone(self.row, self.points[:end], at.onset) if at.up else None
        if undone is not None and middle(values[undone:]) - level < step / 3 + 2 * sigma / math.sqrt(end - undone):
            return undone
        if end - at.onset <= LASTING:
            return None
        lower = np.cumsum(np.sign((level + step / 2 - values[: at.onset : -1]) * step))
        back = end - 1 - int(lower.argmax())
        enough = lower.max() >= LASTING and (end - back) * step**2 >= (_CERTAIN * sigma) ** 2
        return back if enough and self._is_back(middle(values[back:]), level, step) else None

    def _close_if_faded(self, finding: Finding, one: Placed, level: float, step: float) -> None:
        """A change may come back in several steps, fade, or prove to have been mostly chance."""
        if not one.change_point.gradual and (back := self._came_back(one, len(self.points), level, step)):
            self._recover(finding, int(self.points[back]))
        later = self.worse[self.points[self.points > finding.raised]]
        # What a paired comparison has shown may be too small for the history ever to see.
        if len(later) < _BRIEF or one.paired or one.evidence == "comparison":
            return
        recent = middle(later[-SEGMENT_POINTS:])
        settled = max((value - level) * np.sign(step) for value in (recent, middle(later)))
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

    def _finding(self, one: Placed, before: Ints, first: Ints, after: Ints) -> Finding:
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
            evidence=one.evidence,
        )
        finding = Finding(change, case, self.row, one.point, one.raised, old_points=len(before), since=one.point)
        finding.first_estimate = rounded(middle(values[first]))
        finding.first_eager_ratio = self.context.eager_ratio(case, before, first)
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
