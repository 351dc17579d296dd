"""The last lines of .ci/run: each step's time, and what was skipped. A skip that no rule here allows fails the run.

Usage: report.py FOLDER SECONDS, where FOLDER holds the records of .ci/step.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
X86 = platform.machine() == "x86_64"
GPU = bool(shutil.which("nvidia-smi")) and not subprocess.call(["nvidia-smi", "--list-gpus"], stdout=subprocess.DEVNULL)

# Each has the reason, and whether it holds on this machine.
TIERS_THAT_MAY_SKIP = {
    "make test-xla": ("torch_xla has a build for x86-64 only", not X86),
    "make test-cuda": ("there is no NVIDIA GPU", not GPU),
}
# Words of the reason that a test gives, and whether this machine may give it.
TESTS_THAT_MAY_SKIP = {
    "there is no MinIO": not X86,
    "this machine has a GPU": GPU,
    "needs two cores": len(os.sched_getaffinity(0)) < 2,
    "the samples of other tools' files": not (ROOT.parent / "shared/data").is_dir(),
    # The CUDA and TPU images are too large to build in every run.
    "name it in BENCH_CI_TEST_CUDA_IMAGE": "BENCH_CI_TEST_CUDA_IMAGE" not in os.environ,
    "name it in BENCH_CI_TEST_TPU_IMAGE": "BENCH_CI_TEST_TPU_IMAGE" not in os.environ,
}


@dataclass
class Step:
    command: str
    status: int
    wall: float
    cpu: float
    counts: Counter[str]
    skips: list[tuple[str, str]]

    @property
    def fault(self) -> str:
        if self.status:
            return f"exit code {self.status}"
        return "no test ran" if self.command.startswith("make test") and not self.counts["passed"] else ""


def read_step(record: Path) -> Step:
    # The shell writes decimals as the locale does.
    wall, user, system = map(float, (record / "seconds").read_text().replace(",", ".").split()[-3:])
    command, status = ((record / name).read_text().strip() for name in ("command", "status"))
    step = Step(command, int(status), wall, user + system, Counter(), [])
    if (record / "tests.xml").exists():
        for test in ElementTree.parse(record / "tests.xml").iter("testcase"):
            if (skip := test.find("skipped")) is not None:
                step.counts["skipped"] += 1
                step.skips.append((f"{test.get('classname')}::{test.get('name')}", skip.get("message", "")))
            else:
                step.counts["failed" if {"failure", "error"} & {part.tag for part in test} else "passed"] += 1
    return step


def skipped(steps: list[Step]) -> list[tuple[str, str, bool]]:
    """Each tier and test that did not run, with the reason and whether that is allowed."""
    tiers = re.findall(r"(?m)^(test[\w-]*):", (ROOT / "Makefile").read_text())
    found = []
    for command in sorted({f"make {tier}" for tier in tiers} - {step.command for step in steps}):
        reason, holds = TIERS_THAT_MAY_SKIP.get(command, ("", False))
        found.append((command, reason if holds else "it was never started", holds))
    for test, reason in (skip for step in steps for skip in step.skips):
        found.append((test, reason, any(words in reason and holds for words, holds in TESTS_THAT_MAY_SKIP.items())))
    return found


def main(folder: str, seconds: str) -> int:
    steps = sorted((read_step(file.parent) for file in Path(folder).glob("*/status")), key=lambda step: -step.wall)
    print(f"\n== Steps, side by side in {seconds} s. CPU time leaves out the Docker engine and its containers.")
    for step in steps:
        outcome = f"FAILED: {step.fault}" if step.fault else "ok"
        print(f"{step.wall:6.0f} s {step.cpu:6.0f} s of CPU  {step.command}: {outcome}")
    print("\n== Skipped")
    skips = skipped(steps)
    for name, reason, allowed in skips:
        print(f"{'' if allowed else 'NOT ALLOWED: '}{name}: {reason}")
    counts = sum((step.counts for step in steps), Counter[str]())
    failed = any(step.fault for step in steps) or not all(allowed for *_, allowed in skips)
    print(f"\n{'FAILED' if failed else 'OK'}: {counts['passed']} passed, {counts['failed']} failed, ", end="")
    print(f"{counts['skipped']} skipped")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
