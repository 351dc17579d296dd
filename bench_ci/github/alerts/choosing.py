"""Which candidates are compared tonight."""

from collections import defaultdict

from bench_ci.github.alerts.issues import Tracker
from bench_ci.github.alerts.worklist import Answer, Candidate, Confirmation
from bench_ci.model.alert import is_alarming
from bench_ci.model.metrics import of_kind
from bench_ci.model.verdict import WORST_FIRST

TRIES = 3
MOST_RANGES = 10
"""For each runner in one night."""
MOST_CASES = 20
FOLLOW_LATENCY = of_kind("derived")


def urgency(candidate: Candidate) -> tuple[bool, int, bool, float]:
    change = candidate.change
    return not candidate.stands, WORST_FIRST.index(change.verdict), change.metric in FOLLOW_LATENCY, -change.size


def needs_comparing(candidate: Candidate) -> bool:
    """A crash or a wrong output is never noise."""
    return candidate.change.verdict == "regressed" and candidate.state.answer.outcome in ("", "inconclusive")


def needs_bisecting(candidate: Candidate, answer: Answer) -> bool:
    real = answer.outcome == "confirmed" or candidate.change.kind == "failure"
    return real and not (answer.culprit or answer.bisection)


def choose_confirmations(candidates: list[Candidate], tracker: Tracker, bisecting: bool) -> list[Confirmation]:
    tracker.recall(candidates)
    unwanted = {id(one) for issue in tracker.issues if issue.dismissed for one in issue.members}
    ranges: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, one in sorted(enumerate(candidates), key=lambda pair: urgency(pair[1])):
        possible = one.stands and is_alarming(one.change) and not one.obstacle and one.state.tries < TRIES
        wanted = needs_comparing(one) or (bisecting and needs_bisecting(one, one.state.answer))
        if possible and wanted and id(one) not in unwanted:
            ranges[one.runner, one.change.good, one.change.bad].append(number)
    confirmations: list[Confirmation] = []
    for (runner, good, bad), numbers in ranges.items():
        if sum(confirmation.runner == runner for confirmation in confirmations) < MOST_RANGES:
            cases = list(dict.fromkeys(candidates[number].change.case for number in numbers))[:MOST_CASES]
            confirmations.append(Confirmation(runner=runner, good=good, bad=bad, candidates=[]))
            for number in numbers:
                (
                    confirmations[-1].candidates
                    if candidates[number].change.case in cases
                    else confirmations[-1].lesser
                ).append(number)
    return confirmations
