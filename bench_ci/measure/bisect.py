"""`bisect`: confirms that the ends differ, finds where each difference began, and confirms that too."""

import math
import statistics
from collections.abc import Callable

from bench_ci.gate import added
from bench_ci.gate.judge import Standards, judge
from bench_ci.measure.bisect_steps import Steps, Unusable
from bench_ci.model.command import Command
from bench_ci.model.metrics import METRICS, ONLY_COMPARED, of_kind
from bench_ci.model.results import CaseResult, Results
from bench_ci.model.verdict import WORST_FIRST, Report, Row
from bench_ci.stats.bisection import CERTAIN, MOST_FOR_A_ROUND, Posterior, needs_totals, timing_evidence
from bench_ci.stats.sequential import FEWEST_ROUNDS, ratios
from bench_ci.util.commits import short

ROUNDS_A_VISIT = 2
VISITS_FOR_EACH_HALVING = 5
CONFIRMATIONS = 3
_SYMPTOMS = ("wrong", "error", "regressed")


class Bisecting:
    def __init__(self, steps: Steps, rerun: Callable[[int, int, str], Command]) -> None:
        """`rerun` gives the command that compares two steps on one case."""
        self.steps, self.threshold, self.rerun = steps, steps.limits.threshold, rerun
        self.say, self.last = steps.context.say, len(steps.steps) - 1
        self.skipped: dict[int, str] = {}

    def run(self) -> Report:
        self.say(f"comparing the two ends, {self.last} steps apart")
        self.ends = self.steps.compare(0, self.last, set())
        report = judge([self.ends], Standards())
        for row in report.rows:
            row.rerun = self.rerun(0, self.last, row.case)
        symptoms = sorted(
            (row for row in report.rows if row.verdict in _SYMPTOMS and _fine_on_base(self.ends, row)),
            key=lambda row: (WORST_FIRST.index(row.verdict), -abs(row.change or 0)),
        )
        if not symptoms:
            shown = "is no worse than" if report.verdict == "pass" else "was not shown to be worse than"
            report.notes.append(f"The bad end {shown} the good one, so nothing is blamed.")
        while symptoms:
            symptoms = self._search(symptoms[0], symptoms[1:])
        report.notes += [f"Skipped {self.steps.steps[step]}: {why}" for step, why in sorted(self.skipped.items())]
        return report

    def _search(self, symptom: Row, others: list[Row]) -> list[Row]:
        """Fills in the symptom's row, and those of the others that the same step explains. Returns the rest."""
        self.say(f"searching for where {symptom.case} {symptom.metric} went bad")
        posterior = Posterior(self.last)
        visits = VISITS_FOR_EACH_HALVING * self.last.bit_length()
        for _ in range(CONFIRMATIONS):
            while visits and (step := posterior.next_step()) is not None:
                self._visit(symptom, step, posterior)
                visits -= step not in posterior.skipped
            before, after = posterior.likeliest()
            if after in posterior.cleared:
                break
            try:
                confirmed = self._confirm(before, after, [symptom, *others])
            except Unusable as error:
                self._skip(after if after < self.last else before, str(error), posterior)
                continue
            if confirmed:
                return [row for row in others if row not in confirmed]
            posterior.cleared.add(after)
        symptom.reason += "; no single step was confirmed as the cause, so it may have come about gradually"
        return others

    def _visit(self, symptom: Row, step: int, posterior: Posterior) -> None:
        noisy = symptom.verdict == "regressed" and (symptom.metric in of_kind("timed") or symptom.metric not in METRICS)
        try:
            results = self.steps.compare(0, step, {symptom.case}, rounds=ROUNDS_A_VISIT if noisy else 1)
            evidence = self._evidence(symptom, results)
        except Unusable as error:
            self._skip(step, str(error), posterior)
            return
        posterior.add(step, evidence)
        seen = "unclear" if abs(evidence) < MOST_FOR_A_ROUND else "bad" if evidence > 0 else "good"
        self.say(f"  {seen}: {self.steps.steps[step]}")

    def _skip(self, step: int, why: str, posterior: Posterior) -> None:
        if step in (0, self.last):
            raise Unusable(why)
        posterior.skipped.add(step)
        self.skipped[step] = why.partition("\n")[0]
        self.say(f"  skipped: {self.steps.steps[step]}: {self.skipped[step]}")

    def _evidence(self, symptom: Row, results: Results) -> float:
        """The log odds that the step has the symptom."""
        record, at_the_end = _record(results, symptom.case), _record(self.ends, symptom.case)
        if not record or not record.pairing or record.pairing.base.status != "ok":
            raise Unusable("the case could not be measured against the good end")
        assert at_the_end and at_the_end.pairing
        # A step that fails in another way may or may not have this failure behind it.
        if record.status != "ok" and _kind(record) != _kind(at_the_end):
            raise Unusable(record.reason)
        row = _row(judge([results], Standards()), symptom)
        if symptom.verdict != "regressed":
            if row and row.verdict == "incomparable":
                raise Unusable(row.reason)
            return CERTAIN if row and row.verdict == symptom.verdict else -CERTAIN
        if symptom.metric in of_kind("timed"):
            ends = [ratios(one) for one in at_the_end.pairing.timed(symptom.metric)]
            typical = [one.typical for one in ends]
            total = [one.total for one in ends if one.total is not None and not one.brief]
            threshold = at_the_end.threshold(symptom.metric, self.threshold)
            uneven = len(total) >= FEWEST_ROUNDS and needs_totals(typical, total, threshold)
            readings = [
                ratio
                for one in record.pairing.timed(symptom.metric)
                if (ratio := (ratios(one).total if uneven else ratios(one).typical)) is not None
            ]
            return timing_evidence(readings, total if uneven else typical)
        if symptom.metric not in METRICS:
            here, there = (added.compared(one).get(symptom.metric) for one in (record, at_the_end))
            if not (here and there) or here.by_ratio != there.by_ratio:
                raise Unusable(f"its {symptom.metric} cannot be held against the good end's")
            size = statistics.median(one.center for one in there.rounds)
            return timing_evidence(*([one.center / size for one in scale.rounds] for scale in (here, there)))
        if row is None and symptom.metric in ONLY_COMPARED:
            return -MOST_FOR_A_ROUND  # it has a row only where it differs
        if row is None or row.value is None or row.baseline is None:
            raise Unusable(f"it has no {symptom.metric}")
        assert symptom.value is not None and symptom.baseline is not None
        grown = row.value - row.baseline > (symptom.value - symptom.baseline) / 2
        return math.copysign(MOST_FOR_A_ROUND if row.unit == "s" else CERTAIN, grown - 0.5)

    def _confirm(self, before: int, after: int, symptoms: list[Row]) -> list[Row]:
        """Those that a full comparison of the two steps shows, each now naming its cause. None without the first."""
        steps, first = self.steps.steps, symptoms[0]
        self.say(f"  confirming {steps[after]} against {short(steps[before].name)}")
        # The cause of most of a slowdown is worth naming, even where that is less than the threshold.
        highest = abs(first.change) / 2 if first.change and first.verdict == "regressed" else math.inf
        results = self.ends
        if (before, after) != (0, self.last):
            results = self.steps.compare(before, after, {row.case for row in symptoms}, highest)
        report, confirmed = judge([results], Standards()), []
        for symptom in symptoms:
            row = _row(report, symptom)
            if row and row.verdict == symptom.verdict and _fine_on_base(results, row):
                self._blame(symptom, row, before, after)
                confirmed.append(symptom)
            elif symptom is first:
                break
        return confirmed

    def _blame(self, symptom: Row, alone: Row, before: int, after: int) -> None:
        steps = self.steps.steps
        size = f", which alone is {alone.change:+.1%}" if alone.change is not None else ""
        symptom.details, symptom.rerun = alone.details, self.rerun(before, after, symptom.case)
        if after == before + 1:
            symptom.commit = steps[after].name
            symptom.reason += f"; confirmed for {steps[after]} against the step before{size}"
        else:
            candidates = ", ".join(short(step.name) for step in steps[before + 1 : after + 1])
            symptom.reason += f"; it began at one of {candidates}, which skipped steps do not let us tell apart"


def _record(results: Results, case: str) -> CaseResult | None:
    return next((record for record in results.cases if record.case.id == case), None)


def _fine_on_base(results: Results, row: Row) -> bool:
    """What already fails on base did not begin after it."""
    record = _record(results, row.case)
    if not record or not record.pairing or record.pairing.base.status != "ok":
        return False
    own = record.pairing.base.accuracy
    return not (row.verdict == "wrong" and own and own.status == "wrong")


def _row(report: Report, like: Row) -> Row | None:
    return next((row for row in report.rows if (row.case, row.metric) == (like.case, like.metric)), None)


def _kind(record: CaseResult) -> str:
    """The exception's type, or the way in which the process died."""
    return record.reason.partition(":")[0]
