"""Which of several results count, and which are lacking."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from bench_ci.model.attempts import leg, replaced
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import of_kind
from bench_ci.model.plan import MAX_JOBS
from bench_ci.model.results import UNMEASURED, CaseResult, Results, measured_at
from bench_ci.model.verdict import Row
from bench_ci.util.grouping import grouped

_BESIDE_TIME = set(of_kind("repeated", "exact", "checked", "unjudged"))
_ONE_NIGHT = timedelta(hours=12)


@dataclass
class Slot:
    """A planned case, with its result if it has one."""

    results: Results
    case: Case
    record: CaseResult | None
    joined: bool = False
    """Whether the result is made of imported rows that have different times."""


def slots(results: Results) -> list[tuple[str, Slot]]:
    found = [(record.case.id, Slot(results, record.case, record)) for record in results.cases]
    have = {name for name, _ in found}
    return found + [(case.id, Slot(results, case, None)) for case in results.planned if case.id not in have]


def newest(everything: list[Results]) -> dict[Device, list[Slot]]:
    """A later result of a case supersedes an earlier one. Where neither is later, both count."""
    kept: dict[Device, dict[str, list[Slot]]] = defaultdict(dict)
    for results in sorted(everything, key=measured_at):
        by_case = kept[results.device]
        order = {case.id: position for position, case in enumerate(results.planned)}
        for name, slot in sorted(slots(results), key=lambda item: order.get(item[0], len(order))):
            # Two runners of a plan may have the same processor, and one must not hide the other.
            key = f"{results.shard.runner} {name}" if results.shard.plan else name
            by_case.setdefault(key, []).append(slot)
    return {
        device: [slot for same in by_case.values() for one_leg in _by_leg(same) for slot in _current(one_leg)]
        for device, by_case in kept.items()
    }


def _by_leg(same: list[Slot]) -> list[list[Slot]]:
    """The legs of one workflow run are siblings, and the one that ends last does not supersede the others."""
    run = same[-1].results.job.run
    own = (slot for slot in same if run and slot.results.job.run == run)
    legs = grouped(own, lambda slot: (leg(slot.results), *sorted(slot.results.software.items())))
    return list(legs.values()) if len(legs) > 1 else [same]


def _current(same: list[Slot]) -> list[Slot]:
    """Of one case's results, oldest first. Imported rows that have their own times supersede only their own metrics."""
    last = same[-1]
    current = [slot for slot in same if measured_at(slot.results) == measured_at(last.results)]
    covered = set().union(*map(_imported_metrics, current))
    earlier = [slot for slot in same[: -len(current)] if _measured_together(slot.results, last.results)]
    while earlier and covered:
        slot = earlier.pop()
        old, new, metrics = slot.record, current[-1].record, _imported_metrics(slot)
        if not (old and new and metrics):
            # A failure of the whole case stands until the case is measured again, which its memory alone is not.
            again = covered - _BESIDE_TIME and covered >= set().union(*map(_imported_metrics, earlier))
            failed = old and old.status == "error" and slot.results.imported_from
            return [*current, slot] if failed and not again else current
        kept = [one for one in old.measurements if one.metric not in covered]
        check = None if "accuracy" in covered else old.accuracy
        if old.status == "error" and _unmeasured(old) - covered:
            return [*current, slot]
        if new.status != "error" and (kept or check):
            joined = {"status": "ok", "measurements": kept + new.measurements, "accuracy": check or new.accuracy}
            current[-1] = Slot(last.results, last.case, new.model_copy(update=joined), joined=True)
        covered |= metrics
    return current


def _measured_together(old: Results, new: Results) -> bool:
    """Without a commit, only the time tells."""
    commit = new.revision.commit
    return old.revision.commit == commit and (bool(commit) or measured_at(new) - measured_at(old) <= _ONE_NIGHT)


def _unmeasured(record: CaseResult) -> set[str]:
    return set(record.meta.get(UNMEASURED, "").split(",")) - {""}


def _imported_metrics(slot: Slot) -> set[str]:
    """Empty where the result speaks for the whole case."""
    if not (record := slot.record) or not slot.results.imported_from:
        return set()
    checked = {"accuracy"} if record.accuracy else set()
    return {one.metric for one in record.measurements} | checked | _unmeasured(record)


def counterparts(current: list[Slot], baseline: list[Slot]) -> dict[tuple[int, str], CaseResult]:
    """The baseline's result for each metric of a result, which is given by its `id`.

    Several legs of a workflow, or several files without times, may hold the same case.
    """
    sides: dict[tuple[str, str], tuple[list[Slot], list[Slot]]] = defaultdict(lambda: ([], []))
    for side, its_slots in enumerate((current, baseline) if baseline else ()):
        for slot in its_slots:
            for one in slot.record.measurements if slot.record and slot.record.status == "ok" else ():
                sides[slot.case.id, one.metric][side].append(slot)
    found = {}
    for (_, metric), (new, old) in sides.items():
        for position, slot in enumerate(new if old else ()):
            own = slot.results
            # The last of the best: by software, then by leg, then in order where both sides have as many.
            ranks = [
                (
                    one.results.software == own.software,
                    one.results.job.leg == own.job.leg,
                    at == position and len(old) == len(new),
                    at,
                )
                for at, one in enumerate(old)
            ]
            if record := old[max(ranks)[-1]].record:
                found[id(slot.record), metric] = record
    return found


def newest_commit(history: list[Results]) -> list[Results]:
    """From a store, each device's results for the commit that it measured last."""
    last = {results.device: results.revision.commit for results in sorted(history, key=measured_at)}
    return [results for results in history if results.revision.commit == last[results.device]]


def newest_attempts(everything: list[Results]) -> list[Results]:
    """A CI job that was run again replaces its earlier attempts, even if it was given another processor."""

    def job(results: Results) -> tuple[object, ...]:
        own = results.job
        return own.repository, own.run, own.name, results.shard.index, leg(results), *_split(results)

    jobs = grouped(everything, job)
    earlier = {name: replaced([(one.job.attempt, one.device) for one in runs]) for name, runs in jobs.items()}
    return [one for one in everything if (one.job.attempt, one.device) not in earlier[job(one)]]


def _split(results: Results) -> tuple[str, str, str, str, str, str, int]:
    """What the shards of one run share. They may run on different processor models, so that is left out."""
    shard, device = results.shard, results.device
    arch = device.arch if device.kind == "cpu" else ""
    return results.revision.commit, device.kind, arch, shard.runner, shard.fingerprint, shard.split, shard.count


def lost_shards(everything: list[Results]) -> list[Row]:
    """Without a plan, a shard is missed through the others of its runner."""
    plans: dict[tuple[str, str, str, str, str, str, int], list[Results]] = defaultdict(list)
    for results in everything:
        plans[_split(results)].append(results)
    rows = []
    for (*_, count), shards in plans.items():
        present = {results.shard.index for results in shards}
        lost = (index for index in range(1, count + 1) if index not in present)
        names = [f"shard {index}/{count}" for index in islice(lost, MAX_JOBS + 1)]
        names[MAX_JOBS:] = [f"{name}, and any later ones" for name in names[MAX_JOBS:]]
        for name in names:
            rows.append(Row(name, name, shards[0].device.id, "latency", "missing", reason="this shard has no results"))
    return rows


def lost_runners(everything: list[Results], asked: list[str] | None = None) -> list[Row]:
    """Each matrix's newest results name its runners, and all of those must have measured that commit."""
    latest = {tuple(results.shard.runners): results for results in sorted(everything, key=measured_at)}
    measured = {(results.shard.runner, results.revision.commit) for results in everything}
    lost = [
        name
        for runners, results in latest.items()
        for name in runners
        if (name, results.revision.commit) not in measured and name in (asked or runners)
    ]
    lost += [name for name in asked or () if name not in {runner for runner, _ in measured}]
    reason = "has no results of this commit; if that is meant, name the runners that are to be judged with --runner"
    names = [f"runner {name}" for name in dict.fromkeys(lost)]
    return [Row(name, name, "the whole run", "latency", "missing", reason=reason) for name in names]
