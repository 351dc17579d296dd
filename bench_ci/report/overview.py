"""What the terminal and the Markdown both tell of a comparison: the cases that changed, and one line for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench_ci.model.units import counted
from bench_ci.model.verdict import FAILING, UNSURE, WORST_FIRST, Row
from bench_ci.util.grouping import grouped

MOST_NAMED = 5
_WITH_WORK = ("regressed", "inconclusive", "improved")
_LOG_LINES, _WORK_LINES = 8, 12
# Only a regression must be explained in full, and there may be dozens of the others.
_BRIEF_LINES = 3


@dataclass
class Unchanged:
    same_work: int = 0
    no_slower: list[str] = field(default_factory=list)
    skipped: int = 0

    @property
    def other_work(self) -> list[str]:
        """Where no case does the same work, the work may not have been compared at all."""
        return self.no_slower if self.same_work else []

    @property
    def line(self) -> str:
        kinds = [
            (self.same_work, "{does} the same work"),
            (len(self.no_slower), "{does} other work and " * bool(self.same_work) + "{is} no slower"),
            (self.skipped, "{is} skipped"),
        ]
        parts: list[str] = []
        for count, words in kinds:
            verbs = {"does": "does", "is": "is"} if count == 1 else {"does": "do", "is": "are"}
            if count:
                parts.append(f"{f'{count:,}' if parts else counted(count, 'case')} {words.format_map(verbs)}")
        return "; ".join(parts) + "." * bool(parts)


def unchanged(rows: list[Row]) -> Unchanged:
    found = Unchanged()
    for (_, case), some in grouped(rows, lambda row: (row.device, row.case)).items():
        verdict = overall(some)
        found.skipped += verdict == "skipped"
        if verdict == "pass" and any(row.same_work for row in some):
            found.same_work += 1
        # A time that passes with a remark may be an accepted slowdown.
        elif verdict == "pass" and any(row.metric == "latency" and not row.reason for row in some):
            found.no_slower.append(case)
    return found


def overall(rows: list[Row]) -> str:
    """A correct output alone does not make a case pass: without a target, its speed is still `new`."""
    judged = [row for row in rows if row.metric != "accuracy" or row.verdict != "pass"] or rows
    return min((row.verdict for row in judged), key=WORST_FIRST.index)


def is_change(row: Row) -> bool:
    """In a comparison. All of a new case's rows are new, and one speaks for them."""
    return row.verdict in (*FAILING, *UNSURE, "improved") or (row.verdict, row.metric) == ("new", "latency")


def tells_work(row: Row) -> bool:
    """Whether its details are the work that changed, and not a log."""
    return row.verdict in _WITH_WORK


def telling_details(row: Row) -> list[str]:
    """The most telling change comes first, while a log ends with its cause."""
    if not tells_work(row):
        return row.details[-_LOG_LINES:]
    return row.details[: _WORK_LINES if row.verdict == "regressed" else _BRIEF_LINES]


def named(cases: Sequence[str], spell: Callable[[str], str] = str) -> str:
    more = len(cases) - MOST_NAMED
    return ", ".join(map(spell, cases[:MOST_NAMED])) + f" and {more:,} more" * (more > 0)
