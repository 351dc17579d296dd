"""Edits targets files in place, line by line, so that comments stay and the diff is small."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from bench_ci.model.base import spell
from bench_ci.model.case import Case
from bench_ci.model.device import Device
from bench_ci.model.target import DevicePattern, Target, TargetFile, TargetsDocument
from bench_ci.protocol import DEVICE_KINDS
from bench_ci.util import yaml_values
from bench_ci.util.errors import InputError
from bench_ci.util.files import write_atomically
from bench_ci.util.yaml_file import YamlFile, explain

Edit = tuple[int, int, str]
"""The text that replaces a span of characters."""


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
        file = YamlFile(path)
        _apply(file, [_replacement(file, change) for change in in_file])
        for change in in_file:
            old = change.file.document.targets[change.index]
            lines.append(f"{path}: {_name(change.target)}: {_amount(old)} -> {_amount(change.target)}")
    if update.added:
        own = (file.path for file in existing if single_file or file.document.device.identifies(update.device))
        path = next(own, place if single_file else _free_path(place, update.device))
        _append(path, update) if path.exists() else _create(path, update)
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


def _flow(mapping: dict[str, Any]) -> str:
    return yaml.safe_dump(mapping, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf).strip()


def _line(target: Target) -> str:
    fields = {name: value for name, value in target.model_dump(exclude_none=True).items() if value not in ({},)}
    if not target.exact:
        del fields["exact"]
    fields["value"] = int(target.value) if float(target.value).is_integer() else target.value
    return _flow(fields | {"tolerance": f"{100 * (target.tolerance or 0):g}%"})


def _create(path: Path, update: Update) -> None:
    device = {name: value for name, value in update.device.model_dump().items() if value}
    device = {name: value for name, value in device.items() if name in DevicePattern.model_fields}
    if device.get("kind") not in (None, *DEVICE_KINDS):
        # Another tool's kind, such as rocm, which its arch or name must then tell from ours.
        if len(device) == 1:
            raise InputError(f"targets cannot name the device '{device['kind']}', whose model the results do not give")
        del device["kind"]
    if device.get("arch") == device.get("name"):
        device.pop("arch", None)
    # An empty pattern would match every device, and lend them these numbers.
    head = [
        f"device: {_flow(device or {'name': ''})}",
        *([f"probes: {_flow(update.probes)}"] if update.probes else []),
    ]
    lines = [*head, "targets:", *(f"  - {_line(target)}" for target in update.added)]
    text = "\n".join([*lines, ""])
    if fault := _fault(text):
        raise InputError(f"these results give no valid targets: {fault}")
    write_atomically(path, text.encode())


def _fault(text: str) -> str:
    """A file that we cannot read back would fail every later run."""
    try:
        TargetsDocument.model_validate(yaml_values.load(text))
    except ValidationError as error:
        return explain(error.errors()[:1], TargetsDocument)
    except (yaml.YAMLError, yaml_values.Refused) as error:
        return str(error)
    return ""


def _replacement(file: YamlFile, change: Replacement) -> Edit:
    old, node = change.file.document.targets[change.index], file.trail(["targets", change.index])[-1][2]
    kept = change.target.model_copy(update={"case": old.case, "exact": old.exact})
    return node.start_mark.index, _end(node), _line(kept)


def _append(path: Path, update: Update) -> None:
    file = YamlFile(path)
    _, key, listed = file.trail(["targets"])[0]
    lines = [_line(target) for target in update.added]
    if listed.flow_style:  # type: ignore[attr-defined]
        old = [file.text[item.start_mark.index : _end(item)] for item in listed.value]
        edits = [(key.end_mark.index, _end(listed), ":" + "".join(f"\n  - {line}" for line in [*old, *lines]))]
    else:
        end = (file.text + "\n").index("\n", _end(listed))
        edits = [(end, end, "".join(f"\n{' ' * listed.start_mark.column}- {line}" for line in lines))]
    # Recorded rates stay, since older targets were measured beside them.
    recorded = file.data.get("probes") or {}
    if update.probes.keys() - recorded.keys():
        text = f"probes: {_flow(update.probes | recorded)}"
        found = file.trail(["probes"])
        start = key.start_mark.index
        edits.append((found[0][1].start_mark.index, _end(found[0][2]), text) if found else (start, start, text + "\n"))
    _apply(file, edits)


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies beyond the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style and node.value:
        last = node.value[-1]
        return _end(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.index)


def _apply(file: YamlFile, edits: list[Edit]) -> None:
    text = file.text
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    if _fault(text):
        raise InputError(f"{file.path} is laid out in a way that cannot be edited safely; write one target a line")
    line_end = "\r\n" if b"\r\n" in file.path.read_bytes() else "\n"
    write_atomically(file.path, text.replace("\n", line_end).encode())
