"""Targets in our format or another tool's."""

from pathlib import Path

from bench_ci.formats.dynamo_targets import read_imported_targets
from bench_ci.model.target import TargetFile
from bench_ci.targets.reading import read_targets


def load_targets(paths: list[Path]) -> list[TargetFile]:
    files = []
    for path in paths:
        imported = (
            read_imported_targets(path) if path.is_file() and path.suffix.lower() not in (".yaml", ".yml") else None
        )
        files += [imported] if imported else read_targets(path)
    return files
