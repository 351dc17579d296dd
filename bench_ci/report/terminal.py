"""A report for a terminal or a job's log: a run's values, whatever needs attention, and then the verdict."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import TextIO

from rich.console import Console
from rich.text import Text

from bench_ci.model.metrics import METRICS, of_kind
from bench_ci.model.units import counted, show
from bench_ci.model.verdict import FAILING, UNSURE, WORST_FIRST, GeometricMean, Report, Row
from bench_ci.report.overview import is_change, named, overall, telling_details, tells_work, unchanged
from bench_ci.report.reruns import reruns
from bench_ci.report.row_text import change_with_interval, worst_first
from bench_ci.report.suite_summary import suite_line
from bench_ci.util.commits import short
from bench_ci.util.grouping import grouped

MOST_CASES = 200
MOST_FINDINGS = 100
MOST_REPEATS = 2
MOST_COMMANDS = 20
_HEADINGS = {name: metric.heading for name, metric in METRICS.items() if metric.heading}
STYLES = dict.fromkeys((*FAILING, "fail"), "bold red") | dict.fromkeys(UNSURE, "yellow")
STYLES |= {"pass": "green", "improved": "bold green", "new": "cyan", "skipped": "dim"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_report(report: Report, stream: TextIO, all_cases: bool = False) -> None:
    """A comparison gets its table only with `all_cases`."""
    console = Console(file=stream, soft_wrap=True, highlight=False)
    by_device: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in report.rows:
        by_device[row.device][row.case].append(row)
    lines, brief = [], report.compared and not all_cases
    if not brief:
        most = len(report.rows) if all_cases else MOST_CASES
        lines = [line for device, cases in by_device.items() for line in _table(device, cases, most)]
    said = _findings(report, len(by_device) > 1, brief)
    if report.compared:
        said += _unchanged(report, all_cases)
    if brief and len(by_device) == 1:
        said.insert(0, plain(next(iter(by_device)), "bold"))
    for part in (said, _reruns(report)):
        lines += [Text(), *part] if part else []
    suites = [suite_line(summary, name_device=len(by_device) > 1) for summary in report.suites]
    # Each shard has its own, and they do not add up to one interval.
    means = [] if brief and len(report.geomeans) > 1 else report.geomeans
    closing = [*suites, *map(_geometric_mean, means), *report.notes]
    lines += [Text(), *map(plain, closing), *([Text()] if closing else [])]
    counts = Counter(overall(rows) for cases in by_device.values() for rows in cases.values())
    counts_text = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in WORST_FIRST if counts[verdict])
    lines.append(Text.assemble((report.verdict.upper(), STYLES[report.verdict]), f": {counts_text or 'no cases'}"))
    console.print(Text("\n").join([*lines, Text()]), end="")


def plain(words: str, style: str = "") -> Text:
    """Names and logs are the user's, and must not steer the terminal."""
    return Text(_CONTROL.sub(" ", words), style)


def _findings(report: Report, name_device: bool, brief: bool) -> list[Text]:
    rows = [row for row in report.rows if _needs_words(row) or (report.compared and is_change(row))]
    if brief:
        rows = [row for row in rows if (row.metric, row.verdict) != ("latency", "skipped")]  # they are counted
    entries: list[list[Row]] = []
    for alike in grouped(worst_first(rows), _remark).values():
        entries += [alike] if len(alike) > MOST_REPEATS else [[row] for row in alike]
    lines: list[Text] = []
    told: dict[tuple[str, ...], str] = {}
    for row, *others in entries[:MOST_FINDINGS]:
        if others:
            lines += _shared_remark([row, *others])
            continue
        details = telling_details(row) if brief and tells_work(row) else row.details
        if tells_work(row) and len(details) > 1 and (first := told.setdefault(tuple(details), row.case)) != row.case:
            details = [f"as for {first}"]
        lines += finding(replace(row, details=details, rerun=None), name_device)
    if len(entries) > MOST_FINDINGS:
        lines.append(plain(f"… and {len(entries) - MOST_FINDINGS:,} more; --json lists all"))
    return lines


def _remark(row: Row) -> object:
    """The same for rows that say the same, and have no numbers or logs that anyone must read."""
    minor = row.verdict in ("pass", "new", "skipped") or (row.verdict == "missing" and row.change is None)
    return (row.verdict, row.metric, row.reason) if minor and row.reason and not row.commit else id(row)


def _shared_remark(rows: list[Row]) -> list[Text]:
    row, count = rows[0], f"{len(rows):,} cases"
    if (row.metric, row.verdict) == ("accuracy", "skipped"):
        return [plain(f"{count} are {row.reason}")]
    subject = count if row.metric == "latency" else f"{count} {row.metric}"
    heading = Text.assemble((row.verdict, STYLES[row.verdict]), plain(f"  {subject}: {row.reason}"))
    return [heading, plain(f"    {named([one.case for one in rows])}")]


def _unchanged(report: Report, all_cases: bool) -> list[Text]:
    rest = unchanged(report.rows)
    lines = [f"Other work, and no slower: {named(rest.other_work)}"] if rest.other_work else []
    lines += [rest.line + " --all-cases lists them." * (not all_cases)] if rest.line else []
    return list(map(plain, lines))


def _reruns(report: Report) -> list[Text]:
    lines = []
    for rerun in reruns(report.rows):
        lines += [f"{rerun.title}:", *(f"  {command}" for command in rerun.commands[:MOST_COMMANDS])]
        if (more := len(rerun.commands) - MOST_COMMANDS) > 0:
            lines.append(f"  … and {more:,} more; --json lists all")
    return list(map(plain, lines))


def _needs_words(row: Row) -> bool:
    return row.verdict in (*FAILING, *UNSURE) or bool(row.reason or row.commit)


def _table(device: str, cases: dict[str, list[Row]], most: int) -> list[Text]:
    shown = list(cases.items())
    if len(shown) > most:
        shown = sorted(shown, key=lambda item: WORST_FIRST.index(overall(item[1])))[:most]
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
        verdict = overall(rows)
        remark = ", same work" * (verdict == "pass" and any(row.same_work for row in rows))
        output = [_output(by_metric.get("accuracy"))] * checked
        grid.append([plain(case), *cells, *output, plain(verdict + remark, STYLES[verdict])])
    widths = [max(cell.cell_len for cell in column) for column in zip(*grid, strict=True)]
    for cells in grid:
        for position, cell in enumerate(cells[:-1]):
            (cell.pad_left if position else cell.pad_right)(widths[position] - cell.cell_len)
    left_out = [plain(f"… and {len(cases) - len(shown):,} more cases")] if len(cases) > len(shown) else []
    return [Text(), plain(device, "bold"), *(Text("  ").join(cells) for cells in grid), *left_out]


def _cell(row: Row | None) -> Text:
    if row is None or row.value is None:
        return Text()
    words = show(row.value, "" if row.unit in _HEADINGS.get(row.metric, "").split() else row.unit)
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
    lines += [plain(f"    trace for ui.perfetto.dev: {path}") for path in row.traces]
    return [*lines, plain(f"    rerun: {row.rerun}")] if row.rerun and row.verdict in (*FAILING, *UNSURE) else lines


def _geometric_mean(mean: GeometricMean) -> str:
    return f"Geometric mean of latency: {_change(mean)} over {counted(mean.cases, 'case')}, {mean.left_out} left out."
