"""The label with which a maintainer accepts a deliberate change. It covers what was reported before it."""

from dataclasses import dataclass, replace
from datetime import datetime
from urllib.parse import quote

from bench_ci.gate.policy.cases import GONE, OTHER_SETTINGS
from bench_ci.github.api import Api, ApiError
from bench_ci.model.alert import FOLLOW_LATENCY, Change
from bench_ci.model.gate_result import GateResult
from bench_ci.model.results import PolicyChange
from bench_ci.model.verdict import ACCEPTABLE, Row
from bench_ci.plan.labels import ACCEPT
from bench_ci.util.digest import digest

MOST_SEEN = 800
# Another measurement of the same code may fall a little outside the first one's interval.
_SLACK = 1.05

SeenFinding = tuple[str, float, int]
"""A finding's hash, the largest size that still counts as the same, and when it was first reported."""


@dataclass
class Approval:
    by: str
    at: float


@dataclass(frozen=True)
class _Finding:
    key: str
    least: float = 0.0
    most: float = 0.0


def find_approval(api: Api, number: int) -> tuple[Approval | None, list[str]]:
    """Who put the label on and when, and notes. It is asked of GitHub, since a re-run gets the old event."""
    events = [
        event
        for event in api.items(f"issues/{number}/events")
        if event["event"] in ("labeled", "unlabeled") and event["label"]["name"].casefold() == ACCEPT
    ]
    if not events or events[-1]["event"] == "unlabeled":
        return None, []
    login = (events[-1]["actor"] or {}).get("login", "ghost")
    if not may_write(api, login):
        return None, [f"The label {ACCEPT} counts for nothing, since {login} has no write access."]
    given = datetime.fromisoformat(events[-1]["created_at"].replace("Z", "+00:00"))
    return Approval(login, given.timestamp()), []


def may_write(api: Api, login: str) -> bool:
    try:
        return api.get(f"collaborators/{quote(login)}/permission")["permission"] in ("admin", "write")
    except ApiError as error:
        if error.status != 404:
            raise
        return False


def accept(result: GateResult, seen: list[SeenFinding], approval: Approval | None) -> GateResult:
    """Moves what the label covers out of the verdict. Errors, wrong outputs and lost shards never are covered."""
    if approval is None:
        return result
    covering = approved(seen, approval)

    def covered(finding: _Finding) -> bool:
        return finding.least <= covering.get(finding.key, -1)

    rows, accepted = [], []
    for row in result.report.rows:
        if row.verdict in ACCEPTABLE and covered(_of_row(row)):
            accepted.append(row)
            row = replace(row, verdict="pass")
        rows.append(row)
    accepting = result.model_copy()
    accepting.report, accepting.accepted_rows = replace(result.report, rows=rows), accepted
    accepting.loosened = [one for one in result.loosened if not covered(_of_policy_change(one))]
    accepting.accepted_policy_changes = [one for one in result.loosened if one not in accepting.loosened]
    accepting.accepted_by = approval.by
    return accepting


def seen_findings(
    result: GateResult, seen: list[SeenFinding], approval: Approval | None, now: float
) -> list[SeenFinding]:
    """What the next comment remembers: all that is accepted, and whatever it shows. `result` has been to `accept`.

    A finding that has dropped out of the comment is forgotten, as a maintainer who labels now cannot see it.
    """
    kept = [one for one in seen if approval and one[2] <= approval.at]
    earlier = {one[0]: one for one in seen}
    acceptable = [row for row in result.report.rows if row.verdict in ACCEPTABLE]
    for finding in [*map(_of_policy_change, result.loosened), *map(_of_row, acceptable)]:
        known = earlier.get(finding.key)
        kept.append(known if known and finding.least <= known[1] else (finding.key, finding.most, int(now)))
    return list(dict.fromkeys(kept))[-MOST_SEEN:]


def approved(seen: list[SeenFinding], approval: Approval) -> dict[str, float]:
    """The largest size that the label covers, by a finding's hash."""
    return {key: most for key, most, time in sorted(seen) if time <= approval.at}


def accepted_limit(limits: dict[str, float], change: Change, device: str) -> float | None:
    """How much of a change in the history was accepted as a finding of its pull request. None if nothing was."""
    kind_and_arch = device.split("/")[:2]
    if change.kind != "absence":
        metric = "latency" if change.metric in FOLLOW_LATENCY else change.metric
        return limits.get(_key("regressed", *kind_and_arch, change.case, metric))
    keys = [_key("loosened", name, how) for name in (change.benchmark, change.case) for how in (GONE, OTHER_SETTINGS)]
    keys.append(_key("incomparable", *kind_and_arch, change.benchmark, "latency"))
    return next((limits[key] for key in keys if key in limits), None)


def _key(*parts: str) -> str:
    return digest(*parts, length=16)


def _of_policy_change(policy_change: PolicyChange) -> _Finding:
    return _Finding(_key("loosened", policy_change.subject, policy_change.change))


def _of_row(row: Row) -> _Finding:
    """The next run may be given another processor model, so that is no part of the key."""
    key = _key(row.verdict, *row.device.split("/")[:2], row.case, row.metric)
    if row.verdict == "incomparable":
        return _Finding(key)
    if row.value is not None and row.baseline is not None and row.value < row.baseline:
        # Higher is better, so a further fall must not pass for a smaller change.
        change, low, high = (one and -one for one in (row.change, row.high, row.low))
        row = replace(row, value=row.baseline - row.value, change=change, low=low, high=high)
    if row.unit == "count" or row.change is None:
        return _Finding(key, abs(row.value or 0), abs(row.value or 0))
    ends = [abs(1 + change) for change in (row.low, row.change, row.high) if change is not None]
    ratio = abs(1 + row.change)
    # A wide interval must not become a licence, so the excess over base may at most double.
    return _Finding(key, min(ends), round(min(max(ends), max(2 * ratio - 1, ratio)) * _SLACK, 3))
