"""What `gate --baseline` holds results against."""

from pathlib import Path
from typing import TYPE_CHECKING

from bench_ci.cli.sources import load_sources

if TYPE_CHECKING:
    from bench_ci.gate.judge import Standards
    from bench_ci.records.results import Results


def add_baseline(standards: "Standards", source: str, everything: "list[Results]") -> None:
    from bench_ci.store import find_baseline, is_store

    if not is_store(source):
        standards.baseline = load_sources([source])
        return
    one_for_each_device = {results.device: results for results in everything}.values()
    standards.baseline = [
        found for results in one_for_each_device for found in find_baseline(source, results, Path.cwd())
    ]
