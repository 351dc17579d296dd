"""YAML that people write, read so that every mistake names its file, line and key."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bench_ci.util import yaml_values
from bench_ci.util.errors import InputError, suggestion
from bench_ci.util.files import decode, read_bytes

MAX_BYTES = 32 * 2**20

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space on this line or the one before with a plain one",
    "```": "remove the code fence",
}


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = decode(read_bytes(path, MAX_BYTES), str(path))
        try:
            self.data = yaml_values.load(self.text)
        except yaml_values.Refused as error:
            raise InputError(f"{path}:{error}") from error
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            line = mark.line + 1 if mark else 1
            near = "".join(self.text.split("\n")[max(line - 2, 0) : line])
            hints = "".join(f"; {hint}" for text, hint in _HINTS.items() if text in near)
            raise InputError(f"{path}:{line}: invalid YAML: {error.problem}{hints}") from error
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path}: invalid YAML: {str(error).splitlines()[0]}") from error

    @cached_property
    def root(self) -> yaml.Node | None:
        """Only messages and edits need to know where a value stands."""
        try:
            return yaml_values.Loader(self.text).get_single_node()
        except yaml.YAMLError as error:
            raise InputError(f"{self.path}: invalid YAML: {' '.join(str(error).split())}") from error

    def trail(self, location: Location) -> list[tuple[str | int, yaml.Node, yaml.Node]]:
        """Each step of `location` that exists, with its key's node and its value's. Other steps are passed over."""
        node, found = self.root, []
        for step in location:
            if isinstance(node, yaml.MappingNode):
                pairs = [(key, value) for key, value in node.value if str(key.value).lower() == str(step).lower()]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                pairs = [(item, item) for item in node.value[step : step + 1]]
            else:
                pairs = []
            if pairs:
                found.append((step, *pairs[-1]))
                node = pairs[-1][1]
        return found

    def where(self, *location: str | int) -> str:
        trail = self.trail(location)
        line = trail[-1][1].start_mark.line + 1 if trail else 1
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step, _, _ in trail).lstrip(".")
        return f"{self.path}:{line}: {key}" if key else f"{self.path}:{line}"

    def validate(self, model: type[Model]) -> Model:
        if not isinstance(self.data, dict):
            raise InputError(f"{self.path}:1: expected a mapping with the keys {', '.join(model.model_fields)}")
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key also makes the right one missing, and the misspelling is the cause.
            mistakes = sorted(error.errors(include_url=False), key=lambda mistake: mistake["type"] != "extra_forbidden")
            place = self.where(*mistakes[0]["loc"])
            alternatives = [mistake for mistake in mistakes[:8] if self.where(*mistake["loc"]) == place]
            raise InputError(f"{place}: {explain(alternatives, model)}") from error


def explain(mistakes: list[ErrorDetails], model: type[BaseModel]) -> str:
    """Pydantic's complaints about one value, as one sentence."""
    first = mistakes[0]
    if first["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        keys = _keys_at(schema, first["loc"][:-1], schema.get("$defs", {}))
        return f"unknown key '{first['loc'][-1]}'; {suggestion(first['loc'][-1], keys)}"
    if first["type"] == "missing":
        return f"the key '{first['loc'][-1]}' is required"
    if first["type"] == "literal_error" and len(mistakes) == 1:
        choices = re.findall(r"'([^']*)'", first["ctx"]["expected"])
        return f"unknown value {first['input']!r}; {suggestion(first['input'], choices)}"
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    wanted = dict.fromkeys(
        re.sub(r"^Input should be |, unable to .*| or instance of .*", "", m["msg"]) for m in mistakes
    )
    return f"expected {' or '.join(wanted)}, but found {first['input']!r:.60}"


def _keys_at(schema: dict[str, Any], location: Location, definitions: dict[str, Any]) -> Iterator[str]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for alternative in schema.get("anyOf", []):
        yield from _keys_at(alternative, location, definitions)
    if not location:
        yield from schema.get("properties", {})
        return
    named = schema.get("properties", {}).get(location[0])
    inner = named or schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict):
        yield from _keys_at(inner, location[1:], definitions)
