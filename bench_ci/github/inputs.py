"""A step's inputs, and the options that they stand for."""

import argparse
import functools
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from bench_ci.commands.compare import CompareOptions
from bench_ci.commands.run import RunOptions
from bench_ci.github.event import workflow_path
from bench_ci.measure.request import Limits, Request
from bench_ci.measure.versions import Versions
from bench_ci.plan.labels import ACCEPT
from bench_ci.util.digest import digest
from bench_ci.util.errors import InputError, suggestion

_OF_ONE_COMMAND = ("rounds", "base", "head", "base-python", "base-image", "budget", "threshold", "compile-threshold")
_OURS = ("out", "store", "plan", "accept")
WORKFLOW_KEY = ("matrix", "python-version", "artifact", "args", "install")
_COMMENT = ("always", "on-failure")
_DEFAULT_TIMEOUT_MINUTES = 360
# The rest is for installing, building, and the case that is under way when the budget ends.
_BUDGET_SHARE = 0.75


def _words(text: str, name: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"`{name}` is split into words as by a shell, and has a fault: {error}") from error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"`args`: {message}")


@dataclass
class Arguments:
    """The input `args`. One text serves every event, so a flag that only the other command has is left out."""

    valued: dict[str, str]
    strict: bool
    rest: list[str]
    all_cases: bool = False

    @classmethod
    def parse(cls, text: str) -> "Arguments":
        parser = _Parser(add_help=False, allow_abbrev=False)
        for name in (*_OF_ONE_COMMAND, *_OURS, "targets"):
            parser.add_argument(f"--{name}", dest=name)
        for name in ("--strict", "--json", "--all-cases"):
            parser.add_argument(name, action="store_true")
        known, rest = parser.parse_known_args(_words(text, "args"))
        valued = {name: value for name, value in vars(known).items() if isinstance(value, str)}
        for name in valued.keys() & _OURS:
            instead = {"store": "; use the input `store`", "accept": f"; use the label {ACCEPT}"}
            raise InputError(f"`args` cannot hold --{name}{instead.get(name, '')}")
        return cls(valued, known.strict, rest, known.all_cases)

    @property
    def limits(self) -> Limits:
        return Limits.parse(*map(self.valued.get, ("threshold", "compile-threshold", "budget")))


class Inputs:
    def __getitem__(self, name: str) -> str:
        return os.environ.get(f"BENCH_CI_INPUT_{name.upper().replace('-', '_')}", "").strip()

    def required(self, name: str) -> str:
        """GitHub itself does not enforce `required`."""
        if not self[name]:
            raise InputError(f"the input `{name}` is required")
        return self[name]

    def paths(self, name: str) -> list[str]:
        """Several, between spaces or on lines of their own. A single one needs no quotes, whatever is in its name."""
        text = self.required(name)
        return [text] if os.path.exists(text) else _words(text, name)  # noqa: PTH110 - pathlib's raises on long text

    @functools.cached_property
    def arguments(self) -> Arguments:
        return Arguments.parse(self["args"])

    @property
    def ignored_paths(self) -> list[str]:
        globs = _words(self["paths-ignore"], "paths-ignore")
        for glob in globs:
            if not glob or glob.startswith(("!", "/", "../")):
                raise InputError(f"`paths-ignore` takes globs from the repository's root, and no exceptions: '{glob}'")
        return globs

    @property
    def comments_on_a_pass(self) -> bool:
        if (when := self["comment"] or "always") not in _COMMENT:
            raise InputError(f"`comment`: unknown value '{when}'; {suggestion(when, _COMMENT)}")
        return when == "always"

    @property
    def what(self) -> list[str]:
        return [self["matrix"]] if self["matrix"] else self.paths("benchmarks")

    def key(self, *names: str) -> str:
        """The same in every run of one call of ours, so that its comment or its artifacts are found again."""
        parts = [workflow_path() or os.environ.get("GITHUB_WORKFLOW", ""), *(self[name] for name in names)]
        return digest(*parts)

    @property
    def comment_key(self) -> str:
        return self.key(*WORKFLOW_KEY, "benchmarks", "device", "image", "python", "job")

    @property
    def targets(self) -> Path | None:
        return Path(given) if (given := self.arguments.valued.get("targets") or self["targets"]) else None

    @property
    def request_words(self) -> list[str]:
        """`args` come after the inputs of the same name, and so win."""
        named = ("device", "image", "python", "setup", "plan", "runner", "shard")
        return [*(f"--{name}={self[name]}" for name in named if self[name]), *self.arguments.rest, "--", *self.what]

    def run_options(self, request: Request) -> RunOptions:
        rounds = self.arguments.valued.get("rounds", str(RunOptions.rounds))
        if not rounds.isdecimal() or not int(rounds):
            raise InputError(f"`args`: --rounds takes a whole number from 1, not '{rounds}'")
        return RunOptions(request, Path(self.required("results")), self.targets, rounds=int(rounds))

    def compare_options(self, request: Request) -> CompareOptions:
        given, limits = self.arguments.valued, self.arguments.limits
        if "budget" not in given:
            # The usual one suits a desk, and would leave a large shard's last cases unmeasured.
            limits.budget = 60 * _BUDGET_SHARE * float(self["timeout-minutes"] or _DEFAULT_TIMEOUT_MINUTES)
        versions = Versions(
            given.get("base") or self.required("base"), *map(given.get, ("head", "base-python", "base-image"))
        )
        return CompareOptions(
            replace(request, review=True), versions, limits, Path(self.required("results")), self.targets
        )
