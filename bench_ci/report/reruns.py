"""The few commands that measure a report's failing cases again, and its undecided ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench_ci.model.command import Command
from bench_ci.model.units import counted
from bench_ci.model.verdict import FAILING, HEAD_SKIPS, UNSURE, Row
from bench_ci.util.grouping import grouped


@dataclass
class Rerun:
    title: str
    commands: list[Command]
    """One for each runner, however many shards it has."""


def reruns(rows: list[Row]) -> Iterator[Rerun]:
    open_rows = [row for row in rows if row.rerun and row.verdict in (*FAILING, *UNSURE)]
    by_case = grouped(open_rows, lambda row: row.rerun)
    undecided = {command: all(map(_is_undecided, some)) for command, some in by_case.items() if command}
    for adjective, wanted in (("failing", False), ("undecided", True)):
        if commands := [command for command, flag in undecided.items() if flag == wanted]:
            yield Rerun(f"Rerun {counted(len(commands), f'{adjective} case')}", _merged(commands))


def _is_undecided(row: Row) -> bool:
    """Whether more measuring could settle it."""
    return row.verdict in UNSURE or (row.verdict == "missing" and not row.reason.startswith(HEAD_SKIPS))


def _merged(commands: list[Command]) -> list[Command]:
    parts = grouped((command.without_case() for command in commands), lambda part: part[0])
    return [shared.only([case for _, case in some if case]) for shared, some in parts.items()]
