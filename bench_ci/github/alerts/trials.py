"""Which suspects are compared tonight."""

from collections import defaultdict

from bench_ci.github.alerts.issues import Tracker
from bench_ci.github.alerts.worklist import Answer, Suspect, Trial
from bench_ci.records.alert import is_alarming
from bench_ci.records.verdict import WORST_FIRST

TRIES = 3
MOST_RANGES = 10
"""For each runner in one night."""
MOST_CASES = 20
FOLLOW_LATENCY = ("token_per_sec", "memory_bandwidth", "flops_utilization", "speedup")


def urgency(suspect: Suspect) -> tuple[bool, int, bool, float]:
    change = suspect.change
    return not suspect.stands, WORST_FIRST.index(change.verdict), change.metric in FOLLOW_LATENCY, -change.size


def needs_comparing(suspect: Suspect) -> bool:
    """A crash or a wrong output is never noise."""
    return suspect.change.verdict == "regressed" and suspect.memo.answer.outcome in ("", "inconclusive")


def needs_bisecting(suspect: Suspect, answer: Answer) -> bool:
    real = answer.outcome == "confirmed" or suspect.change.kind == "failure"
    return real and not (answer.culprit or answer.bisection)


def choose_trials(suspects: list[Suspect], tracker: Tracker, bisecting: bool) -> list[Trial]:
    tracker.recall(suspects)
    unwanted = {id(one) for issue in tracker.issues if issue.dismissed for one in issue.members}
    ranges: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, one in sorted(enumerate(suspects), key=lambda pair: urgency(pair[1])):
        possible = one.stands and is_alarming(one.change) and not one.obstacle and one.memo.tries < TRIES
        wanted = needs_comparing(one) or (bisecting and needs_bisecting(one, one.memo.answer))
        if possible and wanted and id(one) not in unwanted:
            ranges[one.runner, one.change.good, one.change.bad].append(number)
    trials: list[Trial] = []
    for (runner, good, bad), numbers in ranges.items():
        if sum(trial.runner == runner for trial in trials) < MOST_RANGES:
            cases = list(dict.fromkeys(suspects[number].change.case for number in numbers))[:MOST_CASES]
            trials.append(Trial(runner=runner, good=good, bad=bad, suspects=[]))
            for number in numbers:
                (trials[-1].suspects if suspects[number].change.case in cases else trials[-1].lesser).append(number)
    return trials
