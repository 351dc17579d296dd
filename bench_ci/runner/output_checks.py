"""Has fresh processes record a case's outputs, for its reference, its timed processes and base to be held against."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_ci.records.results import Check
from bench_ci.runner.processes import Failure
from bench_ci.runner.tally import as_check
from bench_ci.runner.turns import Player

# How many late calls base is given to show a fault that head has shown.
CONFIRMING_CALLS = 32
Judge = Callable[[list[Path]], dict[str, Any]]
"""Has a worker compare these recordings."""


def check_outputs(players: list[Player], folders: list[Path], save: bool) -> None:
    """Side by side. One that fails has recorded the cause."""
    with contextlib.ExitStack() as stack:
        children = []
        for player, folder in zip(players, folders, strict=True):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with contextlib.suppress(Failure), player.blamed():
                child = stack.enter_context(player.start())
                child.send("check_outputs", folder=str(folder), save=str(folder / "calls.pt") if save else None)
                children.append((player, child, folder))
        for player, child, folder in children:
            with contextlib.suppress(Failure), player.blamed():
                player.tally.add_outputs(child.answer(), folder)


def record_changed_values(player: Player) -> None:
    """In a process of its own, so that no cache can answer, and so that code which refuses them costs nothing."""
    if player.tally.can_change_values:
        with contextlib.suppress(Failure), player.start() as child:
            child.ask("record_changed_values", folder=str(player.tally.expected))


def against_base(base: Player, head: Player, folders: list[Path], judge: Judge) -> Check:
    """Nearly always the first recordings agree. Only where they do not is it worth finding out why."""
    first = [folder / "calls.pt" for folder in folders]
    later = {name: folders[0] / f"{name}.pt" for name in ("base", "head", "float64", "again")}
    given = folders[0] / "given.pt"
    try:
        found = judge(first)
        if "check" not in found:
            # Another seed shows which of base's tensors are drawn, and which are computed.
            seed, handed = int(found["handover"]), str(given) if found["handover"] else None

            def record(player: Player, name: str, **options: Any) -> None:
                with player.start(seed=seed) as child:
                    child.ask(
                        "record_outputs", save=str(later[name]), dropout=not found["random"], given=handed, **options
                    )

            if handed or found["random"]:
                record(base, "base", unlike=handed and str(first[0]))
                record(head, "head")
            record(base, "again")
            with contextlib.suppress(Failure):  # without float64, the sides are compared directly
                record(base, "float64", float64=True)
            found = judge([*first, *later.values()])
        return as_check(found["check"])
    except Failure as failure:
        return Check(status="incomparable", reason=f"head's output could not be held against base's: {failure.reason}")
    finally:
        for file in (*first, *later.values(), given):
            file.unlink(missing_ok=True)


def try_on_base(base: Player, calls: int) -> None:
    """What head's timed process has shown may be in base too, after as many calls or with changed values."""
    record_changed_values(base)
    with base.blamed(), base.start() as child:
        child.send("first_call", outputs=base.tally.expected and str(base.tally.expected))
        base.tally.add_findings(child.ask("finish", after=calls, repeats=CONFIRMING_CALLS))
