"""A call of bench-ci, such as the one that reruns a case. It becomes text only where it is shown or stored."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench_ci.model.case_hash import as_hashes

# Ids are easier to read than their hashes, as long as they fit on a line.
_LONGEST_IDS = 100
# Linux allows one argument 128 KiB.
_MOST_HASHES = 10_000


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

    def without_case(self) -> tuple["Command", str]:
        """What the reruns of one run's cases share, and this one's id. It is empty where the command names none."""
        if self.arguments[-2:-1] != ("--case",):
            return self, ""
        return Command(self.name, self.arguments[:-2]), self.arguments[-1]

    def only(self, case_ids: list[str]) -> "Command":
        """As short as it can be for exactly these cases."""
        if not case_ids:
            return self
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        words = [_unfiltered(word) if before == "--pytest-args" else word for before, word in pairs]
        if "--pytest-args" in words[:-1] and not words[(at := words.index("--pytest-args")) + 1]:
            del words[at : at + 2]
        spelled = " --case ".join(case_ids)
        if len(spelled) > _LONGEST_IDS or not spelled.isprintable():
            case_ids = [as_hashes(case_ids[at : at + _MOST_HASHES]) for at in range(0, len(case_ids), _MOST_HASHES)]
        return Command(self.name, tuple(words)).plus(case=case_ids)

    def shortened(self) -> "Command":
        shared, case = self.without_case()
        return shared.only([case] if case else [])

    def redacted(self, hide: Callable[[str], str]) -> "Command":
        return Command(self.name, tuple(map(hide, self.arguments)))

    def as_comparison(self, base: str, head: str) -> "Command":
        return Command("compare", self.arguments).plus(base=base, head=head)

    def as_bisection(self, good: str, bad: str) -> "Command":
        return self.as_other("bisect").plus(good=good, bad=bad)

    def as_other(self, name: str) -> "Command":
        """For a command that takes all the flags that a stored `run` can have but --targets."""
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        return Command(name, tuple(pair[1] for pair in pairs if "--targets" not in pair))


def _unfiltered(pytest_args: str) -> str:
    """An empty -k chooses every test. With none at all, one in `addopts` or the matrix would come into force."""

    def kept(words: Iterator[str]) -> Iterator[str]:
        for word in words:
            if word in ("-k", "--deselect"):
                next(words, None)
            if word.startswith("-k"):
                yield "-k="
            elif word.partition("=")[0] != "--deselect":
                yield word

    try:
        return shlex.join(kept(iter(shlex.split(pytest_args))))
    except ValueError:
        return pytest_args


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
