"""Which candidates are compared tonight."""

from collections import defaultdict

from bench_ci.commands.confirming import needs_bisecting, needs_comparing, urgency
from bench_ci.github.alerts.issues import Tracker
from bench_ci.github.alerts.worklist import Candidate, Confirmation

TRIES = 3
MOST_RANGES = 10
"""For each runner in one night."""
MOST_CASES = 20
"""Of each range in one night. The others have their turn on the next."""


def choose_confirmations(candidates: list[Candidate], tracker: Tracker, bisecting: bool) -> list[Confirmation]:
    tracker.recall(candidates)
    unwanted = {id(one) for issue in tracker.issues if issue.dismissed for one in issue.members}
    ranges: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, one in sorted(enumerate(candidates), key=lambda pair: (pair[1].state.tries, urgency(pair[1].change))):
        wanted = needs_comparing(one.change) or (bisecting and needs_bisecting(one.change))
        if wanted and not one.obstacle and one.state.tries < TRIES and id(one) not in unwanted:
            ranges[one.runner, one.change.good, one.change.bad].append(number)
    confirmations: list[Confirmation] = []
    for (runner, good, bad), numbers in ranges.items():
        if sum(confirmation.runner == runner for confirmation in confirmations) < MOST_RANGES:
            cases = list(dict.fromkeys(candidates[number].change.case for number in numbers))[:MOST_CASES]
            chosen = [number for number in numbers if candidates[number].change.case in cases]
            confirmations.append(Confirmation(runner=runner, good=good, bad=bad, candidates=chosen))
    return confirmations
