"""A gate result as a comment or a step summary: the verdict, the worst rows, and the rest folded. It always fits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from bench_ci.model.gate_result import GateResult
from bench_ci.model.units import counted
from bench_ci.model.verdict import ACCEPTABLE, FAILING, UNSURE, WORST_FIRST, Report, Row
from bench_ci.plan.labels import ACCEPT
from bench_ci.report.markdown_text import block, code, text
from bench_ci.report.row_text import amount, change, describe, interval, worst_first
from bench_ci.report.suite_summary import suite_line

WORST_ROWS = 12
_MARKS = {"pass": "✅", "inconclusive": "⚠️", "fail": "❌", "skipped": "⏭️"}
_ACCEPT = f"A maintainer can accept what is regressed, incomparable or loosened here with the label `{ACCEPT}`."
_ACCEPT_AGAIN = f"`{ACCEPT}` does not cover what is new or worse since it was given. Remove it and add it again."
_NOT_ACCEPTABLE = " It never covers a wrong output, an error or a missing result."
_COLUMNS = "| Verdict | Case | Metric | Value | Against | Change | Interval |"
_RULE = "| --- | --- | --- | --: | --: | --: | --: |"


def render(result: GateResult, limit: int, footer: str = "") -> str:
    """At most `limit` bytes, and so at most that many characters. `footer` is Markdown of our own."""
    report, ending = result.report, f"\n\n<sub>{footer.strip()}</sub>\n" if footer.strip() else "\n"
    urgent = worst_first([row for row in report.rows if row.verdict in (*FAILING, *UNSURE)])
    parts = [f"## {_MARKS[result.verdict]} bench-ci: {result.verdict}", _headline(result)]

    def room(share: float = 1.0) -> int:
        return int(share * (limit - _size(ending) - sum(_size(part) + 2 for part in parts) - 2))

    shown = next((count for count in range(WORST_ROWS, 0, -1) if _size(_worst(urgent[:count])) <= room(0.5)), 0)
    parts.append(_worst(urgent[:shown]))
    loosened = (f"- {code(one.subject)} {text(one.change)}" for one in result.loosened)
    parts.append(_fitted("### This change loosens the gate\n", loosened, len(result.loosened), room(0.7)))
    if result.proposed and (result.loosened or any(row.verdict in ACCEPTABLE for row in urgent)):
        broken = any(row.verdict in ("wrong", "error", "missing") for row in urgent)
        parts.append((_ACCEPT_AGAIN if result.accepted_by else _ACCEPT) + _NOT_ACCEPTABLE * broken)
    parts.append(_accepted(result, room(0.5)))
    notes = [*map(suite_line, report.suites), *report.notes]
    lines = (f"- {text(note)}" for note in notes)
    if result.asked:
        folded_notes = _folded("Notes", "", lines, len(notes), room(0.3))
    else:
        folded_notes = _fitted("", lines, len(notes), room(0.3))
    rest = [*urgent[shown:], *worst_first(_quiet_rows(result))]
    table = f"{_COLUMNS} Device | Remark |\n{_RULE} --- | --- |"
    rows = (f"{_cells(row)} {code(row.device, True)} | {text(row.reason, 200)} |" for row in rest)
    title = counted(len(rest), "more row" if urgent[:shown] else "row")
    parts += [_folded(title, table, rows, len(rest), room() - _size(folded_notes) - 2), folded_notes]
    return "\n\n".join(filter(None, parts)) + ending


def _size(markdown: str) -> int:
    return len(markdown.encode())


def _fitted(opening: str, lines: Iterable[str], count: int, room: int, closing: str = "") -> str:
    """As many of the lines as fit, and how many do not."""
    more = "\n… and {:,} more."
    kept, left = [], room - _size(opening + closing + more.format(count)) - 2
    if not count or left < 0:
        return ""
    for line in lines:
        left -= _size(line) + 1
        if left < 0:
            break
        kept.append(line)
    cut = [more.format(count - len(kept))] if len(kept) < count else []
    return "\n".join([opening, *kept, *cut]).lstrip("\n") + closing


def _folded(title: str, header: str, lines: Iterable[str], count: int, room: int) -> str:
    opening = f"<details><summary>{title}</summary>\n" + (f"\n{header}" if header else "")
    return _fitted(opening, lines, count, room, "\n\n</details>")


def _headline(result: GateResult) -> str:
    worst: dict[tuple[str, str], str] = {}
    for row in worst_first([row for row in result.report.rows if (row.metric, row.verdict) != ("accuracy", "pass")]):
        worst.setdefault((row.device, row.case), row.verdict)
    counts = Counter(worst.values())
    for place in {(row.device, row.case) for row in result.accepted_rows}:
        if worst.get(place) not in (*FAILING, *UNSURE):
            counts.subtract([worst.get(place, "")])
            counts["accepted"] += 1
    cases = ", ".join(
        f"{counts[name]:,} {name}" for name in (*FAILING, "accepted", *WORST_FIRST[len(FAILING) :]) if counts[name]
    )
    sentences = [f"Cases: {cases}."] if cases else []
    if not result.report.measured:
        sentences.append("**Nothing was measured.**")
    if result.loosened:
        sentences.append(f"The gate is loosened in {counted(len(result.loosened), 'place')}.")
    if result.strict and result.verdict == "inconclusive":
        sentences.append("With `--strict`, that fails the run.")
    return " ".join([*sentences, *_means(result.report)])


def _means(report: Report) -> list[str]:
    # Each shard has its own, and they do not add up to one interval.
    if len(report.geomeans) != 1 or report.geomeans[0].cases < 2:
        return []
    mean = report.geomeans[0]
    return [f"Geometric mean of latency: {change(mean)[:20]} ({interval(mean)[:40]})."]


def _cells(row: Row) -> str:
    verdict = f"**{row.verdict}**" if row.verdict in FAILING else row.verdict
    metric = row.metric if row.value is not None or row.metric != "latency" else ""
    cells = [metric, amount(row.value, row), amount(row.baseline, row), change(row), interval(row)]
    return f"| {verdict} | {code(row.case, True)} | {' | '.join(text(cell, 60) for cell in cells)} |"


def _worst(rows: list[Row]) -> str:
    by_device = defaultdict(list)
    for row in rows:
        by_device[row.device].append(row)
    parts = []
    for device, some in by_device.items():
        parts.append(f"### {text(device, 100)}")
        if any(amount(row.value, row) for row in some):
            parts.append("\n".join([_COLUMNS, _RULE, *map(_cells, some)]))
        parts += _explanations(some)
    return "\n\n".join(parts)


def _explanations(rows: list[Row]) -> Iterator[str]:
    by_case = defaultdict(list)
    for row in rows:
        by_case[row.case].append(row)
    for case, some in by_case.items():
        reasons = {row.reason: row.metric for row in some if row.reason}
        details = [line[:160] for row in some for line in row.details[-8:]]
        # Half a command is worse than none.
        rerun = next((line for row in some if row.rerun and len(line := str(row.rerun)) < 2000), "")
        heading = f"**{some[0].verdict}** {code(case)}"
        if len(reasons) > 1:
            yield heading
            yield "\n".join(f"- {text(metric, 60)}: {text(reason)}" for reason, metric in reasons.items())
        else:
            yield ": ".join([heading, *map(text, reasons)])
        if details:
            yield block(details)
        if rerun:
            yield block([rerun], "sh")


def _accepted(result: GateResult, room: int) -> str:
    lines = [f"- {code(row.case)} on {text(row.device, 100)}: {text(describe(row))}" for row in result.accepted_rows]
    lines += [f"- {code(one.subject)} {text(one.change)}" for one in result.accepted_policy_changes]
    return _fitted(f"### Accepted by {text(result.accepted_by)}\n", lines, len(lines), room)


def _quiet_rows(result: GateResult) -> list[Row]:
    """Each case's first row, and those of its others that have something to say."""
    rows = []
    told = {(row.device, row.case, row.metric) for row in result.accepted_rows}
    cases = set()
    for row in result.report.rows:
        notable = (row.device, row.case) not in cases or row.reason or row.baseline is not None
        cases.add((row.device, row.case))
        if notable and row.verdict not in (*FAILING, *UNSURE) and (row.device, row.case, row.metric) not in told:
            rows.append(row)
    return rows
