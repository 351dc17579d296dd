"""What a finding is called, and what to do about it, for the terminal, the dashboard and the issues alike."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bench_ci.history.failures import SILENT_DEVICE
from bench_ci.history.standing import label
from bench_ci.model.alert import Alert, Change
from bench_ci.model.command import Command
from bench_ci.util.commits import is_commit, short
from bench_ci.util.grouping import grouped

_MOST_NAMED = 3
_HAPPENED = {"missing": "stopped reporting", "error": "failed", "wrong": "gave wrong output"}
_HAPPENED |= {"suspected": "may have regressed", "cleared": "seemed to regress"}


class Action(NamedTuple):
    label: str
    command: str = ""
    """In capitals, what the user must fill in."""


def actions(change: Change) -> list[Action]:
    found = [Action("rerun", str(change.rerun))] if change.rerun else []
    good, bad = short(change.good), short(change.bad)
    if change.status == "suspected" and change.ranged_rerun:
        comparison = change.ranged_rerun.as_other("compare").plus(base=good, head=bad)
        found.append(Action("compare the two commits", str(comparison)))
    if change.bisect:
        return [*found, Action("find the commit", str(change.bisect))]
    if not good:
        return found or [Action("it has never worked, so there is no range to search")]
    if change.good == change.bad:
        return found + _on_one_commit(change)
    ranged = is_commit(change.good) and is_commit(change.bad)
    if ranged:
        found.append(Action("list the commits", shlex.join(["git", "log", "--oneline", f"{good}..{bad}"])))
    # Neither a result that is absent nor a file that cannot be imported has a case to measure.
    if change.verdict == "missing" or (change.rerun and change.rerun.name == "list"):
        return found
    ends = (good, bad) if ranged else ("GOOD", "BAD")
    what = change.rerun if change.rerun and change.rerun.name == "run" else Command("run", ("FILE",))
    needs = [] if what is change.rerun else ["a FILE that has this case as a benchmark or a pytest-benchmark test"]
    needs += [] if ranged else [f"the git commits of {good} and {bad}"]
    return [*found, Action(f"bisecting needs {', and '.join(needs)}", str(what.as_bisection(*ends)))]


def _on_one_commit(change: Change) -> list[Action]:
    if change.verdict == "missing":
        return []
    if not (change.software and change.rerun and change.rerun.name == "run"):
        return [Action("both runs measured one commit, so the cause is outside the repository")]
    command = change.rerun.as_bisection("", "").plus(pythons="OLD,NEW")
    return [Action("both runs measured one commit; give interpreters with the old and the new software", str(command))]


def subject(changes: Iterable[Change]) -> str:
    """The models by name. Those of one benchmark, such as timm's, are told apart by their cases' ids."""
    changes = list(changes)
    if all(one.reason.startswith(SILENT_DEVICE) for one in changes):
        return _listed(one.device for one in changes)
    one_benchmark = len({one.benchmark for one in changes}) == 1
    return _listed(one.case if one_benchmark or "model=" in one.case else one.benchmark for one in changes)


def heading(changes: Sequence[Change]) -> str:
    """Such as `conv failed; bert and gpt2 regressed`. What has closed is named only if nothing is open."""
    shown = [one for one in changes if one.status == "open"] or [one for one in changes if one.stands] or changes
    groups = grouped(sorted(shown, key=lambda one: one.verdict != "missing"), label)
    return "; ".join(f"{subject(some)} {_HAPPENED.get(verdict, verdict)}" for verdict, some in groups.items())


def by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    """What stopped reporting comes first, since nothing watches it. The others keep their order."""
    return sorted(alerts, key=lambda alert: not any(map(is_unwatched, alert.changes)))


def is_unwatched(change: Change) -> bool:
    return change.verdict == "missing" and change.status == "open"


def _listed(names: Iterable[str]) -> str:
    *others, last = distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED + 1:
        others, last = distinct[:_MOST_NAMED], f"{len(distinct) - _MOST_NAMED:,} more"
    return f"{', '.join(others)} and {last}" if others else last
