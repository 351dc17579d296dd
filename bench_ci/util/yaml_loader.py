"""Loads YAML with its scalars as typed, and refuses what would blow up on the way.

The parser is PyYAML's. ruamel.yaml's takes over ten times as long in Python, and in C it refuses `[a.py::test]`.
"""

import re
from typing import Any

import yaml

from bench_ci.util.yaml_scalars import Plain

MAX_DEPTH = 50
MAX_REPEATED_VALUES = 1_000_000
_CHARACTERS_A_VALUE = 100
"""A longer text counts as several values."""
_TAG = "tag:yaml.org,2002:"


def load(text: str) -> Any:
    _check_limits(text)
    return yaml.load(text, Loader)


class Loader(yaml.CSafeLoader):
    # Without YAML 1.1's rules, by which 1:30 is 90 and 1e-5 is text.
    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {
        tag: yaml.SafeLoader.yaml_constructors[tag]
        for tag in (None, *(_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")))
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML would keep the last of a repeated key."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal(key, "a key must be plain text; quote text that starts with [ or {")
            if key.value in seen:
                raise _refusal(key, f"'{key.value}' is given twice")
            seen.add(key.value)
        super().flatten_mapping(node)
        if "<<" in seen:
            # Merged keys may repeat, and a mapping that is merged elsewhere comes here again.
            node.value = list({key.value: (key, value) for key, value in node.value}.values())


Loader.add_implicit_resolver(_TAG + "null", re.compile("(~|null|Null|NULL|)$"), ["~", "n", "N", ""])
Loader.add_implicit_resolver(_TAG + "merge", re.compile("<<$"), ["<"])
Loader.add_implicit_resolver("plain", re.compile(""), None)
Loader.add_constructor("plain", lambda _, node: Plain(node.value))


def _check_limits(text: str) -> None:
    """From the parser's events, since building a deep document overflows the stack."""
    anchored: dict[str | None, tuple[int, int]] = {}
    """How many values and levels each anchor stands for."""
    opened: list[tuple[str | None, int, int]] = []
    """For each collection around the event: its anchor, and `size` and `deepest` before it."""
    size = repeated = deepest = 0
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise _refusal(event, "no name, path or variable can hold the character \\0")
            size += (values := 1 + len(event.value) // _CHARACTERS_A_VALUE)
            anchored[event.anchor] = values, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size, deepest))
            size, deepest = size + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before, deepest_before = opened.pop()
            anchored[anchor] = size - size_before, deepest - len(opened)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise _refusal(event, f"no value before this is called '{event.anchor}'; quote text that starts with *")
            values, levels = anchored[event.anchor]
            size, repeated, deepest = size + values, repeated + values, max(deepest, len(opened) + levels)
        if deepest > MAX_DEPTH:
            raise _refusal(event, f"nested deeper than the limit of {MAX_DEPTH}")
        if repeated > MAX_REPEATED_VALUES:
            raise _refusal(event, f"aliases expand beyond the limit of {MAX_REPEATED_VALUES:,} values")


def _refusal(place: Any, cause: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=place.start_mark)
