"""A report for a terminal or a job's log: a line for each case, then whatever needs attention, then the verdict."""

import re
from collections import Counter, defaultdict
from typing import TextIO

from rich.console import Console
from rich.text import Text

from bench_ci.model.metrics import METRICS, of_kind
from bench_ci.model.units import show
from bench_ci.model.verdict import FAILING, UNSURE, WORST_FIRST, GeometricMean, Report, Row
from bench_ci.report.row_text import change_with_interval
from bench_ci.report.suite_summary import suite_line
from bench_ci.util.commits import short

MOST_CASES = 200
MOST_FINDINGS = 100
MOST_REPEATS = 2
_HEADINGS = {name: metric.heading for name, metric in METRICS.items() if metric.heading}
STYLES = dict.fromkeys((*FAILING, "fail"), "bold red") | dict.fromkeys(UNSURE, "yellow")
STYLES |= {"pass": "green", "improved": "bold green", "new": "cyan", "skipped": "dim"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_report(report: Report, stream: TextIO) -> None:
    console = Console(file=stream, soft_wrap=True, highlight=False)
    by_device: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in report.rows:
        by_device[row.device][row.case].append(row)
    lines = [line for device, cases in by_device.items() for line in _table(device, cases)]
    findings = sorted(filter(_needs_words, report.rows), key=lambda row: WORST_FIRST.index(row.verdict))
    # The table says of each case that it is unchecked, so a reason that many share is given once.
    unchecked = Counter(row.reason for row in findings if (row.metric, row.verdict) == ("accuracy", "skipped"))
    shared = {reason: count for reason, count in unchecked.items() if count > MOST_REPEATS}
    lines += [Text()] if findings else []
    findings = [row for row in findings if row.reason not in shared]
    for row in findings[:MOST_FINDINGS]:
        lines += finding(row, name_device=len(by_device) > 1)
    if len(findings) > MOST_FINDINGS:
        lines.append(plain(f"… and {len(findings) - MOST_FINDINGS:,} more; --json lists all"))
    lines += [plain(f"{count:,} cases are {reason}") for reason, count in shared.items()]
    suites = [suite_line(summary, name_device=len(by_device) > 1) for summary in report.suites]
    closing = [*suites, *map(_geometric_mean, report.geomeans), *report.notes]
    lines += [Text(), *map(plain, closing), *([Text()] if closing else [])]
    counts = Counter(_overall(rows) for cases in by_device.values() for rows in cases.values())
    counts_text = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in WORST_FIRST if counts[verdict])
    lines.append(Text.assemble((report.verdict.upper(), STYLES[report.verdict]), f": {counts_text or 'no cases'}"))
    console.print(Text("\n").join([*lines, Text()]), end="")


def plain(words: str, style: str = "") -> Text:
    """Names and logs are the user's, and must not steer the terminal."""
    return Text(_CONTROL.sub(" ", words), style)


def _overall(rows: list[Row]) -> str:
    """A correct output alone does not make a case pass: without a target, its speed is still `new`."""
    counted = [row for row in rows if row.metric != "accuracy" or row.verdict != "pass"] or rows
    return min((row.verdict for row in counted), key=WORST_FIRST.index)


def _needs_words(row: Row) -> bool:
    return row.verdict in (*FAILING, *UNSURE) or bool(row.reason or row.commit)


def _table(device: str, cases: dict[str, list[Row]]) -> list[Text]:
    shown = list(cases.items())
    if len(shown) > MOST_CASES:
        shown = sorted(shown, key=lambda item: WORST_FIRST.index(_overall(item[1])))[:MOST_CASES]
    present = dict.fromkeys(row.metric for _, rows in shown for row in rows if row.value is not None)
    imported = [metric for metric in present if metric not in (*_HEADINGS, *of_kind("checked", "unjudged"))]
    metrics = [*(metric for metric in _HEADINGS if metric in present), *imported[:6]]
    changes = any(_change(row) for _, rows in shown for row in rows if row.metric == next(iter(metrics), None))
    checked = any(row.metric == "accuracy" for _, rows in shown for row in rows)
    headings = [_HEADINGS.get(metric, metric) for metric in metrics]
    headings[1:1] = ["change"] * changes
    grid = [[plain(heading, "bold") for heading in ("case", *headings, *["output"] * checked, "verdict")]]
    for case, rows in shown:
        by_metric = {row.metric: row for row in sorted(rows, key=lambda row: -WORST_FIRST.index(row.verdict))}
        cells = [_cell(by_metric.get(metric)) for metric in metrics]
        cells[1:1] = [plain(_change(by_metric.get(metrics[0])))] if changes else []
        verdict = _overall(rows)
        grid.append(
            [plain(case), *cells, *[_output(by_metric.get("accuracy"))] * checked, plain(verdict, STYLES[verdict])]
        )
    widths = [max(cell.cell_len for cell in column) for column in zip(*grid, strict=True)]
    for cells in grid:
        for position, cell in enumerate(cells[:-1]):
            (cell.pad_left if position else cell.pad_right)(widths[position] - cell.cell_len)
    left_out = [plain(f"… and {len(cases) - len(shown):,} more cases")] if len(cases) > len(shown) else []
    return [Text(), plain(device, "bold"), *(Text("  ").join(cells) for cells in grid), *left_out]


def _cell(row: Row | None) -> Text:
    if row is None or row.value is None:
        return Text()
    words = show(row.value, "" if _HEADINGS.get(row.metric) == row.unit else row.unit)
    if row.metric == "flops_utilization":
        words = f"{row.value:.0%}" if row.value >= 0.1 else f"{row.value:.1%}"
    return plain(words, "" if row.verdict in ("pass", "new") else STYLES[row.verdict])


def _output(row: Row | None) -> Text:
    words = {"pass": "ok", "improved": "ok", "skipped": "unchecked", "incomparable": "not shown"}
    return plain(words.get(row.verdict, row.verdict), STYLES[row.verdict]) if row else Text()


def _change(row: Row | GeometricMean | None) -> str:
    return change_with_interval(row) if row else ""


def finding(row: Row, name_device: bool) -> list[Text]:
    subject = f"{row.case} on {row.device}" if name_device else row.case
    if row.value is not None and row.metric != "accuracy":
        subject += f" {row.metric} {show(row.value, row.unit)}" + (f", {_change(row)}" if _change(row) else "")
    elif row.metric not in ("latency", "upload"):
        subject += f" {row.metric}"
    subject += f" since {short(row.commit)}" if row.commit else ""
    subject += f" (raised at {short(row.raised_at)})" if row.raised_at else ""
    reason = row.reason.replace("\n", "\n    ")
    lines = [Text.assemble((row.verdict, STYLES[row.verdict]), plain(f"  {subject}: {reason}".rstrip(": ")))]
    lines += [plain(f"    | {line}", "dim") for line in row.details]
    return [*lines, plain(f"    rerun: {row.rerun}")] if row.rerun and row.verdict in (*FAILING, *UNSURE) else lines


def _geometric_mean(mean: GeometricMean) -> str:
    return f"Geometric mean of latency: {_change(mean)} over {mean.cases} cases, {mean.left_out} left out."
