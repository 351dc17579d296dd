"""Names and hashes of code and constants that are the same in every process, and on both sides."""

import functools
import inspect
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bench_ci.worker.fingerprint import short_hash

# Addresses, and the ids and counters in the names that Dynamo and FX make up.
_BY_CHANCE = re.compile(r" at 0x[0-9a-f]+|_compiled_fn\w+|<eval_with_key>[^']*|_\d{9,}\w*")
_WRAPPED = ("__wrapped__", "fn", "func")  # a Triton kernel keeps its function in `fn`
_MOST_ITEMS = 100
_HAS_DOCSTRING = getattr(inspect, "CO_HAS_DOCSTRING", 0)  # before Python 3.14, a function's first constant is its own


def steady(name: str) -> str:
    return _BY_CHANCE.sub(lambda found: "(graph)" * found[0].startswith("<"), name)


@functools.cache
def code_hash(code: CodeType) -> str:
    """Blind to comments, docstrings, line numbers and the names of local variables."""
    constants = [code_hash(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    documented = code.co_flags & _HAS_DOCSTRING if _HAS_DOCSTRING else code.co_name[0] != "<"
    if documented and constants and isinstance(constants[0], str):
        constants[0] = None
    return short_hash(code.co_code.hex() + steady(ascii([constants, code.co_names])))


def names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(names_in(one) for one in code.co_consts if isinstance(one, CodeType)))


def words_in(code: CodeType) -> set[str]:
    texts = {one for one in code.co_consts if isinstance(one, str)}
    return texts.union(*(words_in(one) for one in code.co_consts if isinstance(one, CodeType)))


def function_in(value: Any) -> FunctionType | None:
    """Looks at no attribute through the object's own code, which could load or compute anything."""
    for _ in range(8):
        kind = type(value)
        if kind in (staticmethod, classmethod, property):
            value = value.fget if kind is property else value.__func__
        elif inner := [own[name] for own in [_attributes(value)] for name in _WRAPPED if name in own]:
            value = inner[0]
        else:
            break
    return value if type(value) is FunctionType else None


def constant(value: Any, depth: int = 0) -> str | None:
    """Numbers as they are, and other plain data as a hash, since text may be a secret."""
    kind = type(value)
    if kind in (bool, float, type(None)) or (kind is int and value.bit_length() < 64):
        return repr(value)
    if kind is str:
        return None if value.startswith("/") else f"#{short_hash(value)}"  # each side has its own folder
    if kind in (tuple, list, dict) and len(value) <= _MOST_ITEMS and depth < 3:
        items = [item for key, item in value.items() if type(key) is str] if kind is dict else value
        return f"#{short_hash(str([constant(item, depth + 1) for item in items]))}"
    return None


def members(module: ModuleType) -> Iterator[tuple[str, str, Any]]:
    """The class, if any, the name and the value of all that a module and its classes hold."""
    held = _attributes(module)
    for name, value in list(held.items()):
        yield "", name, value
        if issubclass(type(value), type) and vars(value).get("__module__") == held.get("__name__"):
            yield from ((name, *member) for member in list(vars(value).items()))


def _attributes(value: Any) -> Any:
    try:
        return {} if issubclass(type(value), type) else object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
