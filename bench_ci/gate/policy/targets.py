"""Where head's targets, or its way of skipping, ask less than base's did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from bench_ci.model.base import spell
from bench_ci.model.metrics import COUNTED, METRICS, STANDARD, percentile_of
from bench_ci.model.results import PolicyChange, Results
from bench_ci.model.target import DEFAULT_TOLERANCE, Target, TargetFile
from bench_ci.model.units import convert, direction, show
from bench_ci.targets.matching import Located
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_scalars import Plain, resolved

_KNOWN = STANDARD | {name: METRICS[name] for name in COUNTED}


def changes_to_targets(base: list[TargetFile], head: list[TargetFile]) -> list[PolicyChange]:
    """Every device's, measured in this run or not. A target may move to another file unremarked."""
    before, now = _by_scope(base), _by_scope(head)
    added = defaultdict(list)
    for scope in now.keys() - before.keys():
        added[scope[:2]].append(now[scope])
    found = []
    for scope, old in before.items():
        rivals = [new for new in added[scope[:2]] if new.specificity > old.specificity and _overlap(old, new)]
        if scope not in now:
            found.append(PolicyChange(subject=_name(old), change="is removed"))
        for new in [*([now[scope]] if scope in now else []), *sorted(rivals, key=_name)]:
            if _is_looser(old.target, new.target):
                change = f"is loosened from {_describe(old.target)} to {_describe(new.target)}"
                found.append(PolicyChange(subject=_name(new), change=change))
        if scope in now:
            found += _raised_probes(old.file, now[scope].file)
    return [*found, *_excused(base, head)]


def newly_skipped(everything: list[Results]) -> list[PolicyChange]:
    """Cases that skip themselves as they run, where base's did not or may not have."""
    redefined = {name for results in everything for name in results.redefined}
    return [
        PolicyChange(subject=record.case.id, change=f"skips itself after this change: {record.reason}")
        for results in everything
        for record in results.cases
        if record.status == "skipped" and record.pairing
        if record.pairing.base.status == "ok" or record.case.benchmark in redefined
    ]


def _by_scope(files: list[TargetFile]) -> dict[tuple[str, ...], Located]:
    found: dict[tuple[str, ...], Located] = {}
    for file in files:
        for index, target in enumerate(file.document.targets):
            located = Located(target, file, index)
            settings = sorted((name, spell(value)) for name, value in target.case.items())
            case = located.case.id if target.exact else str(settings)
            found[target.benchmark, target.metric, _device(file).casefold(), case] = located
    return found


def _device(file: TargetFile) -> str:
    return "/".join(file.document.device.given.values()) or "every device"


def _name(located: Located) -> str:
    return f"{located.target.metric} target of {located.case.id} on {_device(located.file)}"


def _by_value(located: Located) -> Located:
    """1024 and 1024.0 may name the same case."""
    case = {name: resolved(Plain(spell(value))) for name, value in located.target.case.items()}
    return Located(located.target.model_copy(update={"case": case}), located.file, located.index)


def _overlap(old: Located, new: Located) -> bool:
    """Whether some case on some device answers to both."""
    old, new = _by_value(old), _by_value(new)
    pairs: list[tuple[Mapping[str, object], Mapping[str, object]]] = [
        (old.file.document.device.given, new.file.document.device.given),
        (old.target.case, new.target.case),
    ]
    if any(
        spell(one[key]).casefold() != spell(other[key]).casefold() for one, other in pairs for key in one.keys() & other
    ):
        return False
    return all(one.case.has(other.target.case) for one, other in ((old, new), (new, old)) if one.target.exact)


def _unit(target: Target) -> str:
    return target.unit or (_KNOWN[target.metric].unit if target.metric in _KNOWN else "")


def _tolerance(target: Target) -> float:
    exact = _unit(target) == "count" or target.metric in COUNTED
    return target.tolerance if target.tolerance is not None else 0.0 if exact else DEFAULT_TOLERANCE


def _is_looser(old: Target, new: Target) -> bool:
    """By the worst value that still passes. Where the direction is not known, any change may loosen it."""
    known = _KNOWN.get("latency" if percentile_of(old.metric) else old.metric)
    if not known and ((_unit(old) != _unit(new) and not old.better) or old.better not in (None, new.better)):
        return True
    try:
        value = convert(new.value, _unit(new), _unit(old))
    except InputError:
        return True
    better = known.better if known else old.better or direction(old.metric, _unit(old))
    if better is None:
        return value != old.value or _tolerance(new) > _tolerance(old)
    sign = 1 if better == "lower" else -1
    limits = old.value + sign * abs(old.value) * _tolerance(old), value + sign * abs(value) * _tolerance(new)
    return sign * (limits[1] - limits[0]) > 1e-9 * abs(limits[0])


def _describe(target: Target) -> str:
    return (
        f"{target.value:.{12 if target.metric in COUNTED else 6}g} {_unit(target)}".rstrip()
        + f" ± {100 * _tolerance(target):g}%"
    )


def _raised_probes(old: TargetFile, new: TargetFile) -> Iterator[PolicyChange]:
    """A machine that seems slower than the recorded one excuses a miss, so unchanged targets lose their bite."""
    if old.document.targets != new.document.targets:
        return  # `targets update` records the probes together with the values
    for name, rate in new.document.probes.items():
        if rate > old.document.probes.get(name, 0):
            yield PolicyChange(subject=f"probe {name} of {_device(new)}", change=f"is raised to {show(rate, '')}")


def _excused(base: list[TargetFile], head: list[TargetFile]) -> Iterator[PolicyChange]:
    before, now = ({name: why for file in files for name, why in file.expected.items()} for files in (base, head))
    for name, why in before.items():
        if name not in now:
            yield PolicyChange(subject=name, change="is no longer expected by the targets")
        elif now[name] and not why:
            yield PolicyChange(subject=name, change=f"is now expected to fail: {now[name]}")
