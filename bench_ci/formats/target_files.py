"""Which targets a command is held to, in our format or another tool's."""

from pathlib import Path

from bench_ci.formats.dynamo_targets import read_imported_targets
from bench_ci.model.places import DEFAULT_TARGETS
from bench_ci.model.target import TargetFile, read_targets


def target_paths(given: Path | None, of_matrix: list[Path]) -> list[Path]:
    return (
        [given] if given else list(dict.fromkeys(of_matrix)) or ([DEFAULT_TARGETS] if DEFAULT_TARGETS.is_dir() else [])
    )


def load_targets(paths: list[Path]) -> list[TargetFile]:
    files = []
    for path in paths:
        imported = (
            read_imported_targets(path) if path.is_file() and path.suffix.lower() not in (".yaml", ".yml") else None
        )
        files += [imported] if imported else read_targets(path)
    return files
