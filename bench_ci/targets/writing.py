"""Edits targets files in place, so that comments stay and the diff is small."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from bench_ci.model.base import spell
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.target import DevicePattern, Target, TargetFile, TargetsDocument
from bench_ci.protocol import DEVICE_KINDS
from bench_ci.util import yaml_loader
from bench_ci.util.errors import InputError
from bench_ci.util.files import write_atomically
from bench_ci.util.yaml_file import YamlFile, explain
from bench_ci.util.yaml_scalars import Plain, resolved

_NO_CONTENT = re.compile(r"(---|\.\.\.|%.*)?\s*(#.*)?")
_PADDING = re.compile(r"(?<=[{\[]) +|(?<=\S) +(?=[}\],:])|(?<=\S ) +")
_NOT_PLAIN = re.compile(r"|~|null|<<|[?:].*|.*:", re.IGNORECASE)


@dataclass
class Replacement:
    file: TargetFile
    index: int
    target: Target


@dataclass
class Update:
    device: Device
    added: list[Target] = field(default_factory=list)
    changed: list[Replacement] = field(default_factory=list)
    probes: dict[str, float] = field(default_factory=dict)


def write_targets(update: Update, existing: list[TargetFile], place: Path, single_file: bool) -> list[str]:
    """Returns a line for each change made."""
    lines = []
    changes = defaultdict(list)
    for change in update.changed:
        changes[change.file.path].append(change)
    for path, in_file in changes.items():
        draft = _Draft(path, YamlFile(path).text)
        for change in in_file:
            draft.replace(change.index, change.target)
            old = change.file.document.targets[change.index]
            lines.append(f"{path}: {_name(change.target)}: {_amount(old)} -> {_amount(change.target)}")
        draft.save()
    if update.added:
        own = (file.path for file in existing if single_file or file.document.device.identifies(update.device))
        path = next(own, place if single_file else _free_path(place, update.device))
        draft = _Draft(path, YamlFile(path).text if path.exists() else "targets: []")
        draft.add(update)
        draft.save()
        lines += [f"{path}: {_name(target)}: new, {_amount(target)}" for target in update.added]
    return lines


def _name(target: Target) -> str:
    return f"{Case(benchmark=target.benchmark, settings=target.case).id} {target.metric}"


def _amount(target: Target) -> str:
    tolerance = "" if target.tolerance is None else f" within {100 * target.tolerance:g}%"
    return f"{spell(target.value)} {target.unit or ''}".strip() + tolerance


def _free_path(folder: Path, device: Device) -> Path:
    stem = re.sub(r"[^a-z0-9_]+", "-", device.id.lower()).strip("-")[:100] or "device"
    taken = {path.stem for path in folder.glob("*")}
    return folder / next(
        f"{name}.yaml" for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken
    )


def _pattern(device: Device) -> dict[str, str]:
    fields = {name: value for name in DevicePattern.model_fields if (value := getattr(device, name))}
    if fields.get("kind") not in (None, *DEVICE_KINDS):
        # Another tool's kind, such as rocm, which its arch or name must then tell from ours.
        if len(fields) == 1:
            raise InputError(f"targets cannot name the device '{device.kind}', whose model the results do not give")
        del fields["kind"]
    if device.arch == device.name:
        fields.pop("arch", None)
    # An empty pattern would match every device, and lend them these numbers.
    return fields or {"name": ""}


def _fields(target: Target) -> dict[str, Any]:
    return target.model_dump(exclude_defaults=True) | {"tolerance": f"{100 * (target.tolerance or 0):g}%"}


def _node(value: Any) -> Any:
    """Mappings go on one line, and text is quoted where it could be taken for something else."""
    if isinstance(value, dict):
        mapping = CommentedMap((_node(key), _node(item)) for key, item in value.items())
        mapping.fa.set_flow_style()
        return mapping
    if isinstance(value, str) and (_NOT_PLAIN.fullmatch(value) or resolved(Plain(value)) != value):
        return SingleQuotedScalarString(value)
    return spell(value)


class _AsTyped(VersionedResolver):
    """Takes every scalar for text, so that none is spelt anew on the way back."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return self.DEFAULT_SCALAR_TAG if kind is ScalarNode and value else super().resolve(kind, value, implicit)


class _Draft:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.yaml = path, YAML()
        self.yaml.Resolver, self.yaml.preserve_quotes, self.yaml.width = _AsTyped, True, 2**30
        # ruamel.yaml would drop the comments above a `---`, and add targets below those at the end.
        lines = text.splitlines(keepends=True)
        content = [number for number, line in enumerate(lines) if not _NO_CONTENT.fullmatch(line.strip())]
        start, end = content[0], content[-1] + 1
        # It also evens out the padding of lines that have not changed.
        self.as_typed = {_PADDING.sub("", line): line for line in lines}
        self.above, self.below = "".join(lines[:start]), "".join(lines[end:])
        try:
            self.document = self.yaml.load("".join(lines[start:end]))
        except YAMLError as error:
            raise InputError(f"{path} cannot be edited: {' '.join(str(error).split())}") from error
        self.targets = self.document["targets"]
        dash = 2 if self.targets.fa.flow_style() or not self.targets else self.targets.lc.col
        self.yaml.indent(sequence=dash + 2, offset=dash)

    def replace(self, index: int, target: Target) -> None:
        entry, fields = self.targets[index], _fields(target)
        if entry.anchor.value:
            raise InputError(f"{self.path}: other targets may copy &{entry.anchor.value}; change it by hand")
        for key in ("value", "unit", "tolerance", "better"):
            if key in fields:
                entry[key] = _node(fields[key])
            else:
                entry.pop(key, None)

    def add(self, update: Update) -> None:
        if "device" not in self.document:
            self.document.insert(0, "device", _node(_pattern(update.device)))
        # Recorded rates stay, since older targets were measured beside them.
        for name, rate in update.probes.items():
            if "probes" not in self.document:
                self.document.insert(list(self.document).index("targets"), "probes", _node({}))
            self.document["probes"].setdefault(name, _node(rate))
        self.targets.fa.set_block_style()
        self.targets.extend(_node(_fields(target)) for target in update.added)

    def save(self) -> None:
        self.yaml.dump(self.document, body := io.StringIO())
        lines = (self.as_typed.get(_PADDING.sub("", line), line) for line in body.getvalue().splitlines(keepends=True))
        text = self.above + "".join(lines) + self.below
        try:
            # A file that we cannot read back would fail every later run.
            TargetsDocument.model_validate(yaml_loader.load(text))
        except ValidationError as error:
            fault = explain(error.errors()[:1], TargetsDocument)
            raise InputError(f"these results give no valid targets: {fault}") from error
        except yaml.YAMLError as error:
            raise InputError(f"{self.path} cannot be edited safely; write one target a line") from error
        line_end = "\r\n" if self.path.exists() and b"\r\n" in self.path.read_bytes() else "\n"
        write_atomically(self.path, text.replace("\n", line_end).encode())
