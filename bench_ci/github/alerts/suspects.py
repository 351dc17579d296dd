"""From a store to tonight's suspects: the changes in its history, and the runners that left no results."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

from bench_ci.formats.reading import without_cycle_collection
from bench_ci.gate.history.analysis import analyse
from bench_ci.gate.history.finding import Finding
from bench_ci.github.alerts.worklist import Memo, Suspect, Worklist, tag
from bench_ci.records.accepted import read_accepted
from bench_ci.records.alert import Change, is_alarming
from bench_ci.records.commits import is_commit
from bench_ci.records.nights import ONE_NIGHT, choose_runs, timelines
from bench_ci.records.outline import Outline
from bench_ci.records.run_table import RunTable
from bench_ci.records.timeline import State, Timeline
from bench_ci.store.reading import read_outlines


@dataclass
class Attendance:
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
        self.attendance: dict[str, dict[str, Attendance]] = defaultdict(lambda: defaultdict(Attendance))
        with without_cycle_collection():
            self.run_table.notes += read_outlines(store, self._take)
        chosen = choose_runs(self.run_table, None)
        self.timelines = timelines(self.run_table, chosen)
        runs = (self.run_table.runs.items[number] for number in chosen)
        self._runner_of = {run.device.id: run.runner for run in runs if run.runner}

    def _take(self, outline: Outline) -> None:
        if outline["comparison"] or outline["revision"].branch not in ("", self.branch):
            return
        self.run_table.add(outline)
        shard, time = outline["shard"], outline["timestamp"]
        if outline["cases"] and not outline["imported_from"]:
            run = self.attendance[shard.runner][outline["job"].run or outline["revision"].commit]
            run.expected, run.time = shard.count, max(run.time, _seconds(time))
            run.cases += len(outline["planned"]) * (shard.index not in run.shards)
            run.shards.add(shard.index)
            # There may be more shards than cases, and an empty one uploads nothing.
            every_case = bool(shard.plan) and run.cases * len(self.runners) == shard.cases
            run.complete = every_case or len(run.shards) >= shard.count

    def worklist(self, threshold: float, run: str, now: int) -> Worklist:
        """`run` is this workflow run's id."""
        tonight = {name: self._tonight(name, run, now) for name in self.runners}
        suspects = [self._silence(name, seen) for name, seen in tonight.items() if not (seen and seen.complete)]
        accepted = read_accepted()
        usual, strict = (analyse(self.timelines, threshold, suite_wide, accepted) for suite_wide in (False, True))
        for timeline, findings, certain in zip(self.timelines, usual.findings, strict.findings, strict=True):
            for suspect in _merged(list(self._suspects(timeline, findings)), self._suspects(timeline, certain)):
                if suspect.runner and suspect.runner not in self.runners and suspect.change.status == "open":
                    suspect.change.status = "ended"
                if not tonight.get(suspect.runner):
                    # A job for a runner that is down would hold the report up for a day.
                    suspect.obstacle = suspect.obstacle or "its runner left no results tonight"
                suspects.append(suspect)
        return Worklist(time=now, suspects=suspects, notes=[*self.run_table.notes, *usual.notes])

    def _tonight(self, runner: str, run: str, now: int) -> Attendance | None:
        since = now - ONE_NIGHT.total_seconds()
        recent = [one for name, one in self.attendance[runner].items() if name == run or one.time >= since]
        return max(recent, key=lambda one: (one.complete, one.time), default=None)

    def _silence(self, runner: str, tonight: Attendance | None) -> Suspect:
        last = max((one.time for one in self.attendance[runner].values() if one.complete), default=0)
        lack = f"has results of {len(tonight.shards)} of {tonight.expected} shards" if tonight else "has no results"
        day = f"{datetime.fromtimestamp(last, timezone.utc):%Y-%m-%d}"
        reason = f"{lack}; " + (f"its last full night was {day}" if last else "it has never had a full night")
        change = Change("", runner or "the matrix", "", "", "absence", "missing", "", "", "", "", reason=reason)
        memo = Memo(series=tag("silence", runner), began=last, raised=last)
        return Suspect(change=change, memo=memo, runner=runner, sure=True, silence=True, obstacle="nothing ran")

    def _suspects(self, timeline: Timeline, findings: list[Finding]) -> Iterator[Suspect]:
        runner, device = timeline.runner or self._runner_of.get(timeline.device.id, ""), timeline.device.id
        for finding in findings:
            change = finding.change
            # What the machine explains is no suspect, but an issue that was opened before must not lose sight of it.
            if is_alarming(change) or change.verdict == "inconclusive":
                kind = "step" if change.kind == "drift" else change.kind
                nights = sorted(_seconds(timeline.nights[one].time) or one for one in (finding.night, finding.raised))
                series, span = tag(runner, device, change.case, change.metric, kind), tag(change.good, change.bad)
                memo = Memo(series=series, began=nights[0], raised=nights[1], span=span)
                obstacle = _obstacle(change, timeline.states[finding.case, -1] > State.SKIPPED)
                yield Suspect(change=change, memo=memo, runner=runner, device=device, obstacle=obstacle)


def _merged(usual: list[Suspect], certain: Iterator[Suspect]) -> list[Suspect]:
    by_series = defaultdict(list)
    for one in usual:
        by_series[one.memo.series].append(one)
    for one in certain:
        same = next((other for other in by_series[one.memo.series] if other.memo.overlaps(one.memo)), one)
        same.sure = is_alarming(one.change)
        usual += [one] * (same is one)
    return usual


def _obstacle(change: Change, still_runs: bool) -> str:
    if not change.rerun.startswith("bench-ci run "):
        return "these results come with no command that measures them again"
    if not (is_commit(change.good) and is_commit(change.bad)):
        return "it has no commit range"
    if change.good == change.bad:
        return "both ends are the same commit"
    return "" if still_runs and change.verdict != "missing" else "the case did not run in its newest night"


def _seconds(time: datetime | None) -> int:
    return int(time.timestamp()) if time else 0
