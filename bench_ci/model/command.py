"""A call of bench-ci, such as the one that reruns a case. It becomes text only where it is shown or stored."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    name: str
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return shlex.join(["bench-ci", self.name, *self.arguments])

    @classmethod
    def parse(cls, text: str) -> "Command | None":
        """None for a stored text that is not one call of ours."""
        try:
            program, name, *arguments = shlex.split(text)
        except ValueError:
            return None
        return cls(name, tuple(arguments)) if program == "bench-ci" else None

    def plus(self, **flags: object) -> "Command":
        """True is a switch, a list repeats its flag, and what is empty is left out."""
        words = list(self.arguments)
        for name, given in flags.items():
            for value in filter(None, given if isinstance(given, list) else [given]):
                words += [flag(name)] if value is True else [flag(name), str(value)]
        return Command(self.name, tuple(words))

    def redacted(self, hide: Callable[[str], str]) -> "Command":
        return Command(self.name, tuple(map(hide, self.arguments)))

    def as_comparison(self, base: str, head: str) -> "Command":
        return Command("compare", self.arguments).plus(base=base, head=head)

    def as_bisection(self, good: str, bad: str) -> "Command":
        """Of the flags that a stored `run` can have, it takes all but --targets."""
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        return Command("bisect", tuple(pair[1] for pair in pairs if "--targets" not in pair)).plus(good=good, bad=bad)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
