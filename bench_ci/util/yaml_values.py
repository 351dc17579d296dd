"""Builds a YAML document's values in one pass over its events, and refuses what would blow up on the way.

PyYAML's own construction takes several times as long, keeps the last of a repeated key, and has no limits.
"""

from typing import Any, NamedTuple

import yaml

MAX_DEPTH = 50
MAX_REPEATED_VALUES = 1_000_000
_CHARACTERS_A_VALUE = 100
"""A longer text counts as several values, and a longer number is refused."""

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_CONVERTED = {_STANDARD + name for name in ("int", "float", "bool", "null", "timestamp")}
_TAGS = {None, "!", *_CONVERTED, *(_STANDARD + name for name in ("str", "seq", "map"))}


class Refused(Exception):
    def __init__(self, event: Any, cause: str) -> None:
        super().__init__(f"{event.start_mark.line + 1}: {cause}")


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


def load(text: str) -> Any:
    """Raises Refused, or PyYAML's errors."""
    return _Builder(text).document()


class _Builder:
    def __init__(self, text: str) -> None:
        self.loader = Loader(text)
        self.next: Any = self.loader.get_event
        self.anchors: dict[str, _Anchored | None] = {}
        """None while the anchor's own value is being built."""
        self.scalars: dict[tuple[str, str | None, bool], Any] = {}
        self.size = self.repeated = self.deepest = 0

    def document(self) -> Any:
        self.next()
        if isinstance(self.next(), yaml.StreamEndEvent):
            return None
        value = self._value(self.next(), 0)
        self.next()
        if not isinstance(event := self.next(), yaml.StreamEndEvent):
            raise Refused(event, "invalid YAML: a second document begins here; keep one in a file")
        return value

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth)
        self.anchors[event.anchor] = None
        size, deepest, self.deepest = self.size, self.deepest, depth
        value = self._build(event, depth)
        self.anchors[event.anchor] = _Anchored(value, self.size - size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise Refused(event, f"invalid YAML: found undefined alias '{event.anchor}'; quote text that starts with *")
        if (anchored := self.anchors[event.anchor]) is None:
            raise Refused(event, f"the alias '{event.anchor}' contains itself")
        self._reach(event, depth + anchored.height)
        self.size += anchored.size
        self.repeated += anchored.size
        if self.repeated > MAX_REPEATED_VALUES:
            raise Refused(event, f"aliases expand beyond the limit of {MAX_REPEATED_VALUES:,} values")
        return anchored.value

    def _reach(self, event: Any, depth: int) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise Refused(event, f"nested deeper than the limit of {MAX_DEPTH}")

    def _build(self, event: Any, depth: int) -> Any:
        if event.tag not in _TAGS:
            raise Refused(event, f"invalid YAML: the tag '{event.tag}' has no meaning here")
        self.size += 1
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value) // _CHARACTERS_A_VALUE
            if (spelling := (event.value, event.tag, event.implicit[0])) not in self.scalars:
                self.scalars[spelling] = self._scalar(event)
            return self.scalars[spelling]
        self._reach(event, depth + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1)
        items = []
        while not isinstance(event := self.next(), yaml.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
        return items

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if "\0" in text:
            raise Refused(event, "no name, path or variable can hold the character \\0")
        tag = event.tag or self.loader.resolve(yaml.ScalarNode, text, event.implicit)
        if tag not in _CONVERTED:
            return text
        if len(text) > _CHARACTERS_A_VALUE:
            raise Refused(event, f"'{text:.20}…' is too long for a number")
        try:
            return self.loader.yaml_constructors[tag](self.loader, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError, AttributeError) as error:
            raise Refused(event, f"invalid YAML: '{text}' is no {tag.removeprefix(_STANDARD)}; quote it") from error

    def _mapping(self, depth: int) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        while not isinstance(event := self.next(), yaml.MappingEndEvent):
            key = self._value(event, depth)
            if isinstance(key, list | dict):
                raise Refused(event, "invalid YAML: a key must be plain text; quote text that starts with [ or {")
            if key in own:
                raise Refused(event, f"'{getattr(event, 'value', key)}' is given twice")
            value = self._value(self.next(), depth)
            if key != "<<":
                own[key] = value
                continue
            for other in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise Refused(event, "invalid YAML: << takes a mapping, or a list of them")
                merged |= other
        return merged | own if merged else own
