"""Compares and bisects the commit ranges of a history's changes, and turns the rows into answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench_ci.commands.bisect import BisectOptions, bisect
from bench_ci.commands.compare import CompareOptions, compare
from bench_ci.execute.repository import ask
from bench_ci.formats.reading import read_path
from bench_ci.measure.request import Limits, Request
from bench_ci.measure.versions import Versions
from bench_ci.model.alert import FOLLOW_LATENCY, Change
from bench_ci.model.answer import LONGEST_REASON, Answer
from bench_ci.model.metrics import of_kind
from bench_ci.model.verdict import WORST_FIRST, Report, Row
from bench_ci.util.errors import InputError
from bench_ci.util.progress import Say
from bench_ci.util.secrets import redact

_INSTALLING = re.compile(
    r"(?i)^\.github/|(^|/)(pyproject\.toml|setup\.(py|cfg)|environment\.ya?ml|[^/]*(\.lock|dockerfile[^/]*))$"
    r"|(requirements|constraints).*\.(txt|in)$"
)


def urgency(change: Change) -> tuple[bool, bool, int, bool, float]:
    worst = WORST_FIRST.index(change.verdict)
    return not change.stands, change.status != "open", worst, change.metric in FOLLOW_LATENCY, -change.size


def needs_comparing(change: Change) -> bool:
    """A crash or a wrong output is never noise."""
    return change.stands and change.verdict == "regressed" and change.answer.outcome in ("", "inconclusive")


def needs_bisecting(change: Change) -> bool:
    real = change.answer.outcome == "confirmed" or change.kind == "failure"
    return change.stands and real and not (change.answer.culprit or change.answer.bisection)


@dataclass
class Confirming:
    """Each call takes changes that have one range, and gives an answer for each."""

    request: Callable[[], Request]
    limits: Limits
    out: Path
    time: int
    """Of the history's newest point."""
    say: Say
    show: Callable[[Report], None]
    shared: str = ""
    """Why both sides may run code that is not their commits'."""
    refusals: list[str] = field(default_factory=list)
    """Of the commands that could not run."""
    unmeasured: list[Row] = field(default_factory=list)
    """The cases that a comparison failed on, or in which it did not rule out a large slowdown."""

    def compare(self, changes: list[Change]) -> list[Answer]:
        rows = self._rows(changes, bisecting=False)
        unseen, detached = self._shared_by_both_sides(changes[0]), self._cases_that_import_nothing(changes[0])
        answers = []
        for change, row in zip(changes, rows, strict=True):
            fields = _answer(
                change, row, unseen or "the case imports nothing from the checkout" * (row.case in detached)
            )
            ends = [row.change, row.low, row.high]
            interval = None if None in ends else [round(one or 0, 3) for one in ends]
            answer = Answer.model_validate({"outcome": fields[0], "reason": _brief(fields[1]), "interval": interval})
            answers.append(change.answer.followed_by(answer.model_copy(update={"time": self.time})))
        return answers

    def bisect(self, changes: list[Change]) -> list[Answer]:
        answers = []
        for change, row in zip(changes, self._rows(changes, bisecting=True), strict=True):
            differs = row.verdict not in ("pass", "improved")
            why = _brief(row.reason or row.verdict) if differs else "the two ends did not differ"
            answers.append(
                change.answer.model_copy(update={"culprit": row.commit} if row.commit else {"bisection": why})
            )
        return answers

    def _folder(self, change: Change) -> Path:
        return self.out / f"{change.good[:12]}-{change.bad[:12]}"

    def _rows(self, changes: list[Change], bisecting: bool) -> list[Row]:
        """A command that cannot run decides nothing, and says why."""
        good, bad, out = changes[0].good, changes[0].bad, self._folder(changes[0])
        rows, lack = [], "the case was not measured"
        try:
            request = replace(self.request(), case_ids=list(dict.fromkeys(change.case for change in changes)))
            if bisecting:
                report = bisect(BisectOptions(request, self._bisect_limits(changes), good, bad, out=out), self.say)
            elif (done := compare(CompareOptions(request, Versions(good, bad), self.limits, out), self.say)).exit_code:
                raise SystemExit(done.exit_code)
            else:
                report = done.report
            self.show(report)
            rows = report.rows
            self.unmeasured += [row for row in rows if row.verdict in ("missing", "error") and not bisecting]
        except InputError as error:
            lack = str(error)
            self.refusals.append(f"{'bisect' if bisecting else 'compare'} of {good} and {bad} could not run: {error}")
        return [_row_of(change, rows, lack) for change in changes]

    def _bisect_limits(self, changes: list[Change]) -> Limits:
        """A search compares its ends again, and could not decide a confirmed slowdown that lies near the threshold."""
        halves = [abs(one.paired[0]) / 2 for one in changes if one.paired and one.metric in of_kind("timed")]
        return replace(self.limits, threshold=min([self.limits.threshold, *halves]))

    def _shared_by_both_sides(self, change: Change) -> str:
        """What may hold the cause though the commits compare as alike."""
        try:
            matrices = [Path(name) for name in self.request().what if name.endswith((".yaml", ".yml"))]
        except InputError:
            matrices = []
        for name in ask(Path(), "diff", "--name-only", "-z", change.good, change.bad).split("\0"):
            if _INSTALLING.search(name) or Path(name) in matrices:
                return self.shared or f"{name} changed, and both sides may share what it installs"
        return self.shared

    def _cases_that_import_nothing(self, change: Change) -> set[str]:
        everything = (results for file in self._folder(change).glob("results-*.json") for results in read_path(file))
        return {record.case.id for results in everything for record in results.cases if not record.imported}


def _row_of(change: Change, rows: list[Row], lack: str) -> Row:
    own = [row for row in rows if row.case == change.case]
    metric = "latency" if change.metric in FOLLOW_LATENCY or change.verdict == "error" else change.metric
    fitting = [row for row in own if row.metric == metric] or [row for row in own if row.verdict == "error"]
    unmeasured = f"a comparison does not measure {metric}" if own else lack
    return fitting[0] if fitting else Row("", "", "", metric, "missing", reason=unmeasured)


def _answer(change: Change, row: Row, unseen: str) -> tuple[str, str]:
    """The outcome, and its reason."""
    if row.verdict == "regressed":
        return "confirmed", ""
    if row.verdict not in ("pass", "improved"):
        return "inconclusive", row.reason
    if change.device != row.device and not change.device.startswith(f"{row.device} ("):
        # A hosted runner's processor is a matter of luck, which another night may have.
        return "inconclusive", f"it passed, but on {row.device}"
    if change.software:
        unseen = "the software changed too, and both sides ran tonight's"
    elif change.metric == "speedup" and (change.eager_ratio or 1) ** 2 < (change.ratio or 0):
        unseen = "it is mostly the reference that got faster, which a comparison does not time"
    elif change.status == "open" and row.metric == change.metric and change.is_nearer_new(row.baseline):
        unseen = unseen or "the good one now measures as badly, so a library that is not recorded may have changed"
    return "blind" if unseen else "cleared", unseen


def _brief(reason: str) -> str:
    return redact(reason).partition("\n")[0].encode(errors="replace").decode()[:LONGEST_REASON]
