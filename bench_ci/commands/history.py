"""Lasting changes over time."""

from dataclasses import dataclass

from bench_ci.history.accepted import read_accepted
from bench_ci.history.analysis import Analysis, analyse
from bench_ci.history.loading import load_timelines
from bench_ci.model.metrics import THRESHOLD


@dataclass
class HistoryOptions:
    sources: list[str]
    branch: str | None = None
    threshold: float = THRESHOLD
    suite_wide: bool = False


def history(options: HistoryOptions) -> Analysis:
    """Its notes tell what was left out or damaged."""
    accepted = read_accepted()
    damaged: list[str] = []
    timelines, notes = load_timelines(options.sources, options.branch, damaged.extend)
    analysis = analyse(timelines, options.threshold, options.suite_wide, accepted)
    analysis.notes[:0] = damaged + notes
    analysis.damaged = damaged
    return analysis
