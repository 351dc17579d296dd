"""Compares and bisects one runner's candidates, and turns the rows into answers."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bench_ci.commands.bisect import BisectOptions, bisect
from bench_ci.commands.compare import CompareOptions, compare
from bench_ci.execute.repository import ask
from bench_ci.formats.reading import read_path
from bench_ci.github.alerts.choosing import FOLLOW_LATENCY, MOST_CASES, needs_bisecting, needs_comparing
from bench_ci.github.alerts.worklist import LONGEST_REASON, Answer, Candidate, Confirmation, Worklist
from bench_ci.github.inputs import Inputs
from bench_ci.measure.request import Request
from bench_ci.measure.versions import Versions
from bench_ci.model.verdict import Row
from bench_ci.report.terminal import print_report
from bench_ci.util.errors import InputError
from bench_ci.util.progress import say
from bench_ci.util.secrets import redact

_INSTALLING = re.compile(
    r"(?i)^\.github/|(^|/)(pyproject\.toml|setup\.(py|cfg)|environment\.ya?ml|[^/]*(\.lock|dockerfile[^/]*))$"
    r"|(requirements|constraints).*\.(txt|in)$"
)


class Confirming:
    def __init__(self, worklist: Worklist, inputs: Inputs, parse_request: Callable[[list[str]], Request]) -> None:
        self.candidates, self.inputs, self.parse_request = worklist.candidates, inputs, parse_request
        self.confirmations = [
            confirmation for confirmation in worklist.confirmations if confirmation.runner == inputs["runner"]
        ]
        self.answers: dict[int, Answer] = {}
        self.warnings: list[str] = []

    def run(self, bisecting: bool) -> Iterator[dict[int, Answer]]:
        """The answers so far, after each command. Bisections come last, so that a timeout costs only them."""
        for confirmation in self.confirmations:
            self._compare(confirmation)
            yield self.answers
        for confirmation in self.confirmations if bisecting else ():
            self._bisect(confirmation)
            yield self.answers

    def _folder(self, confirmation: Confirmation) -> Path:
        return Path(self.inputs.required("results"), f"{confirmation.good[:12]}-{confirmation.bad[:12]}")

    def _rows(self, confirmation: Confirmation, bisecting: bool, numbers: list[int]) -> dict[int, Row]:
        """Each candidate's row. A command that cannot run decides nothing, and says why."""
        if not numbers:
            return {}
        inputs, good, bad, out = self.inputs, confirmation.good, confirmation.bad, self._folder(confirmation)
        rows, lack = [], "the case was not measured"
        try:
            request, limits = (
                self.parse_request([*inputs.arguments.rest, "--", inputs.required("matrix")]),
                inputs.arguments.limits,
            )
            request.runner = inputs["runner"] or request.runner
            request.case_ids += dict.fromkeys(self.candidates[number].change.case for number in numbers)
            if bisecting:
                report = bisect(BisectOptions(request, limits, good, bad, out=out), say)
            elif (measured := compare(CompareOptions(request, Versions(good, bad), limits, out), say)).exit_code:
                raise SystemExit(measured.exit_code)
            else:
                report = measured.report
            print_report(report, sys.stdout)
            rows = report.rows
        except InputError as error:
            lack = str(error)
            self.warnings.append(f"{'bisect' if bisecting else 'compare'} of {good} and {bad} could not run: {error}")
        return {number: _row_of(self.candidates[number], rows, lack) for number in numbers}

    def _compare(self, confirmation: Confirmation) -> None:
        numbers = [number for number in confirmation.candidates if needs_comparing(self.candidates[number])]
        rows = self._rows(confirmation, False, numbers)
        unseen, detached = self._shared_by_both_sides(confirmation), self._cases_that_import_nothing(confirmation)
        for number, row in rows.items():
            own = "the case imports nothing from the checkout" * (row.case in detached)
            self.answers[number] = _answer(self.candidates[number], row, unseen or own)
        # When the largest changes of a range are not in its commits, what moved all of them moved the smaller ones too.
        passed = all(row.verdict in ("pass", "improved") for row in rows.values())
        if passed and "cleared" in {self.answers[number].outcome for number in rows}:
            alike = replace(next(iter(rows.values())), change=None)
            for number in filter(lambda number: needs_comparing(self.candidates[number]), confirmation.lesser):
                self.answers[number] = answer = _answer(self.candidates[number], alike, unseen)
                answer.reason = answer.reason or f"the {MOST_CASES} largest changes of its range were cleared"

    def _shared_by_both_sides(self, confirmation: Confirmation) -> str:
        """What may hold the cause though the commits compare as alike."""
        if self.inputs["artifact"]:
            return "the code may come from the artifact, which both sides share"
        for name in ask(Path(), "diff", "--name-only", "-z", confirmation.good, confirmation.bad).split("\0"):
            if _INSTALLING.search(name) or Path(name) == Path(self.inputs["matrix"]):
                return f"{name} changed, and both sides may share what it installs"
        return ""

    def _cases_that_import_nothing(self, confirmation: Confirmation) -> set[str]:
        everything = (
            results for file in self._folder(confirmation).glob("results-*.json") for results in read_path(file)
        )
        return {record.case.id for results in everything for record in results.cases if not record.imported}

    def _bisect(self, confirmation: Confirmation) -> None:
        so_far = {
            number: self.answers.get(number, self.candidates[number].state.answer) for number in confirmation.candidates
        }
        numbers = [number for number, answer in so_far.items() if needs_bisecting(self.candidates[number], answer)]
        rows = self._rows(confirmation, True, numbers)
        for number, row in rows.items():
            differs = row.verdict not in ("pass", "improved")
            why = _brief(row.reason or row.verdict) if differs else "the two ends did not differ"
            found = {"culprit": row.commit} if row.commit else {"bisection": why}
            self.answers[number] = so_far[number].model_copy(update=found)


def _row_of(candidate: Candidate, rows: list[Row], lack: str) -> Row:
    change = candidate.change
    own = [row for row in rows if row.case == change.case]
    metric = "latency" if change.metric in FOLLOW_LATENCY or change.verdict == "error" else change.metric
    fitting = [row for row in own if row.metric == metric] or [row for row in own if row.verdict == "error"]
    unmeasured = f"a comparison does not measure {metric}" if own else lack
    return fitting[0] if fitting else Row("", "", "", metric, "missing", reason=unmeasured)


def _answer(candidate: Candidate, row: Row, unseen: str) -> Answer:
    figures = [row.change, row.low, row.high]
    answer = Answer.model_validate({"interval": None if None in figures else [round(one or 0, 3) for one in figures]})
    if row.verdict == "regressed":
        answer.outcome = "confirmed"
    elif row.verdict not in ("pass", "improved"):
        answer.outcome, answer.reason = "inconclusive", _brief(row.reason)
    elif row.device != candidate.device:
        # A hosted runner's processor is a matter of luck, which another night may have.
        answer.outcome, answer.reason = "inconclusive", _brief(f"it passed, but on {row.device}")
    else:
        change = candidate.change
        if change.software:
            unseen = "the software changed too, and both sides ran tonight's"
        elif change.metric == "speedup" and (change.eager_ratio or 1) ** 2 < (change.ratio or 0):
            unseen = "it is mostly the reference that got faster, which a comparison does not time"
        answer.outcome, answer.reason = "blind" if unseen else "cleared", _brief(unseen)
    return answer


def _brief(reason: str) -> str:
    return redact(reason).partition("\n")[0].encode(errors="replace").decode()[:LONGEST_REASON]
