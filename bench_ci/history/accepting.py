"""Closes the changes that a project has accepted."""

from collections.abc import Sequence

from bench_ci.history.accepted import Acceptance, excess, is_acceptable
from bench_ci.history.finding import Finding
from bench_ci.history.standing import is_of_whole_case
from bench_ci.model.timeline import Timeline


def accept(timeline: Timeline, findings: list[Finding], entries: Sequence[Acceptance]) -> set[int]:
    """Gives the places of the entries that name one of these changes, even one that is over or too large."""
    used: set[tuple[int, str, str]] = set()
    for finding in findings if entries else ():
        change = finding.change
        commits = _commits(timeline, finding) if is_acceptable(change) else []
        for place, entry in enumerate(entries):
            named = entry.benchmarks is None or change.benchmark in entry.benchmarks
            # A quiet repository has one commit for weeks, and a series' second slowdown in them is news.
            if not named or (place, change.case, change.metric) in used or not any(map(entry.names, commits)):
                continue
            used.add((place, change.case, change.metric))
            if not change.stands:
                continue
            if entry.up_to is None and change.kind == "drift":
                remark = f"a drift may go on, so {entry.where} needs `up_to`"
            elif entry.up_to is not None and change.kind != "absence" and excess(change) > entry.up_to:
                remark = f"more than the {entry.up_to:.0%} that {entry.where} accepts"
            else:
                change.status, remark = "accepted", f"accepted: {entry.reason}"
            change.reason = "; ".join(filter(None, (change.reason, remark)))
    _end_with_their_case(timeline, findings)
    return {place for place, _, _ in used}


def _end_with_their_case(timeline: Timeline, findings: list[Finding]) -> None:
    """What is gone on purpose can never recover."""
    gone = {
        (one.case, None if is_of_whole_case(timeline, one) else one.change.metric)
        for one in findings
        if one.change.kind == "absence" and one.change.status == "accepted"
    }
    for one in findings:
        if one.change.stands and not gone.isdisjoint({(one.case, None), (one.case, one.change.metric)}):
            one.change.status = "ended"


def _commits(timeline: Timeline, finding: Finding) -> list[str]:
    """Every measured commit at which it may have begun, since two rules can differ in the one that they blame."""
    change, names = finding.change, [timeline.commit(point) for point in range(len(timeline.points))]
    before, after = names[: finding.point][::-1], names[finding.point :]
    earlier = before[: before.index(change.good)] if change.good in before else []
    return [*earlier, *after[: after.index(change.bad) + 1 if change.bad in after else 1]]
