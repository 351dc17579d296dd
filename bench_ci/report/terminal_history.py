"""A history for a terminal: each commit that changed something, then the verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO

from rich.console import Console
from rich.text import Text

from bench_ci.history.accepted import ACCEPTED_FILE, entries_for
from bench_ci.history.actions import Action, actions, by_urgency, heading
from bench_ci.history.analysis import count_series
from bench_ci.history.forge import Forge, find_forge
from bench_ci.model.alert import Alert, Change
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import counted
from bench_ci.model.verdict import FAILING, UNSURE, WORST_FIRST, Report, Row
from bench_ci.report.terminal import STYLES, finding, plain
from bench_ci.util.commits import short
from bench_ci.util.grouping import grouped

MOST_GROUPS = 30
MOST_ROWS = 8
_TITLES = {"open": "Alert", "suspected": "Suspected"}


class _Group(NamedTuple):
    title: str
    rows: Sequence[tuple[Row, Change | None]]
    lead: str = ""


def print_history(report: Report, alerts: list[Alert], timelines: list[Timeline], replay: bool, stream: TextIO) -> None:
    several = len({row.device for row in report.rows}) > 1
    forge = find_forge(timelines, Path.cwd()) if alerts else Forge()
    lines = _as_replayed(report, several) if replay else _by_alert(report, alerts, several, forge)
    entries = [] if replay else entries_for(change for alert in alerts[:MOST_GROUPS] for change in alert.changes)
    if entries:
        lines += [plain(f"To accept a change that is intended, add its line to {ACCEPTED_FILE}:")]
        lines += [*map(plain, entries), Text()]
    statuses = Counter(alert.status if alert.status in _TITLES else "closed" for alert in alerts)
    suspected = f"{statuses['suspected']:,} suspected, " * bool(statuses["suspected"])
    counts = Counter[str](row.verdict for row in report.rows)
    counts_text = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in WORST_FIRST if counts[verdict])
    nights = max((len(timeline.points) for timeline in timelines), default=0)
    extent = f"{count_series(timelines):,} series over {counted(nights, 'night')}"
    totals = f"{extent}. Alerts: {statuses['open']:,} open, {suspected}{statuses['closed']:,} closed."
    lines += [*map(plain, report.notes), plain(totals)]
    lines.append(Text.assemble((report.verdict.upper(), STYLES[report.verdict]), f": {counts_text or 'no series'}"))
    Console(file=stream, soft_wrap=True, highlight=False).print(Text("\n").join(lines))


def _by_alert(report: Report, alerts: list[Alert], several: bool, forge: Forge) -> list[Text]:
    troubled = (row for row in report.rows if row.verdict in (*FAILING, *UNSURE))
    rows = grouped(troubled, lambda row: (row.commit, row.case, row.device, row.metric))
    groups = []
    for alert in by_urgency(alert for alert in alerts if alert.status in _TITLES):
        changes = [one for one in alert.changes if one.status in _TITLES]
        own = [(row, one) for one in changes for row in rows.pop((one.commit, one.case, one.device, one.metric), ())]
        worst, day = changes[0], f", {alert.time[:10]}" if alert.time else ""
        ends = f"last good {short(worst.good)}, first bad {short(worst.bad)}" if worst.good else ""
        lead = " ".join(filter(None, (ends, forge.range(worst.good, worst.bad))))
        groups.append(_Group(f"{_TITLES[alert.status]} at {short(alert.commit)}{day}: {heading(changes)}", own, lead))
    others = [
        _Group("Unsure", [(row, None) for some in rows.values() for row in some if row.verdict in UNSURE]),
        _Group("Improved, newest first", [(row, None) for row in reversed(report.rows) if row.verdict == "improved"]),
    ]
    return _groups(groups, several, "older alerts") + _groups([one for one in others if one.rows], several, "")


def _as_replayed(report: Report, several: bool) -> list[Text]:
    nights = grouped((row for row in report.rows if row.raised_at and row.verdict != "pass"), lambda row: row.raised_at)
    groups = [_Group(f"Reported at {short(at or '')}", [(row, None) for row in rows]) for at, rows in nights.items()]
    return _groups(groups[::-1], several, "earlier nights")


def _groups(groups: list[_Group], several: bool, rest: str) -> list[Text]:
    lines = []
    for title, rows, lead in groups[:MOST_GROUPS]:
        lines += [plain(title, "bold"), *[plain(f"  {lead}")] * bool(lead)]
        said: set[Action] = set()
        for row, change in rows[:MOST_ROWS]:
            lines += [Text("  ") + line for line in finding(replace(row, rerun=None), several)]
            own = (
                actions(change)
                if change
                else [Action("rerun", str(row.rerun))] * (row.verdict != "improved" and bool(row.rerun))
            )
            lines += [plain(f"      {': '.join(filter(None, one))}") for one in own if one not in said]
            said.update(own)
        lines += [plain(f"  … and {len(rows) - MOST_ROWS:,} more")] * (len(rows) > MOST_ROWS)
        lines.append(Text())
    if len(groups) > MOST_GROUPS:
        lines += [plain(f"… and {len(groups) - MOST_GROUPS:,} {rest}; --json lists all"), Text()]
    return lines
