"""A history for a terminal: each commit that changed something, then the verdict."""

from collections import Counter, defaultdict
from typing import TextIO

from rich.console import Console
from rich.text import Text

from bench_ci.history.accepted import ACCEPTED_FILE, entries_for
from bench_ci.history.analysis import count_series
from bench_ci.model.alert import Alert
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import counted
from bench_ci.model.verdict import FAILING, UNSURE, WORST_FIRST, Report, Row
from bench_ci.report.terminal import STYLES, finding, plain
from bench_ci.util.commits import short

MOST_GROUPS = 30
MOST_ROWS = 8


def print_history(report: Report, alerts: list[Alert], timelines: list[Timeline], replay: bool, stream: TextIO) -> None:
    several = len({row.device for row in report.rows}) > 1
    lines = _as_replayed(report, several) if replay else _by_alert(report, alerts, several)
    entries = [] if replay else entries_for(change for alert in alerts[:MOST_GROUPS] for change in alert.changes)
    if entries:
        lines += [plain(f"To accept a change that is intended, add its line to {ACCEPTED_FILE}:")]
        lines += [*map(plain, entries), Text()]
    is_open = sum(alert.status == "open" for alert in alerts)
    counts = Counter[str](row.verdict for row in report.rows)
    counts_text = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in WORST_FIRST if counts[verdict])
    nights = max((len(timeline.points) for timeline in timelines), default=0)
    extent = f"{count_series(timelines):,} series over {counted(nights, 'night')}"
    totals = f"{extent}. Alerts: {is_open:,} open, {len(alerts) - is_open:,} closed."
    lines += [*map(plain, report.notes), plain(totals)]
    lines.append(Text.assemble((report.verdict.upper(), STYLES[report.verdict]), f": {counts_text or 'no series'}"))
    Console(file=stream, soft_wrap=True, highlight=False).print(Text("\n").join(lines))


def _by_alert(report: Report, alerts: list[Alert], several: bool) -> list[Text]:
    failing = defaultdict(list)
    for row in report.rows:
        if row.verdict in FAILING:
            failing[row.commit].append(row)
    groups, bisections = [], {}
    for alert in filter(lambda alert: alert.status == "open", alerts):
        worst = alert.changes[0]
        places = {(one.case, one.device, one.metric): place for place, one in enumerate(alert.changes)}
        rows = sorted(failing[alert.commit], key=lambda row: places[row.case, row.device, row.metric])
        heading = f"Alert at {short(alert.commit)}" + (f", {alert.time[:10]}" if alert.time else "")
        heading += f" (good {short(worst.good)}, bad {short(worst.bad)})" if worst.good else ""
        groups.append((heading, rows))
        bisections[heading] = str(worst.bisect or "")
    others = [
        ("Unsure", [row for row in report.rows if row.verdict in UNSURE]),
        ("Improved, newest first", [row for row in reversed(report.rows) if row.verdict == "improved"]),
    ]
    return _groups(groups, several, "older alerts", bisections) + _groups(
        [one for one in others if one[1]], several, "", {}
    )


def _as_replayed(report: Report, several: bool) -> list[Text]:
    nights = defaultdict(list)
    for row in report.rows:
        if row.raised_at and row.verdict != "pass":
            nights[f"Reported at {short(row.raised_at)}"].append(row)
    return _groups(list(nights.items())[::-1], several, "earlier nights", {})


def _groups(groups: list[tuple[str, list[Row]]], several: bool, rest: str, bisections: dict[str, str]) -> list[Text]:
    lines = []
    for heading, rows in groups[:MOST_GROUPS]:
        lines.append(plain(heading, "bold"))
        for place, row in enumerate(rows[:MOST_ROWS]):
            # One command is enough to see the change again.
            lines += [Text("  ") + line for line in finding(row, several)[: 1 if place else None]]
        lines += [plain(f"  … and {len(rows) - MOST_ROWS:,} more")] * (len(rows) > MOST_ROWS)
        if bisect := bisections.get(heading):
            lines.append(plain(f"  find the commit: {bisect}"))
        lines.append(Text())
    if len(groups) > MOST_GROUPS:
        lines += [plain(f"… and {len(groups) - MOST_GROUPS:,} {rest}; --json lists all"), Text()]
    return lines
