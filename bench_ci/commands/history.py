"""Lasting changes over time."""

from collections.abc import Callable
from dataclasses import dataclass

from bench_ci.history.accepted import read_accepted
from bench_ci.history.analysis import Analysis, analyse
from bench_ci.history.loading import load_timelines
from bench_ci.model.answer import RangeAnswer
from bench_ci.model.metrics import THRESHOLD
from bench_ci.model.run_summary import RunSummary
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import parse_percent
from bench_ci.store.answers import read_answers
from bench_ci.store.location import is_store
from bench_ci.util.secrets import redact


@dataclass
class HistoryOptions:
    sources: list[str]
    branch: str | None = None
    threshold: float = THRESHOLD
    suite_wide: bool = False
    compile_threshold: float | None = None
    keep: Callable[[RunSummary], bool] = lambda _: True
    """Is shown each run, and says whether it counts."""
    remembered: Callable[[list[Timeline]], list[RangeAnswer]] = lambda _: []
    """Gives answers that the stores may lack."""

    @classmethod
    def parse(
        cls,
        sources: list[str],
        branch: str | None,
        threshold: str | None,
        compiling: str | None,
        suite_wide: bool = False,
    ) -> "HistoryOptions":
        smallest = THRESHOLD if threshold is None else parse_percent(threshold)
        return cls(sources, branch, smallest, suite_wide, None if compiling is None else parse_percent(compiling))


def history(options: HistoryOptions) -> Analysis:
    """The one computation behind the terminal, the dashboard and the issues. Its notes tell what was left out."""
    accepted = read_accepted()
    damaged: list[str] = []
    timelines, notes = load_timelines(options.sources, options.branch, damaged.extend, options.keep)
    answers = options.remembered(timelines)
    for store in filter(is_store, dict.fromkeys(options.sources)):
        sound, unread = read_answers(store)
        answers += sound
        damaged += unread
    analysis = analyse(timelines, options.threshold, options.suite_wide, accepted, options.compile_threshold, answers)
    analysis.notes[:0] = damaged + notes
    analysis.damaged = damaged
    return analysis


def how_to_confirm(analysis: Analysis, sources: list[str]) -> list[str]:
    """Only a store can keep the answers."""
    suspected = [one for alert in analysis.alerts() for one in alert.changes if one.status == "suspected"]
    stores = [redact(source) for source in sources if len(sources) == 1 and is_store(source)]
    commands = dict.fromkeys(one.confirmation(store) for store in stores for one in suspected if not one.answer.outcome)
    return [f"To confirm or clear what is suspected: {command}" for command in commands if command]
