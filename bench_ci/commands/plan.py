"""The jobs for a CI matrix."""

from pathlib import Path

from bench_ci.execute.repository import ask
from bench_ci.model.plan import Plan
from bench_ci.model.results import Results
from bench_ci.plan.jobs import make_plan


def plan(matrix: Path, labels: list[str] | None, history: list[Results]) -> Plan:
    """`history` has the durations that balance the shards."""
    return make_plan(matrix, labels, history, ask(Path(), "rev-parse", "--verify", "HEAD"))
