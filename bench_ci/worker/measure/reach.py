"""What a call's code names but need not have run: a rare branch or a compiler may use it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

from bench_ci.worker import tensors
from bench_ci.worker.measure import code

Member = tuple[str, str, Any]
"""Its file, its class if any, and its value."""


class Reach:
    """Code names a method without its class, so one counts only if that class is named, or an instance is in reach.

    A method that did not run leads on only to its own class and to those of its attributes. Otherwise nearly all of
    a library would be reached.
    """

    def __init__(self, modules: Mapping[str, ModuleType], held: Iterable[Any]) -> None:
        self._by_name: dict[str, list[Member]] = defaultdict(list)
        for file, module in modules.items():
            for owner, name, value in code.members(module):
                self._by_name[name].append((file, owner, value))
        self._own_classes = {owner for some in self._by_name.values() for _, owner, _ in some}
        self._classes = {""}
        self._attributes: dict[str, set[str]] = defaultdict(set)
        self._meet(held)

    def _meet(self, values: Iterable[Any]) -> None:
        for value in values:
            self._classes |= (classes := _classes_of(value) & self._own_classes)
            if classes and not issubclass(type(value), type):
                parts = tensors.attributes(value)
                inner = {name for part in (parts | parts.get("_modules", {})).values() for name in _classes_of(part)}
                for name in classes:
                    self._attributes[name] |= inner

    def values(self, ran: Iterable[CodeType]) -> Iterator[tuple[str, str, str]]:
        """The file, name and text of each constant, function and environment variable. The text follows its value."""
        waiting = [(one, "") for one in ran]
        self._classes.update(getattr(one, "co_qualname", "").rpartition(".")[0] for one, _ in waiting)
        words: set[str] = set()
        while waiting:
            function, within = waiting.pop()
            words |= code.words_in(function)
            names = sorted(name for name in code.names_in(function) & self._by_name.keys() if not name.startswith("__"))
            # Globals first, since they bring the objects whose methods are called.
            for owners in ({""}, {within, *self._attributes[within]} if within else self._classes):
                for name in names:
                    for file, owner, value in self._take(name, owners):
                        text = code.constant(value)
                        if not (inner := code.function_in(value)):
                            self._meet(part for _, part, _ in tensors.walk({name: value}))
                        elif inner.__code__.co_filename == file:
                            defaults = code.constant([inner.__defaults__, inner.__kwdefaults__])
                            text = f"#{code.code_hash(inner.__code__)}{defaults}"
                            waiting.insert(0, (inner.__code__, owner or within))
                        if text:
                            yield file, f"{owner}{'.' * bool(owner)}{name}", text
        for name in words:
            if name.isupper() and name.isidentifier() and (text := code.constant(os.environ.get(name, ""))):
                yield "", f"${name}", text

    def _take(self, name: str, owners: set[str]) -> list[Member]:
        members = self._by_name[name]
        self._by_name[name] = [one for one in members if one[1] not in owners]
        return [one for one in members if one[1] in owners]


def _classes_of(value: Any) -> set[str]:
    return {one.__name__ for one in (value if issubclass(type(value), type) else type(value)).__mro__}
