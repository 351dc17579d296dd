"""Verdicts: what the gate hands to the reports."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from bench_ci.model.command import Command

Verdict = Literal[
    "regressed", "wrong", "error", "missing", "inconclusive", "incomparable", "pass", "improved", "new", "skipped"
]
FAILING = ("wrong", "error", "missing", "regressed", "incomparable")
ACCEPTABLE = ("regressed", "incomparable")
"""What a deliberate change can cause, and a maintainer can accept."""
UNSURE = ("inconclusive",)
WORST_FIRST = (*FAILING, *UNSURE, "improved", "pass", "new", "skipped")
NOTHING_MEASURED = "Nothing was measured, and that is never a pass."
HEAD_SKIPS = "runs on base, but head skips it"


@dataclass(slots=True)
class Row:
    benchmark: str
    case: str
    device: str
    metric: str
    verdict: Verdict
    value: float | None = None
    unit: str = ""
    change: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""
    baseline: float | None = None
    """What `value` was held against: the target, or the base's value."""
    rerun: Command | None = None
    details: list[str] = field(default_factory=list)
    """Further lines: the end of a log, or the work that changed."""
    commit: str | None = None
    """In a history or a bisection, the first commit with the change."""
    raised_at: str | None = None
    """In a replay, the commit at which the change would first have been reported."""
    same_work: bool = False
    """In a comparison, the case passed because it does the same work and a large slowdown is ruled out."""
    traces: list[str] = field(default_factory=list)
    """Base's and head's trace, relative to the folder of the results file."""

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"rerun": str(self.rerun or "")}


@dataclass
class GeometricMean:
    device: str
    change: float
    low: float | None
    high: float | None
    cases: int
    left_out: int


@dataclass
class Mean:
    value: float
    models: int


@dataclass
class SuiteSummary:
    device: str
    suite: str
    settings: str
    models: int
    """Those that were planned and not skipped, so a crash or a lost result counts against the pass rate."""
    passed: int
    unchecked: int
    speedup: Mean | None
    compilation_time: Mean | None
    memory_ratio: Mean | None


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    geomeans: list[GeometricMean] = field(default_factory=list)
    suites: list[SuiteSummary] = field(default_factory=list)
    counts: list[Row] = field(default_factory=list)
    """Counts of work that nothing is held against. They decide nothing, and only the JSON has them."""
    compared: bool = False
    """Whether all of it is of comparisons, whose readers want the changes and not the values."""

    @property
    def measured(self) -> bool:
        return any(row.verdict == "pass" or (row.value is not None and row.verdict != "skipped") for row in self.rows)

    @property
    def verdict(self) -> Literal["pass", "inconclusive", "fail"]:
        verdicts = {row.verdict for row in self.rows}
        if not self.measured or verdicts.intersection(FAILING):
            return "fail"
        return "inconclusive" if verdicts.intersection(UNSURE) else "pass"

    def fails(self, strict: bool) -> bool:
        return self.verdict == "fail" or (strict and self.verdict == "inconclusive")

    def as_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "verdict": self.verdict,
            "rows": [row.as_json() for row in (*self.rows, *self.counts)],
            "notes": self.notes,
            "geomeans": [vars(mean) for mean in self.geomeans],
            "suites": [asdict(summary) for summary in self.suites],
        }
