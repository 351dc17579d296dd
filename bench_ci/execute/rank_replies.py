"""One reply from those of all ranks: the slowest time, the largest size and the worst check."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from bench_ci import protocol
from bench_ci.protocol import Check, Finished, Inspection, Mismatch, Outputs, OwnMetric, Warm
from bench_ci.util.grouping import grouped

Value = TypeVar("Value")


def merged(request: object, replies: list[Any]) -> Any:
    match request:
        case protocol.FirstCall() | protocol.Batch() | protocol.ReadLeak():
            return max(replies)
        case protocol.DeviceTime():
            return None if None in replies else max(replies)
        case protocol.TimeCalls():
            return [max(seconds) for seconds in zip(*replies, strict=True)]
        case protocol.TimeOutsideCollectives():
            return [seconds for (seconds,) in replies]
        case protocol.PairedBatch():
            return max(replies, key=lambda one: one.seconds)
        case protocol.WarmUp():
            return _warm(replies)
        case protocol.Inspect():
            return _inspection(replies)
        case protocol.ReadMetrics():
            return _metrics(replies)
        case protocol.CheckOutputs():
            return _outputs(replies)
        case protocol.CompareOutputs():
            return _compared(replies)
        case protocol.Profile():
            return {name: max(rows) for name, rows in _by_key(replies).items()}
        case protocol.FindSites():
            return {name: max(sites, key=len) for name, sites in _by_key(replies).items()}
        case protocol.Finish():
            return _finished(replies)
    assert not any(replies), f"the ranks' replies to {request} have no rule"
    return None


def _by_key(tables: Iterable[Mapping[str, Value]]) -> dict[str, list[Value]]:
    items = grouped((item for table in tables for item in table.items()), lambda item: item[0])
    return {key: [value for _, value in some] for key, some in items.items()}


def _notes(of_ranks: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(note for notes in of_ranks for note in notes))


def _warm(warm: list[Warm]) -> Warm:
    return replace(max(warm, key=lambda one: one.cost), settled=all(one.settled for one in warm))


def _metrics(of_ranks: Iterable[dict[str, OwnMetric]]) -> dict[str, OwnMetric]:
    return {
        name: replace(some[0], value=statistics.fmean(one.value for one in some))
        for name, some in _by_key(of_ranks).items()
    }


def _inspection(inspections: list[Inspection]) -> Inspection:
    """The work that a call declares is that of rank 0."""
    profiles = [one.profile for one in inspections if one.profile]
    profile = None
    if len(profiles) == len(inspections):
        concurrent = any(one.concurrent for one in profiles)
        profile = replace(profiles[0], parallel=True, concurrent=concurrent, other_ranks=profiles[1:])
    readings = _by_key(one.readings for one in inspections)
    return replace(
        inspections[0],
        notes=_notes(one.notes for one in inspections),
        readings={name: max(values) for name, values in readings.items()},
        cold_start=max((one.cold_start for one in inspections if one.cold_start is not None), default=None),
        imported=_notes(one.imported for one in inspections),
        profile=profile,
        metrics=_metrics(one.metrics for one in inspections),
    )


def _findings(of_ranks: list[dict[str, Check]]) -> dict[str, Check]:
    fine = Check("pass")
    return {kind: Check.of_ranks([one.get(kind, fine) for one in of_ranks]) for kind in _by_key(of_ranks)}


def _outputs(outputs: list[Outputs]) -> Outputs:
    return Outputs(
        Check.of_ranks([one.accuracy for one in outputs]),
        _notes(one.notes for one in outputs),
        None if any(one.findings is None for one in outputs) else _findings([one.findings or {} for one in outputs]),
        any(one.can_change_values for one in outputs),
    )


def _compared(found: list[Any]) -> Check | Mismatch:
    if open := [one for one in found if isinstance(one, Mismatch)]:
        return Mismatch(any(one.starts_differ for one in open), any(one.random for one in open))
    return Check.of_ranks(found)


def _finished(finished: list[Finished]) -> Finished:
    warnings = _notes(one.device_state.get("warnings", []) for one in finished)
    state = finished[0].device_state | ({"warnings": warnings} if warnings else {})
    return Finished(finished[0].calls, _findings([one.findings for one in finished]), state)
