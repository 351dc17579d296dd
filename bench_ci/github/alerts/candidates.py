"""From a store to tonight's candidates: the changes in its history, and the runners that left no results."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

from bench_ci.formats.reading import without_cycle_collection
from bench_ci.github.alerts.worklist import AlertState, Candidate, Worklist, tag
from bench_ci.history.accepted import read_accepted
from bench_ci.history.analysis import analyse
from bench_ci.history.finding import Finding
from bench_ci.history.gaps import ONE_NIGHT
from bench_ci.history.timelines import choose_runs, timelines
from bench_ci.model.alert import Change, is_alarming
from bench_ci.model.run_summary import RunSummary
from bench_ci.model.run_table import RunTable
from bench_ci.model.timeline import State, Timeline
from bench_ci.store.reading import read_summaries, refuse_damage
from bench_ci.util.commits import is_commit


@dataclass
class Coverage:
    """The shards of one runner that left results in one workflow run."""

    expected: int = 1
    shards: set[int] = field(default_factory=set)
    time: int = 0
    cases: int = 0
    complete: bool = False


class StoreHistory:
    def __init__(self, store: str, branch: str, runners: list[str]) -> None:
        """`runners` are the matrix's."""
        self.branch, self.runners, self.run_table = branch, runners, RunTable()
        self.coverage: dict[str, dict[str, Coverage]] = defaultdict(lambda: defaultdict(Coverage))
        with without_cycle_collection():
            refuse_damage(read_summaries(store, self._take))
        chosen = choose_runs(self.run_table, None)
        self.timelines = timelines(self.run_table, chosen)
        runs = (self.run_table.runs.items[number] for number in chosen)
        self._runner_of = {run.device.id: run.runner for run in runs if run.runner}

    def _take(self, summary: RunSummary) -> None:
        if summary["comparison"] or summary["revision"].branch not in ("", self.branch):
            return
        self.run_table.add(summary)
        shard, time = summary["shard"], summary["timestamp"]
        if summary["cases"] and not summary["imported_from"]:
            run = self.coverage[shard.runner][summary["job"].run or summary["revision"].commit]
            run.expected, run.time = shard.count, max(run.time, _seconds(time))
            run.cases += len(summary["planned"]) * (shard.index not in run.shards)
            run.shards.add(shard.index)
            # There may be more shards than cases, and an empty one uploads nothing.
            every_case = bool(shard.plan) and run.cases * len(self.runners) == shard.cases
            run.complete = every_case or len(run.shards) >= shard.count

    def worklist(self, threshold: float, run: str, now: int) -> Worklist:
        """`run` is this workflow run's id."""
        tonight = {name: self._tonight(name, run, now) for name in self.runners}
        candidates = [self._silence(name, seen) for name, seen in tonight.items() if not (seen and seen.complete)]
        accepted = read_accepted()
        usual, strict = (analyse(self.timelines, threshold, suite_wide, accepted) for suite_wide in (False, True))
        for timeline, findings, certain in zip(self.timelines, usual.findings, strict.findings, strict=True):
            for candidate in _merged(list(self._candidates(timeline, findings)), self._candidates(timeline, certain)):
                if candidate.runner and candidate.runner not in self.runners and candidate.change.status == "open":
                    candidate.change.status = "ended"
                if not tonight.get(candidate.runner):
                    # A job for a runner that is down would hold the report up for a day.
                    candidate.obstacle = candidate.obstacle or "its runner left no results tonight"
                candidates.append(candidate)
        return Worklist(time=now, candidates=candidates, notes=[*self.run_table.notes, *usual.notes])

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
        return Candidate(change=change, state=state, runner=runner, sure=True, silence=True, obstacle="nothing ran")

    def _candidates(self, timeline: Timeline, findings: list[Finding]) -> Iterator[Candidate]:
        runner, device = timeline.runner or self._runner_of.get(timeline.device.id, ""), timeline.device.id
        for finding in findings:
            change = finding.change
            # What the machine explains is no candidate, but an issue that was opened before must not lose sight of it.
            if is_alarming(change) or change.verdict == "inconclusive":
                kind = "step" if change.kind == "drift" else change.kind
                nights = sorted(_seconds(timeline.points[one].time) or one for one in (finding.point, finding.raised))
                series, span = tag(runner, device, change.case, change.metric, kind), tag(change.good, change.bad)
                state = AlertState(series=series, began=nights[0], raised=nights[1], span=span)
                obstacle = _obstacle(change, timeline.states[finding.case, -1] > State.SKIPPED)
                yield Candidate(change=change, state=state, runner=runner, device=device, obstacle=obstacle)


def _merged(usual: list[Candidate], certain: Iterator[Candidate]) -> list[Candidate]:
    by_series = defaultdict(list)
    for one in usual:
        by_series[one.state.series].append(one)
    for one in certain:
        same = next((other for other in by_series[one.state.series] if other.state.overlaps(one.state)), one)
        same.sure = is_alarming(one.change)
        usual += [one] * (same is one)
    return usual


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
