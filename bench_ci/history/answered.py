"""What paired comparisons and pull requests have said of a timeline's changes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bench_ci.history.accepted import excess
from bench_ci.history.finding import Finding
from bench_ci.history.levels import Levels, Placed
from bench_ci.model.alert import Change
from bench_ci.model.answer import Answer, RangeAnswer
from bench_ci.stats.change_points import LASTING
from bench_ci.stats.noise import middle
from bench_ci.util.grouping import grouped

_STAYED = "later nights have stayed worse, so the cause is outside them, such as a library that is not recorded"


def settle(change: Change, answer: Answer) -> None:
    """The one rule by which an answer decides, for the history and for the issues."""
    change.answer = answer
    if not change.stands or change.kind == "failure":
        return
    if answer.outcome == "confirmed":
        if change.verdict != "regressed":
            change.verdict, change.reason = "regressed", ""
        change.status, change.evidence = "open", change.evidence or "comparison"
    elif answer.outcome == "cleared":
        change.status = "cleared"
    # A removal is accepted without a limit, which is no licence for the case to come back slower.
    covered = change.kind == "absence" if answer.up_to is None else _least(change) <= answer.up_to
    if change.stands and answer.accepted and covered:
        change.status = "accepted"


def _least(change: Change) -> float:
    """In the terms of `Answer.up_to`."""
    if change.unit == "count":
        old, new = change.old or 0, change.new or 0
        return old - new if new < old else abs(new)
    if change.answer.outcome == "confirmed" and change.answer.interval:
        return 1 + min(map(abs, change.answer.interval))
    return 1 + excess(change)


def _progress(one: RangeAnswer) -> tuple[int, bool, bool]:
    return one.answer.time, bool(one.answer.accepted), bool(one.answer.culprit or one.answer.bisection)


class Answered:
    def __init__(self, levels: Levels, answers: Iterable[RangeAnswer]) -> None:
        """Of several answers about one range, the newest and fullest counts."""
        self.levels, timeline = levels, levels.timeline
        self._first = {timeline.commit(point): point for point in reversed(range(len(timeline.points)))}
        self._seconds = np.array([point.seconds for point in timeline.points])
        own = {
            (one.case, one.metric, one.good, one.bad): one
            for one in sorted(answers, key=_progress)
            if one.device in (timeline.name, timeline.device.id) and one.good in self._first and one.bad in self._first
        }
        self._by_series = grouped(own.values(), lambda one: (one.case, one.metric))

    def steps(self, suspected: Iterable[Placed]) -> Iterator[Placed]:
        """A slowdown that a comparison has shown is a change, even if the noise of the nights hides it."""
        levels, timeline = self.levels, self.levels.timeline
        by_row = grouped(suspected, lambda one: one.change_point.row)
        for row, series in enumerate(timeline.series):
            answers = self._by_series.get((timeline.ids[series.case], series.metric), ())
            for one in filter(lambda one: one.answer.outcome == "confirmed", answers):
                points = levels.points(row)
                commits = np.array([self._first[timeline.commit(point)] for point in points.tolist()])
                first = int(np.count_nonzero(commits <= self._first[one.good]))
                last = int(np.count_nonzero(commits < self._first[one.bad]))
                if not 0 < first <= last < len(points):
                    continue
                onsets = (other.change_point.onset for other in by_row.get(row, ()))
                onset = next((onset for onset in onsets if first <= onset <= last), last)
                raised = max(int(np.count_nonzero(self._seconds[points] < one.answer.time + 1)) - 1, last)
                placed = levels.step_at(row, onset, raised, "comparison", pinned=True)
                placed.change_point.doubt = dict.fromkeys(range(first, last + 1), 0.0)
                size = one.answer.interval[0] if one.answer.interval else 0
                yield replace(placed, paired=abs(math.log1p(size)) if size > -1 else None)

    def settle(self, findings: list[Finding]) -> None:
        for finding in findings:
            change = finding.change
            answers = self._by_series.get((change.case, change.metric), [])
            # Clearing one range says nothing of another.
            fitting = [one for one in answers if (one.good, one.bad) == (change.good, change.bad)]
            lasting = [one for one in answers if one.answer.outcome == "confirmed" or one.answer.accepted]
            fitting += [one for one in lasting if change.kind != "failure" and self._overlap(one, change)]
            if fitting and change.verdict != "improved":
                best = max(fitting, key=lambda one: one.answer.outcome == "confirmed")
                settle(change, self._in_hindsight(finding, best.answer))
                self._recover_if_mended(finding, answers)

    def _overlap(self, one: RangeAnswer, change: Change) -> bool:
        good, bad = (self._first.get(name, -1) for name in (change.good, change.bad))
        return self._first[one.good] < bad and good < self._first[one.bad] and good < bad

    def _in_hindsight(self, finding: Finding, answer: Answer) -> Answer:
        """A rerun that did not reproduce a step is no answer to nights that go on showing it."""
        change = finding.change
        if answer.outcome != "cleared" or change.status != "open" or finding.series is None:
            return answer
        later = self.levels.timeline.values[finding.series, self._seconds >= answer.time + 1]
        stayed = np.count_nonzero(later == later) >= LASTING and change.is_nearer_new(middle(later))
        return answer.model_copy(update={"outcome": "blind", "reason": _STAYED}) if stayed else answer

    def _recover_if_mended(self, finding: Finding, answers: list[RangeAnswer]) -> None:
        """A later commit has compared as alike with the good one."""
        change, moved = finding.change, finding.change.answer.interval
        if change.status != "open" or change.answer.outcome != "confirmed" or not moved:
            return
        for one in answers:
            later = one.good == change.good and self._first[one.bad] > self._first[change.bad]
            # A case with the same work on both sides may pass without an interval.
            left = one.answer.interval[0] if one.answer.interval else 0
            if later and one.answer.outcome in ("cleared", "blind") and left * moved[0] < moved[0] ** 2 / 3:
                change.status, change.recovered_at, finding.recovered = "recovered", one.bad, self._first[one.bad]
                return
