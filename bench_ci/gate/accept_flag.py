"""Accepts a deliberate change where there is no pull request to label."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from bench_ci.model.verdict import ACCEPTABLE, Report

_MOST_NAMED = 5


def accept(report: Report, names: Sequence[str]) -> None:
    """Each name is a case's id or a benchmark's name. Wrong outputs, errors and missing results stay."""
    used = set()
    for index, row in enumerate(report.rows):
        if row.verdict in ACCEPTABLE and (named := {row.case, row.benchmark}.intersection(names)):
            used |= named
            report.rows[index] = replace(row, verdict="pass", reason=f"accepted, though {row.verdict}: {row.reason}")
    report.notes += [f"--accept {shlex.quote(name)} found nothing to accept." for name in names if name not in used]
    if left := list(dict.fromkeys(row.case for row in report.rows if row.verdict in ACCEPTABLE)):
        flags = shlex.join(word for name in left[:_MOST_NAMED] for word in ("--accept", name))
        more = " and so on" * (len(left) > _MOST_NAMED)
        report.notes.append(
            f"If the change is deliberate, add {flags}{more} here, or to `bench-ci gate` on the results."
        )
