"""A gate result as a comment or a step summary: the verdict, what changed, and the rest folded. It always fits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from bench_ci.model.gate_result import GateResult
from bench_ci.model.units import counted
from bench_ci.model.verdict import ACCEPTABLE, FAILING, UNSURE, WORST_FIRST, Report, Row
from bench_ci.plan.labels import ACCEPT
from bench_ci.report.markdown_text import block, code, text
from bench_ci.report.overview import is_change, named, telling_details, unchanged
from bench_ci.report.reruns import Rerun, reruns
from bench_ci.report.row_text import amount, change, describe, interval, worst_first
from bench_ci.report.suite_summary import suite_line
from bench_ci.util.grouping import grouped

WORST_ROWS = 12
_LONGEST_DETAIL = 240
_IN_THE_LOG = " The gate's log has them."
_MARKS = {"pass": "✅", "inconclusive": "⚠️", "fail": "❌", "skipped": "⏭️"}
_ACCEPT = f"A maintainer can accept what is regressed, incomparable or loosened here with the label `{ACCEPT}`."
_ACCEPT_AGAIN = f"`{ACCEPT}` does not cover what is new or worse since it was given. Remove it and add it again."
_NOT_ACCEPTABLE = " It never covers a wrong output, an error or a missing result."
_COLUMNS = "| Verdict | Case | Metric | Value | Against | Change | Interval |"
_RULE = "| --- | --- | --- | --: | --: | --: | --: |"


def render(result: GateResult, limit: int, footer: str = "", artifacts: str = "") -> str:
    """At most `limit` bytes, and so characters. `footer` is Markdown of our own, and `artifacts` an address of ours."""
    report, ending = result.report, f"\n\n<sub>{footer.strip()}</sub>\n" if footer.strip() else "\n"
    urgent = worst_first([row for row in report.rows if _leads(row, report)])
    parts = [f"## {_MARKS[result.verdict]} bench-ci: {result.verdict}", _headline(result)]

    def room(share: float = 1.0) -> int:
        return int(share * (limit - _size(ending) - sum(_size(part) + 2 for part in parts) - 2))

    shown = next((count for count in range(WORST_ROWS, 0, -1) if _size(_worst(urgent[:count])) <= room(0.5)), 0)
    parts.append(_worst(urgent[:shown]))
    if report.compared:
        parts.append(_unchanged(report, urgent[shown:], room(0.3)))
    loosened = (f"- {code(one.subject)} {text(one.change)}" for one in result.loosened)
    parts.append(_fitted("### This change loosens the gate\n", loosened, len(result.loosened), room(0.7)))
    for rerun in reruns(report.rows):
        parts.append(_rerun(rerun, room(0.4)))
    parts.append(_traces(urgent, artifacts, room(0.3)))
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
    rows = (f"{_cells(row)} {code(row.device, True)} | {text(_remark(row), 200)} |" for row in rest)
    title = counted(len(rest), "more row" if urgent[:shown] else "row")
    parts += [_folded(title, table, rows, len(rest), room() - _size(folded_notes) - 2), folded_notes]
    return "\n\n".join(filter(None, parts)) + ending


def _leads(row: Row, report: Report) -> bool:
    return is_change(row) if report.compared else row.verdict in (*FAILING, *UNSURE)


def _remark(row: Row) -> str:
    return row.reason or "same work" * row.same_work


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
    """Cases with the same explanation share it."""

    def explanation(some: list[Row]) -> tuple[str, tuple[tuple[str, str], ...], tuple[str, ...]]:
        reasons = {row.reason: row.metric for row in some if row.reason}
        details = (line[:_LONGEST_DETAIL] for row in some for line in telling_details(row))
        return some[0].verdict, tuple(reasons.items()), tuple(details)

    by_case = grouped(rows, lambda row: row.case)
    for (verdict, reasons, details), cases in grouped(by_case.values(), explanation).items():
        if not (reasons or details) and all(amount(some[0].value, some[0]) for some in cases):
            continue  # the table has said it all
        heading = f"**{verdict}** {named([some[0].case for some in cases], code)}"
        if len(reasons) > 1:
            yield heading
            yield "\n".join(f"- {text(metric, 60)}: {text(reason)}" for reason, metric in reasons)
        else:
            yield ": ".join([heading, *(text(reason) for reason, _ in reasons)])
        if details:
            yield block(list(details))


def _unchanged(report: Report, folded: list[Row], room: int) -> str:
    """`folded` are the changes that found no room above."""
    rest, counts = unchanged(report.rows), Counter(row.verdict for row in folded)
    more = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    lines = [f"More rows are in the table below: {more}."] if more else []
    lines += [f"Other work, and no slower: {named(rest.other_work, code)}"] if rest.other_work else []
    whole = "\n\n".join(filter(None, [*lines, rest.line]))
    return next((said for said in (whole, rest.line) if _size(said) <= room), "")


def _rerun(rerun: Rerun, room: int) -> str:
    """Half a command is worse than none."""
    blocks = (block([str(command)], "sh") for command in rerun.commands)
    said = _fitted(f"{rerun.title}:\n", blocks, len(rerun.commands), room - len(_IN_THE_LOG))
    return said + _IN_THE_LOG * said.endswith("more.")


def _traces(rows: list[Row], artifacts: str, room: int) -> str:
    traced = [row for row in rows if row.traces]
    place = f"[the run's artifacts]({artifacts})" if artifacts else "the results"
    opening = f"Traces of base and head, for [Perfetto](https://ui.perfetto.dev), are in {place}:\n"
    lines = (f"- {code(row.case)}: {', '.join(map(code, row.traces[:2]))}" for row in traced[:WORST_ROWS])
    return _fitted(opening, lines, len(traced), room)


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
        if notable and not _leads(row, result.report) and (row.device, row.case, row.metric) not in told:
            rows.append(row)
    return rows
