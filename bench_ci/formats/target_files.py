"""Which targets a command is held to, in our format or another tool's."""

from pathlib import Path

from bench_ci.formats.dynamo_targets import read_foreign_targets
from bench_ci.records.places import DEFAULT_TARGETS
from bench_ci.records.targets import TargetFile, read_targets


def target_paths(given: Path | None, of_matrix: list[Path]) -> list[Path]:
    return (
        [given] if given else list(dict.fromkeys(of_matrix)) or ([DEFAULT_TARGETS] if DEFAULT_TARGETS.is_dir() else [])
    )


def load_targets(paths: list[Path]) -> list[TargetFile]:
    files = []
    for path in paths:
        foreign = (
            read_foreign_targets(path) if path.is_file() and path.suffix.lower() not in (".yaml", ".yml") else None
        )
        files += [foreign] if foreign else read_targets(path)
    return files
