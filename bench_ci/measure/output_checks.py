"""Has fresh processes record a case's outputs, for its reference, its timed processes and base to be held against."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_ci import protocol
from bench_ci.execute.fork_server import Failure
from bench_ci.measure.arm import Arm
from bench_ci.measure.samples import as_check
from bench_ci.model.results import Check

# How many late calls base is given to show a fault that head has shown.
CONFIRMING_CALLS = 32
Judge = Callable[[list[Path]], protocol.Check | protocol.Mismatch]
"""Has a worker compare these recordings."""


def check_outputs(arms: list[Arm], folders: list[Path], save: bool) -> None:
    """Side by side. One that fails has recorded the cause."""
    with contextlib.ExitStack() as everything:
        started = []
        for arm, folder in zip(arms, folders, strict=True):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            process = everything.enter_context(contextlib.ExitStack())
            with contextlib.suppress(Failure), arm.blamed():
                worker = process.enter_context(arm.start(seed=0))
                reply = worker.send(protocol.CheckOutputs(folder, folder / "calls.pt" if save else None))
                started.append((arm, process, reply, folder))
        for arm, process, reply, folder in started:
            with contextlib.suppress(Failure), arm.blamed(), process:
                arm.samples.add_outputs(reply(), folder)


def record_changed_values(arm: Arm) -> None:
    """In a process of its own, so that no cache can answer, and so that code which refuses them costs nothing."""
    if arm.samples.can_change_values and arm.samples.expected:
        try:
            with arm.start(seed=0) as worker:
                worker.ask(protocol.RecordChangedValues(arm.samples.expected))
        except Failure as failure:
            arm.samples.note(f"fails on other input values, so it was not checked for stale caches: {failure.reason}")


def against_base(base: Arm, head: Arm, folders: list[Path], judge: Judge, after: int = 0) -> Check:
    """Nearly always the first recordings agree. Only where they do not is it worth finding out why.

    With `after`, those are made anew, and the second call that is compared follows that many others.
    """
    first = [folder / "calls.pt" for folder in folders]
    later = {name: folders[0] / f"{name}.pt" for name in ("base", "head", "float64", "again")}
    given = folders[0] / "given.pt"

    def record(arm: Arm, file: Path, seed: int = 0, own_import: bool = False, **options: Any) -> None:
        with arm.start(seed, own_import) as worker:
            worker.ask(protocol.RecordOutputs(file, after=after, **options))

    try:
        for arm, file in zip((base, head), first, strict=True) if after else ():
            record(arm, file)
        found = judge(first)
        if isinstance(found, protocol.Mismatch):
            # Another seed shows which of base's tensors are drawn, and which are computed.
            handed = found.starts_differ
            alike: dict[str, Any] = {
                "seed": int(handed),
                "given": given if handed else None,
                "dropout": not found.random,
            }
            if handed or found.random:
                record(base, later["base"], unlike=first[0] if handed else None, **alike)
                record(head, later["head"], **alike)
            # Forks of one template agree even on what the import drew without a seed.
            record(base, later["again"], own_import=True, **alike)
            if not after:
                with contextlib.suppress(Failure):  # without float64, the sides are compared directly
                    record(base, later["float64"], float64=True, **alike)
            found = judge([*first, *later.values()])
        assert isinstance(found, protocol.Check)
        return as_check(found)
    except Failure as failure:
        return Check(status="incomparable", reason=f"head's output could not be held against base's: {failure.reason}")
    finally:
        for file in (*first, *later.values(), given):
            file.unlink(missing_ok=True)


def try_on_base(base: Arm, calls: int) -> None:
    """What head has shown may be in base too: by chance, after as many calls, or with changed values."""
    if folder := base.samples.expected:
        check_outputs([base], [folder], save=False)
        record_changed_values(base)
        with base.blamed(), base.start() as worker:
            worker.send(protocol.FirstCall(folder))
            base.samples.add_findings(worker.ask(protocol.Finish(calls, CONFIRMING_CALLS)).findings)
