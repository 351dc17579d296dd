"""A suite's summary in words."""

from bench_ci.model.units import show
from bench_ci.model.verdict import SuiteSummary


def suite_line(summary: SuiteSummary, name_device: bool = False) -> str:
    subject = summary.suite + (f"[{summary.settings}]" if summary.settings else "")
    subject += f" on {summary.device}" if name_device else ""
    passed = f"{summary.passed} of {summary.models} models pass ({summary.passed / summary.models:.0%})"
    means = [
        ("speedup", summary.speedup, "x"),
        ("compile", summary.compilation_time, "s"),
        ("memory ratio", summary.memory_ratio, "x"),
    ]
    parts = [passed + (f", {summary.unchecked} unchecked" if summary.unchecked else "")]
    parts += [f"{name} {show(mean.value, unit)} over {mean.models}" for name, mean, unit in means if mean]
    return f"{subject}: {'; '.join(parts)}."
