"""One case on both sides of a comparison: its arms, and all that is checked of them besides their time."""

import contextlib
import dataclasses
import math
import re
import statistics
import uuid
from collections.abc import Iterator
from pathlib import Path

from bench_ci import protocol
from bench_ci.execute.fork_server import Failure, Worker
from bench_ci.execute.side import Side
from bench_ci.execute.topology import spare_cpus
from bench_ci.gate.added import redeclared
from bench_ci.measure import output_checks, stragglers
from bench_ci.measure.arm import Arm
from bench_ci.measure.launcher import Launcher
from bench_ci.measure.profiles import changed_operators, is_disturbed, keep_trace, profile
from bench_ci.measure.recording import new_case_result
from bench_ci.measure.samples import Samples
from bench_ci.measure.templates import Templates
from bench_ci.measure.versions import Sides
from bench_ci.measure.work_changes import MOST_OF_A_KIND, work_changes
from bench_ci.model.metrics import percentile_name
from bench_ci.model.places import TRACE_SUFFIX
from bench_ci.model.results import Check, Outcome, Pairing
from bench_ci.plan.cases import Planned
from bench_ci.plan.support import is_compiled
from bench_ci.stats.sequential import ratios

# Building a model takes more memory than running it, and the check holds several copies of what the calls change.
MEMORY_HEADROOM, CHECK_HEADROOM = 1.5, 12
LATE_SECONDS = 3.0


class CasePair:
    def __init__(
        self, launcher: Launcher, sides: Sides, templates: Templates, planned: Planned, device: protocol.Description
    ) -> None:
        self._launcher, self._sides, self.planned, self._device = launcher, sides, planned, device
        self._templates = templates
        self.launch = launcher.launch(planned)
        self.record = new_case_result(planned, launcher, device.timer)
        self.pairing = self.record.pairing = Pairing(base=Outcome(), compiled=is_compiled(planned.settings))
        self.pairing.base.thresholds = (planned.on_base or planned).thresholds
        self.base, self.head = (Samples(planned, one, compared=True) for one in (self.pairing.base, self.record))
        self.inspections = 0
        self.cache = 0
        """Which inspection's compiler cache the timed workers use."""
        self.totals = 0.0
        """The seconds of long batches that each side needs in the next round."""
        self.needs_totals = False
        """Whether the last checkpoint asked for more of them."""
        self.bounded = False
        """Whether a large slowdown has been ruled out."""
        self.closed = False
        self._on_base: Planned | None = None
        """The case as base's own file defines it, where head's file does not run there."""
        self._tried_on_base: set[str] = set()
        self._compared_late = False
        self._files: list[str] = []

    def arms(self, flip: int = 0, cache: int | None = None) -> list[Arm]:
        """Base then head, or the reverse when `flip` is odd."""
        sides, build = self._sides, self.cache if cache is None else cache

        def arm(samples: Samples, side: Side, planned: Planned) -> Arm:
            @contextlib.contextmanager
            def start(seed: int | None = None, own_import: bool = False) -> Iterator[Worker]:
                if sides.definitions and side is sides.base:
                    sides.definitions.use(own=self._on_base is not None)
                # Base's template has imported head's file.
                template = None if self._on_base or own_import else self._templates.of(side)
                with self._launcher.case_worker(side, self.launch, planned, template, build, seed) as worker:
                    yield worker

            return Arm(samples, start)

        base = arm(self.base, sides.base, self._on_base or self.planned)
        return [base, arm(self.head, sides.head, self.planned)][:: -1 if flip % 2 else 1]

    def derive(self) -> None:
        self.base.derive()
        self.head.derive(self.base if self.base.ok else None)

    def check_first(self) -> None:
        self.inspections, definitions, both = 1, self._sides.definitions, (self.base, self.head)
        with contextlib.suppress(Failure):
            self.arms()[0].inspect(first=True)
        if not self.base.ok:
            self._fall_back_on_own_file()
        elif definitions and self.planned.benchmark.name in definitions.redefined:
            self.head.note("has another definition than on base. Both sides ran head's, so that change is not measured")
        self.arms()[1].inspect(first=True)
        self.pairing.compiled |= any(one.compiled for one in both)
        if self.base.ok:
            self._note_imports()
            self._hold_to_base_s_metrics()
            self.pairing.alternated = self._device.exclusive or not self._fits(MEMORY_HEADROOM)
            if all(one.compiled and not one.cold_starts for one in both):
                self.inspect_again()  # to time the library's own compilation
        if self.pairing.alternated:
            self.head.note("ran as whole processes in turn, since the device cannot hold both sides; that is noisier")
        if folders := self._output_folders():
            self._check_outputs(folders)

    @property
    def profiles(self) -> list[protocol.WorkProfile]:
        return [one.inspection.profile for one in (self.base, self.head) if one.inspection and one.inspection.profile]

    def forget_profiles(self) -> None:
        """They are most of the memory that a case takes here."""
        for inspection in filter(None, (self.base.inspection, self.head.inspection)):
            inspection.profile = None

    @property
    def parallel(self) -> bool:
        """Whether it may need all of its cores."""
        return len(self.profiles) < 2 or any(one.parallel or one.concurrent for one in self.profiles)

    def compare_work(self, opened: set[str], may_be_same: bool) -> None:
        """`opened` has the files that differ between the sides, and that its processes have opened."""
        self._files = [f"it opens {name}, which differs" for name in sorted(opened)[:MOST_OF_A_KIND]]
        if len(self.profiles) == 2:
            old, new = self.profiles
            self.pairing.work_changes = [*work_changes(old, new), *self._files]
            unseen = any(one.concurrent for one in self.profiles) or self._on_base
            self.pairing.same_kernels = self.launch.device == "cpu" and old.generated == new.generated != []
            self.pairing.same_work = may_be_same and not (unseen or self.pairing.work_changes)

    def inspect_again(self) -> None:
        for arm in self.arms(flip=self.inspections, cache=self.inspections):
            arm.inspect(first=False)
        self.inspections += 1

    def _fits(self, headroom: float) -> bool:
        needed = headroom * sum(self.base.readings["peak_memory"] + self.head.readings["peak_memory"])
        needed *= max(self.launch.local_ranks, 1) if self.launch.device == "cpu" else 1
        return not 0 < self._device.free_memory < needed

    def _fall_back_on_own_file(self) -> None:
        """Head may have renamed what its benchmark calls."""
        definitions, outcome = self._sides.definitions, self.pairing.base
        if not definitions:
            return
        try:
            own = definitions.on_base(self.planned)
        except Failure:
            return  # whether base has the case is not known, so it is not new
        if own and definitions.differ:
            self._on_base = dataclasses.replace(self.planned, benchmark=own)
            outcome.status, outcome.reason, outcome.log, cause = "ok", "", "", outcome.reason
            with contextlib.suppress(Failure):
                self.arms()[0].inspect(first=True)
                self.head.note(f"ran from base's own file on base, where head's does not run: {cause}")
        self.pairing.new = own is None or outcome.status == "skipped"

    def _hold_to_base_s_metrics(self) -> None:
        """Both sides run head's file, which could otherwise drop a metric, or turn it round, unseen."""
        definitions, declared, now = self._sides.definitions, self.base.own.declared, self.head.own.declared
        if definitions and not self._on_base and (own := definitions.with_other_metrics(self.planned, bool(declared))):
            self._on_base = dataclasses.replace(self.planned, benchmark=own)
            # With samples of its own, since base's file need not run on base for the rest to be compared.
            arm = Arm(Samples(self._on_base, Outcome()), self.arms()[0].start)
            try:
                arm.inspect(first=True)
                declared = arm.samples.own.declared
            except Failure as failure:
                self.head.note(f"fails in base's own file, so changes to its metrics are not listed: {failure.reason}")
            self._on_base = None
            reasons = {name: redeclared(one, now.get(name)) for name, one in declared.items()}
            self.pairing.redeclared = {name: reason for name, reason in reasons.items() if reason}
        # A new metric brings its threshold with it.
        earlier = self.planned.on_base.percentiles if self.planned.on_base else []
        new = {*now, *map(percentile_name, self.planned.percentiles)} - {*declared, *map(percentile_name, earlier)}
        self.pairing.base.thresholds |= {name: one for name, one in self.record.thresholds.items() if name in new}

    def _note_imports(self) -> None:
        for samples in (self.base, self.head):
            samples.outcome.imported = samples.inspection.imported if samples.inspection else []
        of_software = self._sides.same_source or self._sides.base.repinned or self._sides.head.repinned
        if not of_software and not (self.record.imported and self.pairing.base.imported):
            self.head.note("imported nothing from the checkout, so both sides may have run the same code")

    def _output_folders(self) -> list[Path]:
        """Base's and head's, or none."""
        found = (self._launcher.outputs_folder(side, self.planned) for side in (self._sides.base, self._sides.head))
        return [folder for folder in found if folder]

    def _check_outputs(self, folders: list[Path]) -> None:
        arms, wanted, cores = self.arms(), self.planned.benchmark.compare_outputs, self.launch.cores
        if not wanted:
            self.head.note("opts out of comparing its outputs with base's")
        # Two pools of threads on the same cores would spin away each other's time.
        cores_suffice = not self.parallel or len(spare_cpus(self._launcher.topology, cores)) >= len(cores.cpus)
        roomy = cores_suffice and self._fits(CHECK_HEADROOM)
        together = self.base.ok and roomy and not self.pairing.alternated
        for group in [(0, 1)] if together else [(index,) for index, one in enumerate(arms) if one.samples.ok]:
            output_checks.check_outputs([arms[at] for at in group], [folders[at] for at in group], save=wanted)
        if not self.head.ok:
            raise Failure(self.record.reason)
        output_checks.record_changed_values(arms[1])
        if wanted and self.base.ok:
            self.pairing.outputs = self._against_base()

    def _against_base(self, after: int = 0) -> Check:
        def judge(files: list[Path]) -> protocol.Check | protocol.Mismatch:
            with self._launcher.worker(self._sides.head, self.launch, self.planned) as worker:
                return worker.ask(protocol.CompareOutputs(files, self.planned.tolerance))

        base, head = self.arms()
        return output_checks.against_base(base, head, self._output_folders(), judge, after)

    @property
    def _late_calls(self) -> int:
        """As many as head has made, unless it is so much quicker that base would need minutes for them."""
        affordable = int(LATE_SECONDS / max(statistics.median(self.base.latencies[-1]), 1e-9))
        return min(self.head.most_calls, max(affordable, self.base.most_calls))

    def follow_up_findings(self) -> None:
        """Of calls that do not repeat each other."""
        if untried := self.head.findings.keys() - self.base.findings.keys() - self._tried_on_base:
            self._tried_on_base |= untried
            output_checks.try_on_base(self.arms()[0], self._late_calls)
        # Where base's own calls drift, head's late call can only be held against base's.
        drifts = self.head.findings.keys() & self.base.findings.keys() & {"varies", "late"}
        if drifts and not self._compared_late and self.pairing.outputs and self.pairing.outputs.status == "pass":
            self._compared_late = True
            self.pairing.outputs = self._against_base(after=self._late_calls)

    def explain(self, folder: Path | None) -> None:
        """Keeps its traces under `folder`."""
        # With samples of their own, so that a failing profiler cannot turn a regression into something else.
        arms = [Arm(Samples(self.planned, Outcome()), one.start) for one in self.arms()]
        traces = [side.scratch / "trace.json" for side in (self._sides.base, self._sides.head)]
        try:
            if self.pairing.alternated:
                base, head = [profile([arm], [trace])[0] for arm, trace in zip(arms, traces, strict=True)]
            else:
                base, head = profile(arms, traces)
        except Failure as failure:
            self.head.note(f"could not be profiled: {failure.reason}")
            return
        latencies = [statistics.median(one.latencies[-1]) for one in (self.base, self.head)]
        if not any(map(is_disturbed, (base.operators, head.operators), latencies)):
            self.pairing.operators = changed_operators(base.operators, head.operators)
        if len(self.profiles) == 2:
            old, new = self.profiles
            self.pairing.work_changes = [*work_changes(old, new, (base.sites, head.sites)), *self._files]
        slowdown = statistics.median(ratios(one).typical for one in self.pairing.rounds)
        seconds = math.expm1(slowdown) * latencies[0]
        readings = self.base.outside_collectives, self.head.outside_collectives
        self.pairing.work_changes = [*stragglers.slowed_rank(*readings, seconds), *self.pairing.work_changes]
        if folder:
            stem = re.sub(r"[^A-Za-z0-9]+", "-", self.planned.case.id.rpartition("::")[2]).strip("-")[:60]
            unique = uuid.uuid4().hex[:6]  # the artifacts of all shards and runners may end in one folder
            names = [f"traces/{stem}-{unique}-{side}{TRACE_SUFFIX}" for side in ("base", "head")]
            try:
                for trace, name in zip(traces, names, strict=True):
                    keep_trace(trace, folder / name)
                self.pairing.traces = names
            except OSError as error:
                self.head.note(f"has no trace: {error.strerror}")
