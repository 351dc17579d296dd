"""What a side's interpreter has installed."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench_ci.execute.prepare.setup import run_command
from bench_ci.execute.side import Side

NATIVE = re.compile(r"\.(so(\.\d+)*|dylib)$")


@dataclass
class Distribution:
    version: str
    folder: str
    installer: str
    requires: list[str]
    origin: dict[str, Any]
    """Its direct_url.json, which one from an index does not have."""
    files: dict[str, str]
    """With their hashes, as in RECORD. Only for those that were asked for or installed from a folder."""

    @property
    def packages(self) -> set[Path]:
        """Its outermost regular packages, and the modules and libraries outside them. Namespaces are shared."""
        code = [Path(name) for name in self.files if name.endswith(".py") or NATIVE.search(name)]
        return {
            next((folder for folder in reversed(file.parents) if f"{folder}/__init__.py" in self.files), file)
            for file in code
            if file.parts[0] != ".."
        }


@dataclass
class Installed:
    distributions: dict[str, Distribution]
    markers: dict[str, str]


def survey(side: Side, detailed: Iterable[str]) -> Installed:
    answer, script = side.scratch / "installed.json", side.bundle / "bench_ci/worker/distributions.py"
    # By way of runpy, since neither the script's folder nor the checkout may count as installed.
    start = "import sys; del sys.path[0], sys.argv[0]; import runpy; runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [side.python, "-c", start, str(script), str(answer), *detailed]
    run_command(command, side, side.environment(), f"listing the packages of {side.python}")
    found = json.loads(answer.read_bytes())
    return Installed({name: Distribution(**one) for name, one in found["distributions"].items()}, found["markers"])
