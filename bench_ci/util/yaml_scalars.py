"""What a YAML scalar without quotes stands for. That depends on its key: 3.10 is a version here, and a number there."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

_LONGEST_NUMBER = 100
SWITCHES = {
    spelling: value
    for word, value in {"yes": True, "on": True, "no": False, "off": False}.items()
    for spelling in (word, word.title(), word.upper())
}


class Plain(str):
    """A scalar as it was typed, without quotes. It is text unless its key has it resolved."""

    __slots__ = ()


def resolved(value: Any) -> Any:
    """With YAML 1.2's numbers and booleans, and with yes, no, on and off as booleans too."""
    if isinstance(value, dict):
        return {key: resolved(item) for key, item in value.items()}
    if isinstance(value, list):
        return [resolved(item) for item in value]
    return _scalar(str(value)) if isinstance(value, Plain) else value


@cache
def _scalar(text: str) -> Any:
    from ruamel.yaml import ScalarNode

    tag = str(_yaml().resolver.resolve(ScalarNode, text, (True, False)))
    if tag.endswith((":int", ":float", ":bool")) and len(text) <= _LONGEST_NUMBER:
        with suppress(ValueError):  # ruamel.yaml takes -_ for a number
            value = _yaml().constructor.construct_non_recursive_object(ScalarNode(tag, text))
            return text if math.isinf(value) and text[-1].isdigit() else value  # 12e4567 is a commit
    return SWITCHES.get(text, text)


@cache
def _yaml() -> Any:
    from ruamel.yaml import YAML

    return YAML(typ="safe", pure=True)
