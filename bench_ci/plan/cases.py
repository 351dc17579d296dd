"""Expands matrix entries and the benchmarks found in them into cases."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench_ci.model.base import spell
from bench_ci.model.case import DEFAULTS, Case, Settings
from bench_ci.model.thresholds import overridden
from bench_ci.plan.matrix import Entry, Options
from bench_ci.plan.support import as_written, is_compiled, why_unsupported
from bench_ci.plan.what import Selection
from bench_ci.protocol import Benchmark, PytestTest, Scalar
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.secrets import redact
from bench_ci.util.yaml_scalars import SWITCHES, Plain, resolved

MAX_CASES = 100_000


@dataclass
class Planned:
    case: Case
    benchmark: Benchmark
    params: dict[str, Scalar]
    settings: Settings
    options: Options
    skip: str
    unapplied: set[str] = field(default_factory=set)
    """Settings that were asked of a pytest test, which runs as written."""
    on_base: "Planned | None" = None
    """In a comparison, the case as base's own files plan it, if they may ask more of it."""

    @property
    def imports_compiler(self) -> bool:
        return is_compiled(self.settings) or bool(self.benchmark.test and self.benchmark.test.imports_compiler)

    @property
    def checks_accuracy(self) -> bool:
        return self.benchmark.accuracy if self.options.accuracy is None else self.options.accuracy

    @property
    def tolerance(self) -> float:
        return (self.benchmark.tolerance if self.options.tolerance is None else self.options.tolerance) or 0.0

    @property
    def thresholds(self) -> dict[str, float]:
        return overridden(self.benchmark.thresholds, self.options.threshold)

    @property
    def own_percentiles(self) -> list[float]:
        return self.benchmark.percentiles if self.options.percentiles is None else self.options.percentiles

    @property
    def percentiles(self) -> list[float]:
        return sorted({*self.own_percentiles, *(self.on_base.percentiles if self.on_base else ())})

    @property
    def recorded_options(self) -> dict[str, Any]:
        options = self.options.model_dump(exclude_defaults=True, exclude={"timeout", "known_failure", "threshold"})
        test = self.benchmark.test
        return options | ({"pytest_args": list(map(redact, test.arguments))} if test and test.arguments else {})

    @property
    def definition(self) -> str:
        """Changes whenever the same case id would measure something else."""
        shaping = self.options.model_dump(mode="json", include={"compile", "env"}, exclude_defaults=True)
        return digest(self.benchmark.definition, json.dumps(shaping, sort_keys=True))

    @property
    def former_definition(self) -> str:
        shaping = self.options.model_dump_json(include={"compile", "env"}, exclude_defaults=True)
        return digest(f"{self.benchmark.former_definition}{shaping}")


@dataclass
class Choices:
    """What the command line and the runner add to every entry."""

    device: str = "cpu"
    runner: str = ""
    env: dict[str, str] = field(default_factory=dict)
    axes: dict[str, list[Scalar]] = field(default_factory=dict)
    params: dict[str, list[Scalar]] = field(default_factory=dict)


def expand(found: list[tuple[Selection, list[Benchmark]]], choices: Choices) -> list[Planned]:
    everything = [benchmark for _, benchmarks in found for benchmark in benchmarks]
    _require_known(choices.params, _parameters(everything), "--param", "parameter")
    if "ranks" in choices.axes:
        _require_ranks(everything, "--ranks")
    planned: dict[str, Planned] = {}
    combinations = 0
    for selection, benchmarks in found:
        _check_names(selection, benchmarks)
        # Counted before any is made, since excluded and repeated ones take their time too.
        combinations += _count(selection.entry, benchmarks, choices)
        if combinations > MAX_CASES:
            raise InputError(f"{selection.where()}: more cases than the limit of {MAX_CASES:,}")
        for one in _cases(selection, benchmarks, choices):
            first = planned.setdefault(one.case.id, one)
            first.unapplied |= one.unapplied
            if (first.options.model_dump(), first.benchmark.test) != (one.options.model_dump(), one.benchmark.test):
                raise InputError(
                    f"{selection.where()}: {one.case.id} is planned twice with different options; "
                    "tell the two apart with the axis `variant`"
                )
    return list(planned.values())


def require_unique_names(benchmarks: list[Benchmark]) -> None:
    files: dict[str, Path] = {}
    for benchmark in benchmarks:
        if benchmark.name in files:
            places = " and ".join(dict.fromkeys(map(str, (files[benchmark.name], benchmark.file))))
            raise InputError(f"two benchmarks are called '{benchmark.name}', in {places}; rename one")
        files[benchmark.name] = benchmark.file


def _cases(selection: Selection, benchmarks: list[Benchmark], choices: Choices) -> Iterator[Planned]:
    entry = selection.entry
    combinations = _combinations(entry, choices)
    shared = Options(env=choices.env).under(entry)
    for benchmark in _selected(entry, benchmarks):
        for asked in (one for combination in combinations for one in _with_ranks(combination, benchmark)):
            combination = as_written(asked, choices.device) if benchmark.test else asked
            for params in _product(_values(entry, benchmark, combination.size, choices)):
                facts = {"device": choices.device, "runner": choices.runner, **combination.model_dump(), **params}
                if any(_matches(rule, benchmark.name, facts) for rule in entry.exclude):
                    continue
                settings, options = combination, shared
                for override in entry.overrides:
                    if _matches(override.match, benchmark.name, facts):
                        changes = override.settings.model_dump(exclude_unset=True, exclude=set(choices.axes))
                        settings, options = settings.model_copy(update=changes), options.under(override)
                if benchmark.test:
                    yield _as_test(benchmark, benchmark.test, [asked, settings], options, choices)
                    continue
                skip = _why_not(benchmark, settings, choices.device)
                if not benchmark.ranks and settings.ranks > 1:
                    settings = settings.model_copy(update={"ranks": 1})
                named = params | {"ranks": settings.ranks} if benchmark.ranks else params
                yield Planned(Case.of(benchmark.name, named, settings), benchmark, params, settings, options, skip)


def _with_ranks(asked: Settings, benchmark: Benchmark) -> list[Settings]:
    if "ranks" in asked.model_fields_set or not benchmark.ranks:
        return [asked]
    return [asked.model_copy(update={"ranks": count}) for count in benchmark.ranks]


def _count(entry: Entry, benchmarks: list[Benchmark], choices: Choices) -> int:
    axes = _axes(entry, choices)
    sizes = axes.pop("size", [DEFAULTS["size"]])
    each = math.prod(map(len, axes.values()))
    times = Counter({size: count * each for size, count in Counter(sizes).items()})
    times.update(
        one.size if "size" in one.model_fields_set - choices.axes.keys() else sizes[0] for one in entry.include
    )
    return sum(
        count * math.prod(map(len, _values(entry, benchmark, size, choices).values())) * (len(benchmark.ranks) or 1)
        for benchmark in _selected(entry, benchmarks)
        for size, count in times.items()
    ) or sum(times.values())


def _selected(entry: Entry, benchmarks: list[Benchmark]) -> list[Benchmark]:
    return [one for one in benchmarks if is_selected(entry, one)]


def is_selected(entry: Entry, benchmark: Benchmark) -> bool:
    return any(_is_called(benchmark.name, pattern) for pattern in entry.select or ["*"])


def _values(entry: Entry, benchmark: Benchmark, size: Scalar, choices: Choices) -> dict[str, list[Scalar]]:
    declared = benchmark.full_params if size == "full" else benchmark.params
    given = entry.params | choices.params
    return {name: [_as_declared(value, own) for value in given.get(name, own)] for name, own in declared.items()}


def _as_declared(value: Scalar, declared: list[Scalar]) -> Any:
    """A benchmark that declares "3.10" gets that text, and one that declares only words gets `off` as a word."""
    is_word = value in SWITCHES and all(isinstance(one, str) and one != "None" for one in declared)
    return str(value) if isinstance(value, Plain) and (is_word or value in declared) else resolved(value)


def _axes(entry: Entry, choices: Choices) -> dict[str, list[Scalar]]:
    # torch_xla has no eager mode to speak of: code as written runs as lazy tensors.
    axes: dict[str, list[Scalar]] = {"backend": ["xla-lazy"]} if choices.device == "tpu" else {}
    axes |= entry.axes.model_dump(exclude_unset=True) | choices.axes  # type: ignore[attr-defined]
    return axes


def _as_test(
    benchmark: Benchmark, test: PytestTest, asked: list[Settings], options: Options, choices: Choices
) -> Planned:
    settings = as_written(asked[-1], choices.device)
    unapplied = {
        name for one in asked for name, value in one if value != getattr(as_written(one, choices.device), name)
    }
    # The marks were read under the runner's variables alone.
    skip = "" if test.conditional and options.env != choices.env else test.skip
    return Planned(Case.of(benchmark.name, {}, settings), benchmark, {}, settings, options, skip, unapplied)


def _is_called(name: str, pattern: str) -> bool:
    """The brackets in a test's name would otherwise be read as a glob's."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("[", "[[]"))


def _combinations(entry: Entry, choices: Choices) -> list[Settings]:
    combinations = list(_product(_axes(entry, choices)))
    for included in entry.include:
        combinations.append(combinations[0] | included.model_dump(exclude_unset=True, exclude=set(choices.axes)))
    return [Settings.model_validate(combination) for combination in combinations]


def _product(axes: Mapping[str, list[Scalar]]) -> Iterator[dict[str, Scalar]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _matches(rule: Mapping[str, list[Scalar]], benchmark: str, facts: Mapping[str, Scalar]) -> bool:
    return all(
        any(_is_called(benchmark, str(value)) for value in values)
        if name == "benchmark"
        else name in facts and spell(facts[name]) in map(spell, [*values, *resolved(values)])
        for name, values in rule.items()
    )


def _why_not(benchmark: Benchmark, settings: Settings, device: str) -> str:
    # To torch, and so to a benchmark, an AMD GPU is cuda.
    if not {device, "cuda" if device == "rocm" else device} & set(benchmark.devices):
        return f"runs only on {', '.join(benchmark.devices)}"
    if settings.mode not in benchmark.modes:
        return f"runs only in the mode {', '.join(benchmark.modes)}"
    if settings.dtype not in ("default", *benchmark.dtypes):
        return "declares no int8 form" if settings.dtype == "int8" else f"runs only in {', '.join(benchmark.dtypes)}"
    return why_unsupported(settings, device)


def _parameters(benchmarks: list[Benchmark]) -> set[str]:
    return {name for benchmark in benchmarks for name in benchmark.full_params}


def _require_known(given: Mapping[str, Any], known: set[str], place: str, noun: str) -> None:
    for name in sorted(given.keys() - known):
        hint = suggestion(name, known) if known else "these benchmarks have none"
        raise InputError(f"{place}: unknown {noun} '{name}'; {hint}")


def _require_ranks(benchmarks: list[Benchmark], place: str) -> None:
    if not any(one.ranks for one in benchmarks):
        raise InputError(f"{place}: no benchmark here is written for several ranks; give it @benchmark(ranks=[2])")


def _check_names(selection: Selection, benchmarks: list[Benchmark]) -> None:
    """A misspelt name would match nothing, and silently run other cases than were meant."""
    entry, names, parameters = selection.entry, [benchmark.name for benchmark in benchmarks], _parameters(benchmarks)
    _require_known(entry.params, parameters, selection.where("params"), "parameter")
    if any("ranks" in one.model_fields_set for one in (entry.axes, *entry.include)):
        _require_ranks(_selected(entry, benchmarks), selection.where())
    rules = [(("exclude", index), rule) for index, rule in enumerate(entry.exclude)]
    overrides = [(("overrides", index, "match"), override.match) for index, override in enumerate(entry.overrides)]
    patterns = [(selection.where("select", index), pattern) for index, pattern in enumerate(entry.select)]
    for place, rule in [*rules, *overrides]:
        for key, values in rule.items():
            where = selection.where(*place, key)
            _require_known(
                {key: values}, {"benchmark", "device", "runner", "ranks", *DEFAULTS, *parameters}, where, "key"
            )
            if key == "benchmark":
                patterns += [(where, str(value)) for value in values]
            elif key in DEFAULTS and key not in parameters:
                for value in values:
                    Settings.checked({key: value}, where)
    for where, pattern in patterns:
        if not any(_is_called(name, pattern) for name in names):
            raise InputError(f"{where}: no benchmark is called '{pattern}'; {suggestion(pattern, names)}")
