"""The Markdown of the issues and of the step summary."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bench_ci.github.alerts.choosing import MOST_CASES, TRIES
from bench_ci.github.alerts.issues import Issue
from bench_ci.github.alerts.worklist import Candidate
from bench_ci.history.accepted import ACCEPTED_FILE, entries_for
from bench_ci.history.actions import Action, actions, heading
from bench_ci.model.alert import FOLLOW_LATENCY, Change
from bench_ci.model.units import show
from bench_ci.report.markdown_text import block, code, text
from bench_ci.util.commits import is_commit, short
from bench_ci.util.grouping import grouped
from bench_ci.util.secrets import redact

STATE_ISSUE_TITLE = "bench-ci: candidates that opened no issue"
MOST_ROWS = 50
_MOST_LINES = 5
_LONGEST_COMMAND = 2000
_RESTS_ON = {
    "count": "a step in the case's time on the night when its work grew",
    "together": "the steps of many cases at one commit",
}
_HISTORY = "the history, with the whole project held to one false finding a month"
_HAPPENED = {"error": "fails", "wrong": "gives wrong output", "missing": "has no results"}


@dataclass
class Links:
    repository: str
    run: str

    def commit(self, name: str) -> str:
        return f"[`{short(name)}`]({self.repository}/commit/{name})" if is_commit(name) else code(name)

    def commits(self, good: str, bad: str) -> str:
        if good == bad:
            return f"{self.commit(bad)} on both ends, so the code did not change"
        ends = f"last good {self.commit(good)}, " * bool(good) + f"first bad {self.commit(bad)}"
        ranged = is_commit(good) and is_commit(bad)
        return ends + f": [the commits between them]({self.repository}/compare/{good}...{bad})" * ranged


def title(members: list[Candidate]) -> str:
    """`members` have the worst first."""
    worst, change = members[0], members[0].change
    if worst.silence:
        return "The nightly benchmarks have no results"
    standing = [one.change for one in members if one.change.stands] or [change]
    size = "got worse" if change.moved is None else f"{change.moved:+.1%}"
    what = _HAPPENED.get(change.verdict) or f"{change.metric[:40]} {size}"
    words = f"{change.case[:120]} {what}" if len({one.case for one in standing}) == 1 else heading(standing)[:190]
    words += f" at {short(worst.state.answer.culprit or change.commit)[:40]}"
    # A title is not Markdown, but GitHub still finds mentions and references in it.
    return re.sub(r"[@#]", "\\g<0>\u2060", "".join(one if one.isprintable() else " " for one in redact(words))).strip()


def alert(members: list[Candidate], unseen: int, links: Links, room: int) -> str:
    def write(rows: int) -> list[str]:
        shown = members[:rows]
        lost = f"The history no longer shows {unseen:,} more of its changes, so close this issue by hand."
        return [
            _headline(members, links),
            lost * bool(unseen),
            _table(shown, len(members)),
            _list("Culprit", (_culprit(one, links) for one in shown)),
            _list("Commit range", (links.commits(one.change.good, one.change.bad) for one in shown)),
            _list("Work that changed", (_work(one.change) for one in shown)),
            _software([one.change for one in shown]),
            _list("Notes", (_remark(one) for one in shown)),
            _commands(shown),
            _accepting(members) * bool(shown),
            _footer(links),
        ]

    return _fitted(write, room)


def silence(members: list[Candidate], links: Links) -> str:
    lines = [f"- {code(one.change.case[:40])} {one.change.reason}" for one in members]
    opening = "**Nothing watches these runners' benchmarks** until their results reach the store again:"
    advice = f"The jobs `plan`, `shard` and `upload-stats` of [the run]({links.run}) tell why."
    parts = [opening, "\n".join(lines), advice] if members else ["**Recovered:** every runner has results again."]
    return "\n\n".join([*parts, _footer(links)])


def state_issue(waiting: list[Candidate], links: Links, room: int) -> str:
    purpose = (
        "bench-ci remembers here which candidates a paired comparison has cleared or left undecided, so that it does "
        "not compare them every night. This issue stays closed, and needs nothing from you."
    )
    checked = f"<sub>Last checked by [this run]({links.run}).</sub>"
    return _fitted(lambda rows: [purpose, *_waiting(waiting, rows), checked], room)


def summary(done: list[tuple[str, Issue]], waiting: list[Candidate], notes: list[str], links: Links, room: int) -> str:
    def write(rows: int) -> list[str]:
        lines = [f"- {act} [{text(one.title)}]({links.repository}/issues/{one.number})" for act, one in done[:rows]]
        others = ["### Candidates without an issue", *_waiting(waiting, rows)] if waiting else []
        return ["## bench-ci alerts", "\n".join(lines) or "No issue was written.", *others, *map(text, notes[:rows])]

    return _fitted(write, room)


def _fitted(write: Callable[[int], list[str]], room: int) -> str:
    for rows in (MOST_ROWS, 20, 5, 1, 0):
        data = (redact("\n\n".join(filter(None, write(rows)))) + "\n").encode(errors="replace")
        if len(data) <= room:
            break
    return data.decode()


def _headline(members: list[Candidate], links: Links) -> str:
    standing = [one for one in members if one.change.stands]
    if any(one.state.answer.outcome == "confirmed" for one in standing):
        return "**Confirmed** by a paired comparison of the two ends of the commit range."
    if any(one.change.kind in ("failure", "absence") for one in standing):
        return "**Cases have stopped giving correct results** in the nightly run."
    if standing:
        rests_on = _RESTS_ON.get(standing[0].change.evidence, _HISTORY)
        return "**Not confirmed** by a paired comparison." + f" It rests on {rests_on}." * standing[0].is_real
    if labelled := next(
        (one for one in members if one.change.status == "accepted" and one.state.answer.accepted), None
    ):
        return f"**Accepted:** it was {text(labelled.state.answer.accepted)}."
    if any(one.change.status == "accepted" for one in members):
        return f"**Accepted** in {code(str(ACCEPTED_FILE))}."
    if recovered := [one.change for one in members if one.change.status == "recovered"]:
        latest = recovered[-1].recovered_at
        return f"**Recovered** at {links.commit(latest)}." if latest else "**Recovered.**"
    if any(one.state.answer.outcome == "cleared" for one in members):
        return "**Not reproduced:** a paired comparison found the two ends of the commit range alike."
    return "**Ended without recovering:** the cases were redefined, removed or listed as known failures."


def _table(shown: list[Candidate], count: int) -> str:
    heads = ("Case", "Device", "Metric", "Old", "New", "Ratio", "Eager ratio", "Paired comparison", "State")
    lines = [heads, ("---",) * 3 + ("--:",) * 4 + ("---",) * 2, *map(_cells, shown)]
    more = f"\n\n… and {count - len(shown):,} more; `bench-ci history STORE --json` lists all." * (count > len(shown))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + more


def _cells(candidate: Candidate) -> tuple[str, ...]:
    change, answer = candidate.change, candidate.state.answer
    values = ("" if one is None else text(show(one, change.unit), 40) for one in (change.old, change.new))
    ratios = ("" if one is None else f"{one:.3f}" for one in (change.ratio, change.eager_ratio))
    said = {"": "not measured" * (change.verdict == "regressed"), "cleared": "not reproduced", "blind": "commits alike"}
    paired = said.get(answer.outcome)
    figures = " {:+.1%} ({:+.1%} to {:+.1%})".format(*answer.interval) if answer.interval else ""
    if figures and change.metric in FOLLOW_LATENCY:
        figures = f": latency{figures}"
    state = change.verdict if change.status == "open" else change.status
    names = code(change.case, in_table=True), text(change.device, 100), text(change.metric, 60)
    return *names, *values, *ratios, (answer.outcome if paired is None else paired) + figures, state


def _list(name: str, lines: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, lines)))
    kept = distinct[:_MOST_LINES] + [f"… and {len(distinct) - _MOST_LINES} more"] * (len(distinct) > _MOST_LINES)
    return (f"### {name}\n\n" * bool(name) + "\n".join(f"- {line}" for line in kept)) if kept else ""


def _culprit(candidate: Candidate, links: Links) -> str:
    answer = candidate.state.answer
    if answer.culprit:
        return f"{links.commit(answer.culprit)}, for {code(candidate.change.case)}"
    return answer.bisection and f"None was found for {code(candidate.change.case)}: {text(answer.bisection)}"


def _work(change: Change) -> str:
    return f"{code(change.case)}: {text('; '.join(change.work_changes))}" if change.work_changes else ""


def _software(changes: list[Change]) -> str:
    moves = dict.fromkeys((name, *versions) for change in changes for name, versions in change.software.items())
    lines = [f"- {text(name, 60)}: {code(old or 'none')} → {code(new or 'none')}" for name, old, new in moves]
    return "### Software that changed\n\n" + ("\n".join(lines[: 4 * len(changes) + 12]) or "No recorded version did.")


def _remark(candidate: Candidate) -> str:
    change = candidate.change
    if change.reason:
        return f"{code(change.case)}: {text(change.reason)}"
    if change.stands and change.answer.accepted:
        return f"{code(change.case)}: this is more than was {text(change.answer.accepted)}."
    return _why_unconfirmed(candidate) if change.stands and change.verdict == "regressed" else ""


def _why_unconfirmed(candidate: Candidate) -> str:
    answer, tries = candidate.state.answer, candidate.state.tries
    if answer.outcome == "inconclusive":
        return f"Comparison {tries} of {TRIES} was inconclusive" + (f": {text(answer.reason)}." * bool(answer.reason))
    if answer.outcome == "blind":
        return f"The commits are alike, but {text(answer.reason)}."
    if answer.outcome:
        return ""
    later = (
        f"its comparison has not finished, or it is not among tonight's {MOST_CASES} cases; the next run tries again"
    )
    return f"Not measured: {candidate.obstacle or later}."


def _commands(shown: list[Candidate]) -> str:
    """For each case, by its worst change."""
    parts = []
    for first, *_ in grouped(shown, lambda one: (one.change.case, one.device)).values():
        steps = [one for one in _actions(first) if len(one.command) <= _LONGEST_COMMAND]
        lines = (text(one.label) + (f":\n\n{block([one.command], 'sh')}" if one.command else ".") for one in steps)
        parts += [f"#### {code(first.change.case)} on {text(first.change.device, 100)}", *lines] if steps else []
    software = any(one.change.software and one.state.answer.outcome != "confirmed" for one in shown)
    hint = "To compare the software, give `bench-ci compare` the old one as `--base-python` or `--base-image`."
    return "\n\n".join(["### Reproduce", *parts, *[hint] * software]) if parts else ""


def _actions(candidate: Candidate) -> list[Action]:
    change, culprit = candidate.change, candidate.state.answer.culprit
    base, head = (f"{culprit[:12]}~1", culprit[:12]) if culprit else (change.good[:12], change.bad[:12])
    found = actions(change)
    if change.ranged_rerun:
        label = "compare the culprit with its parent" if culprit else "compare the two ends"
        found.insert(1, Action(label, str(change.ranged_rerun.as_comparison(base, head))))
    return [Action(one.label[:1].upper() + one.label[1:], one.command) for one in found]


def _accepting(members: list[Candidate]) -> str:
    lines = entries_for(one.change for one in members if one.change.stands)[:_MOST_LINES]
    if not lines or max(map(len, lines)) > _LONGEST_COMMAND:
        return ""
    advice = (
        f"Add this to {code(str(ACCEPTED_FILE))}, which closes the alert here, in `bench-ci history` and on the "
        "dashboard. A target that is now missed needs `bench-ci targets update STORE --loosen` too."
    )
    return f"### If it is intended\n\n{advice}\n\n{block(lines, 'yaml')}"


def _waiting(waiting: list[Candidate], rows: int) -> list[str]:
    rule = "A suspected change gets an issue once a paired comparison or further nights confirm it."
    reasons = _list("", map(_why_unconfirmed, waiting[:rows]))
    return (
        [_table(waiting[:rows], len(waiting)), reasons, rule * any(one.change.stands for one in waiting)]
        if waiting
        else []
    )


def _footer(links: Links) -> str:
    return (
        f"<sub>Last checked by [this run]({links.run}). bench-ci rewrites this text every night, and closes the issue "
        "on recovery. If you close it, it stays closed.</sub>"
    )
