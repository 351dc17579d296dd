"""Settles a store's suspicions on this machine, by paired comparisons of their commits, and bisects the real ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bench_ci.commands.confirming import Confirming, needs_bisecting, needs_comparing, urgency
from bench_ci.commands.history import HistoryOptions, history
from bench_ci.execute import torchrun
from bench_ci.gate.rows import run_error
from bench_ci.history.analysis import Analysis
from bench_ci.history.answered import settle
from bench_ci.measure.context import RunContext
from bench_ci.measure.request import Limits, Request
from bench_ci.measure.selecting import select_in_working_tree
from bench_ci.model.alert import Change
from bench_ci.model.answer import Answer
from bench_ci.model.device import Device
from bench_ci.model.places import default_comparisons
from bench_ci.model.timeline import Timeline
from bench_ci.model.units import counted
from bench_ci.model.verdict import Report
from bench_ci.store.answers import write_answers
from bench_ci.store.location import is_store
from bench_ci.store.reading import refuse_damage
from bench_ci.util.commits import short
from bench_ci.util.errors import InputError
from bench_ci.util.grouping import grouped
from bench_ci.util.progress import Say
from bench_ci.util.secrets import redact


@dataclass
class ConfirmOptions:
    request: Request
    history: HistoryOptions
    """Its one source is the store."""
    limits: Limits
    bisecting: bool = True
    out: Path | None = None


def confirm(options: ConfirmOptions, say: Say, show: Callable[[Report], None]) -> Analysis:
    """Gives the history as it then stands. What to run comes from the request, and never from the store."""
    (store,) = options.history.sources
    if torchrun.current():
        raise InputError("confirm does not run under torchrun; start the alert's own compare and bisect commands there")
    if not is_store(store):
        raise InputError(f"--store: there is no store at {redact(store)}; `bench-ci run --store` creates one")
    analysis, notes, failures = history(options.history), [], []
    refuse_damage(analysis.damaged)
    device, runner, cases = _what_runs_here(options.request, say)
    here = [
        number
        for number, one in enumerate(analysis.timelines)
        if one.device.id == device.id and one.runner in ("", runner) and not cases.isdisjoint(one.ids)
    ]
    if not here:
        devices = ", ".join(one.name for one in analysis.timelines) or "no device"
        raise InputError(f"the store has no history of these cases on {device.id}; it has results of {devices}")
    for number in here:
        timeline, findings = analysis.timelines[number], analysis.findings[number]
        time, out = int(timeline.points[-1].seconds), options.out or default_comparisons()
        settling = _Settling(Confirming(lambda: options.request, options.limits, out, time, say, show), store, cases)
        found = sorted((one.change for one in findings), key=urgency)
        unresolved = [one.change for one in analysis.detections[number].unresolved(findings)]
        settling.look_for_mends(found, timeline)
        settling.compare(found, "that the history points to")
        # The other cases are only searched, for as long as the budget lasts.
        failures += settling.confirming.unmeasured
        settling.compare(unresolved, "whose noise could hide a slowdown")
        if options.bisecting:
            settling.bisect([*found, *unresolved])
        failures += [run_error("(range)", cause) for cause in settling.confirming.refusals]
        if undecided := sum(one.answer.outcome == "inconclusive" for one in unresolved):
            notes.append(f"Left undecided: {counted(undecided, 'case')} whose noise could hide a slowdown.")
    analysis = history(options.history)
    analysis.notes += [*notes, *(f"Not checked: {row.case}: {row.reason}" for row in failures)]
    analysis.failures = failures
    return analysis


def _what_runs_here(request: Request, say: Say) -> tuple[Device, str, set[str]]:
    """The device, the runner's name and the cases' ids."""
    with RunContext(request, say) as context:
        side, chosen = select_in_working_tree(context)
        described = context.launcher.describe(side, chosen.runnable)
    return Device(**described.device), chosen.shard.runner, {one.case.id for one in chosen.runnable}


@dataclass
class _Settling:
    confirming: Confirming
    store: str
    cases: set[str]

    def compare(self, changes: list[Change], which: str) -> None:
        for some in self._by_range(filter(needs_comparing, changes), f"comparing {{}} {which}"):
            self._keep(some, self.confirming.compare(some))

    def bisect(self, changes: list[Change]) -> None:
        for some in self._by_range(filter(needs_bisecting, changes), "bisecting {}"):
            self._keep(some, self.confirming.bisect(some))

    def look_for_mends(self, changes: list[Change], timeline: Timeline) -> None:
        """The nights that could not show a slowdown cannot show its end either."""
        newest = timeline.points[-1].commit
        hidden = [one for one in changes if one.status == "open" and one.evidence == "comparison" and one.bad != newest]
        widened = [replace(one, bad=newest, answer=Answer()) for one in hidden]
        for some in self._by_range(widened, "comparing {} that may have recovered"):
            pairs = zip(some, self.confirming.compare(some), strict=True)
            write_answers(
                self.store, [one.answered(said) for one, said in pairs if said.outcome in ("cleared", "blind")]
            )

    def _by_range(self, changes: Iterable[Change], doing: str) -> Iterable[list[Change]]:
        possible = (one for one in changes if one.ranged_rerun and one.case in self.cases)
        for (good, bad), some in grouped(possible, lambda one: (one.good, one.bad)).items():
            count = counted(len({one.case for one in some}), "case")
            self.confirming.say(f"{short(good)}..{short(bad)}: {doing.format(count)}")
            yield some

    def _keep(self, changes: list[Change], answers: list[Answer]) -> None:
        """At once, so that an interruption loses only the command under way."""
        for change, answer in zip(changes, answers, strict=True):
            settle(change, answer)
        write_answers(self.store, [one.answered(one.answer) for one in changes])
