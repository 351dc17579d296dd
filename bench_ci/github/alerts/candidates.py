"""From a store to tonight's candidates: the changes in its history, and the runners that left no results."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from bench_ci.commands.history import HistoryOptions, history
from bench_ci.github.alerts.worklist import AlertState, Candidate, Worklist, tag
from bench_ci.history.finding import Finding
from bench_ci.history.gaps import ONE_NIGHT
from bench_ci.model.alert import Change, is_alarming
from bench_ci.model.answer import RangeAnswer
from bench_ci.model.run_summary import RunSummary
from bench_ci.model.timeline import State, Timeline
from bench_ci.store.reading import refuse_damage
from bench_ci.util.commits import is_commit
from bench_ci.util.grouping import grouped


@dataclass
class Coverage:
    """The shards of one runner that left results in one workflow run."""

    expected: int = 1
    shards: set[int] = field(default_factory=set)
    time: int = 0
    cases: int = 0
    complete: bool = False


class StoreHistory:
    def __init__(self, options: HistoryOptions, branch: str, runners: list[str], states: list[AlertState]) -> None:
        """`runners` are the matrix's, and `states` what the issues remember."""
        self.branch, self.runners = branch, runners
        self.options = replace(options, keep=self._take, remembered=lambda found: list(_answers(states, found)))
        """They give the dashboard the history that the issues come from."""
        self.coverage: dict[str, dict[str, Coverage]] = defaultdict(lambda: defaultdict(Coverage))

    def _take(self, summary: RunSummary) -> bool:
        if summary["revision"].branch not in ("", self.branch):
            return False
        shard, time = summary["shard"], summary["timestamp"]
        if summary["cases"] and not summary["imported_from"]:
            run = self.coverage[shard.runner][summary["job"].run or summary["revision"].commit]
            run.expected, run.time = shard.count, max(run.time, _seconds(time))
            run.cases += len(summary["planned"]) * (shard.index not in run.shards)
            run.shards.add(shard.index)
            # There may be more shards than cases, and an empty one uploads nothing.
            every_case = bool(shard.plan) and run.cases * len(self.runners) == shard.cases
            run.complete = every_case or len(run.shards) >= shard.count
        return True

    def worklist(self, run: str, now: int) -> Worklist:
        """`run` is this workflow run's id."""
        analysis = history(self.options)
        refuse_damage(analysis.damaged)
        tonight = {name: self._tonight(name, run, now) for name in self.runners}
        silent = {name: self._silence(name, seen) for name, seen in tonight.items() if not (seen and seen.complete)}
        candidates = list(silent.values())
        for timeline, findings in zip(analysis.timelines, analysis.findings, strict=True):
            for candidate in _candidates(timeline, findings):
                if candidate.runner and candidate.runner not in self.runners and candidate.change.stands:
                    candidate.change.status = "ended"
                if candidate.change.kind == "absence" and candidate.runner in silent:
                    candidate.covered = candidate.state.began > silent[candidate.runner].state.began
                if not tonight.get(candidate.runner):
                    # A job for a runner that is down would hold the report up for a day.
                    candidate.obstacle = candidate.obstacle or "its runner left no results tonight"
                candidates.append(candidate)
        return Worklist(time=now, candidates=candidates, notes=analysis.notes)

    def _tonight(self, runner: str, run: str, now: int) -> Coverage | None:
        since = now - ONE_NIGHT.total_seconds()
        recent = [one for name, one in self.coverage[runner].items() if name == run or one.time >= since]
        return max(recent, key=lambda one: (one.complete, one.time), default=None)

    def _silence(self, runner: str, tonight: Coverage | None) -> Candidate:
        last = max((one.time for one in self.coverage[runner].values() if one.complete), default=0)
        lack = f"has results of {len(tonight.shards)} of {tonight.expected} shards" if tonight else "has no results"
        day = f"{datetime.fromtimestamp(last, timezone.utc):%Y-%m-%d}"
        reason = f"{lack}; " + (f"its last full night was {day}" if last else "it has never had a full night")
        change = Change("", runner or "the matrix", "", "", "absence", "missing", "", "", "", "", reason=reason)
        state = AlertState(series=tag("silence", runner), began=last, raised=last)
        return Candidate(change=change, state=state, runner=runner, silence=True, obstacle="nothing ran")


def _runner(timeline: Timeline) -> str:
    return timeline.runner or next((point.runner for point in reversed(timeline.points) if point.runner), "")


def _candidates(timeline: Timeline, findings: list[Finding]) -> Iterator[Candidate]:
    runner, device = _runner(timeline), timeline.device.id
    measured = {point.commit: int(point.seconds) for point in timeline.points}
    for finding in findings:
        change = finding.change
        # What the machine explains is no candidate, but an issue that was opened before must not lose sight of it.
        if is_alarming(change) or change.verdict == "inconclusive":
            kind = "step" if change.kind == "drift" else change.kind
            nights = sorted(_seconds(timeline.points[one].time) or one for one in (finding.point, finding.raised))
            series, span = tag(runner, device, change.case, change.metric, kind), tag(change.good, change.bad)
            state = AlertState(series=series, began=nights[0], raised=nights[1], span=span)
            candidate = Candidate(change=change, state=state, runner=runner, device=device)
            candidate.obstacle = _obstacle(change, timeline.states[finding.case, -1] > State.SKIPPED)
            candidate.last_good = min(measured.get(change.good, 0), state.began)
            candidate.take(change.answer)
            yield candidate


def _answers(states: list[AlertState], timelines: list[Timeline]) -> Iterator[RangeAnswer]:
    """An issue has room only for a hash of each series' name."""
    by_series = grouped((state for state in states if state.commits), lambda state: state.series)
    for timeline in timelines if by_series else ():
        names = {(timeline.ids[one.case], one.metric) for one in timeline.series if one.is_judged}
        names |= {(case, metric) for case in timeline.ids for metric in ("latency", "accuracy")}
        for (case, metric), kind in itertools.product(sorted(names), ("step", "failure", "absence")):
            for state in by_series.get(tag(_runner(timeline), timeline.device.id, case, metric, kind), ()):
                good, bad = state.commits or ("", "")
                yield RangeAnswer(
                    device=timeline.name, case=case, metric=metric, good=good, bad=bad, answer=state.answer
                )


def _obstacle(change: Change, still_runs: bool) -> str:
    if not change.rerun or change.rerun.name != "run":
        return "these results come with no command that measures them again"
    if not (is_commit(change.good) and is_commit(change.bad)):
        return "it has no commit range"
    if change.good == change.bad:
        return "both ends are the same commit"
    return "" if still_runs and change.verdict != "missing" else "the case did not run in its newest night"


def _seconds(time: datetime | None) -> int:
    return int(time.timestamp()) if time else 0
