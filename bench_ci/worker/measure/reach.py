"""What a call's code names but need not have run: a rare branch or a compiler may use it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

from bench_ci.worker import tensors
from bench_ci.worker.measure import code

Member = tuple[str, str, str, Any]
"""Its file, its class if any, its name and its value."""


def reached(modules: Mapping[str, ModuleType], ran: Iterable[CodeType], held: Iterable[Any]) -> Iterator[Member]:
    """The constants, functions and environment variables, each with a text that changes when it does.

    Code names a method without its class, so one counts only once its class is named, or an instance is in reach.
    """
    by_name: dict[str, list[tuple[str, str, Any]]] = {}
    for file, module in modules.items():
        for owner, name, value in code.members(module):
            by_name.setdefault(name, []).append((file, owner, value))
    classes, names, words, waiting = {""}, set[str](), set[str](), list(ran)
    classes.update(getattr(one, "co_qualname", "").rpartition(".")[0] for one in waiting)
    classes.update(*map(_classes_of, held))
    grown = True
    while grown:
        while waiting:
            function = waiting.pop()
            names |= code.names_in(function)
            words |= code.words_in(function)
        grown = False
        for name in [name for name in names & by_name.keys() if not name.startswith("__")]:
            members = by_name[name]
            found, by_name[name] = ([one for one in members if (one[1] in classes) == known] for known in (True, False))
            for file, owner, value in found:
                grown, text = True, code.constant(value)
                if (inner := code.function_in(value)) and inner.__code__.co_filename == file:
                    defaults = code.constant([inner.__defaults__, inner.__kwdefaults__])
                    text = f"#{code.code_hash(inner.__code__)}{defaults}"
                    waiting.append(inner.__code__)
                elif not inner:
                    classes.update(*(_classes_of(part) for _, part, _ in tensors.walk({"": value})))
                if text:
                    yield file, owner, name, text
    for name in words:
        if name.isupper() and name.isidentifier() and (text := code.constant(os.environ.get(name, ""))):
            yield "", "", f"${name}", text


def _classes_of(value: Any) -> Iterator[str]:
    return (one.__name__ for one in (value if issubclass(type(value), type) else type(value)).__mro__)
