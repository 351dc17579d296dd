"""Finds and reads targets files."""

from pathlib import Path

from bench_ci.model.places import DEFAULT_TARGETS
from bench_ci.model.target import TargetFile, TargetsDocument
from bench_ci.util.errors import InputError
from bench_ci.util.yaml_file import YamlFile


def target_paths(given: Path | None, of_matrix: list[Path]) -> list[Path]:
    return (
        [given] if given else list(dict.fromkeys(of_matrix)) or ([DEFAULT_TARGETS] if DEFAULT_TARGETS.is_dir() else [])
    )


def read_targets(path: Path) -> list[TargetFile]:
    """One file, or all the YAML files under a folder."""
    if not path.exists():
        raise InputError(f"there are no targets at {path}; `bench-ci targets update` creates them")
    found = (
        sorted(one for one in path.rglob("*") if one.suffix.lower() in (".yaml", ".yml")) if path.is_dir() else [path]
    )
    return [_target_file(YamlFile(one)) for one in found]


def _target_file(file: YamlFile) -> TargetFile:
    return TargetFile(file.path, file.validate(TargetsDocument), lambda index: file.where("targets", index))
