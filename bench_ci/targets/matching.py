"""Finds the target of each case and metric on one device."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.metrics import STANDARD, least_threshold
from bench_ci.model.results import CaseResult, Measurement
from bench_ci.model.target import DEFAULT_TOLERANCE, Target, TargetFile
from bench_ci.model.units import convert
from bench_ci.targets.expectation import Expectation
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_scalars import resolved


@dataclass
class Located:
    target: Target
    file: TargetFile
    index: int

    @property
    def where(self) -> str:
        return self.file.locate(self.index)

    @property
    def specificity(self) -> tuple[int, bool, int]:
        return len(self.file.document.device.given), self.target.exact, len(self.target.case)

    @property
    def case(self) -> Case:
        return Case(benchmark=self.target.benchmark, settings=self.target.case)

    def misfit(self, measured: Measurement, record: CaseResult) -> str:
        """A metric of the user's own may have changed its meaning since the target was set."""
        if not record.is_added(measured):
            return ""
        if self.target.better not in (None, measured.better):
            return f"is now better when {measured.better}, unlike its target at {self.where}"
        try:
            self.expectation(measured, record)
        except InputError:
            return f"is in '{measured.unit}', and its target at {self.where} in '{self.target.unit}'"
        return ""

    def expectation(self, measured: Measurement, record: CaseResult | None = None) -> Expectation:
        record = record or CaseResult(case=self.case)
        target = self.target
        unit = target.unit or (STANDARD[target.metric].unit if target.metric in STANDARD else measured.unit)
        try:
            value = convert(target.value, unit, measured.unit)
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from error
        tolerance = default_tolerance(record, measured) if target.tolerance is None else target.tolerance
        return Expectation(value, tolerance, probes=self.file.document.probes, exact=record.is_count(measured))


def default_tolerance(record: CaseResult, measured: Measurement) -> float:
    least = least_threshold(measured.metric, record.is_added(measured))
    return record.threshold(measured.metric, DEFAULT_TOLERANCE, least, record.is_exact(measured))


def _composed(text: Any) -> Any:
    """An editor may save an accent as a mark of its own, which an imported name never has."""
    return unicodedata.normalize("NFC", text) if isinstance(text, str) else text


class DeviceTargets:
    def __init__(self, files: list[TargetFile], device: Device, cases: Iterable[Case]) -> None:
        self.files = [file for file in files if file.document.device.matches(device)]
        self.by_case: dict[str, dict[str, Located]] = defaultdict(dict)
        """By case id, then by metric."""
        self.unmatched: list[Located] = []
        self.uses: dict[int, int] = {}
        """How many cases each target matches, by its `id`."""
        by_id = {case.id: case for case in cases}
        # Cases by benchmark, and by benchmark and setting, so that many targets do not each scan many cases.
        index: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name, case in by_id.items():
            for key in [(), *case.chosen.items()]:
                index[(case.benchmark, *key)].append(name)
        composed = all(unicodedata.is_normalized("NFC", name) for name in by_id)
        for file in self.files:
            for position, target in enumerate(file.document.targets):
                if composed and not unicodedata.is_normalized("NFC", f"{target.benchmark} {target.case}"):
                    settings = {_composed(name): _composed(value) for name, value in target.case.items()}
                    target = target.model_copy(update={"benchmark": _composed(target.benchmark), "case": settings})
                # 3.10 is a text where some case has that text, and otherwise a number.
                wanted = {
                    name: value if index.get((target.benchmark, name, str(value))) else resolved(value)
                    for name, value in target.case.items()
                }
                located = Located(target.model_copy(update={"case": wanted}), file, position)
                if target.exact:
                    matching = [name] if (name := located.case.id) in by_id else []
                else:
                    narrowest = min(
                        (index[(target.benchmark, *key)] for key in [(), *located.case.chosen.items()]), key=len
                    )
                    matching = [name for name in narrowest if by_id[name].has(wanted)]
                self._assign(located, matching)

    def _assign(self, located: Located, matching: list[str]) -> None:
        metric = located.target.metric
        self.uses[id(located)] = len(matching)
        if not matching:
            self.unmatched.append(located)
        if len(matching) > 1 and not (metric in STANDARD and STANDARD[metric].portable):
            raise InputError(
                f"{located.where}: this {metric} target matches {len(matching)} cases, such as {matching[0]} and "
                f"{matching[1]}; name more settings under `case`, or add `exact: true`"
            )
        for name in matching:
            rival = self.by_case[name].setdefault(metric, located)
            if located.specificity > rival.specificity:
                self.by_case[name][metric] = located
            elif rival is not located and located.specificity == rival.specificity:
                raise InputError(f"{located.where}: {name} already has a {metric} target, at {rival.where}")
