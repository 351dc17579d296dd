"""YAML that people write, read so that every mistake names its file, line and key."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bench_ci.util import yaml_loader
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
            self.data = yaml_loader.load(self.text)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            line = mark.line + 1 if mark else 1
            near = "".join(self.text.split("\n")[max(line - 2, 0) : line])
            hints = "".join(f"; {hint}" for text, hint in _HINTS.items() if text in near)
            cause = ", ".join(filter(None, (error.context, error.problem)))
            raise InputError(f"{path}:{line}: invalid YAML: {cause}{hints}") from error
        except (yaml.YAMLError, ValueError, LookupError) as error:
            raise InputError(f"{path}: invalid YAML: {str(error).splitlines()[0]}") from error

    @cached_property
    def _root(self) -> Any:
        """Only messages need to know where a value stands."""
        return yaml.compose(self.text, yaml_loader.Loader)

    def where(self, *location: str | int) -> str:
        """Steps of `location` that the file does not have are passed over."""
        node, line, name = self._root, 0, ""
        for step in location:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node, line, name = value, key.start_mark.line, f"{name}.{step}"
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line, name = node.start_mark.line, f"{name}[{step}]"
        return f"{self.path}:{line + 1}" + (f": {name.removeprefix('.')}" if name else "")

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
