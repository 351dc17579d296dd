"""Runs every CUDA test and figure with no network, goes on after a failure, and writes one report.

It needs only torch and Triton. `make gpu-wheels` fetches all else beforehand, on a machine with a network.
"""

import argparse
import concurrent.futures
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SUITES = ("micro", "llm", "science", "distributed", "huggingface", "timm", "torchbench")
# Of the limit. The timed figures must have the GPU to themselves, and all else runs side by side.
TIMED = {"timer": 0.1, "planted": 0.45}
NOT_RUN = 77


@dataclass
class Outcome:
    name: str
    verdict: str
    seconds: float
    output: str


def run(name: str, words: list[str], env: dict[str, str], limit: float) -> Outcome:
    started = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            [sys.executable, *words], cwd=ROOT, env=env, stdout=output, stderr=output, start_new_session=True
        )
        try:
            verdict = {0: "ok", NOT_RUN: "not run"}.get(process.wait(max(limit, 1)), "FAILED")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            verdict = "OUT OF TIME"
        output.seek(0)
        outcome = Outcome(name, verdict, time.monotonic() - started, output.read()[-20_000:].strip())
    print(f"{name}: {verdict} in {outcome.seconds:.0f} s", flush=True)
    return outcome


def unpack(wheels: Path, folder: Path) -> None:
    """As pip would, which the machine need not have."""
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)


def report(outcomes: list[Outcome], device: str, seconds: float) -> str:
    table = [f"| {one.name} | {one.verdict} | {one.seconds:.0f} s |" for one in outcomes]
    logs = [f"\n## {one.name}\n\n````\n{one.output}\n````" for one in outcomes]
    heading = [f"# Checks on {device}, in {seconds:.0f} s\n", "| Check | Outcome | Time |", "| --- | --- | --: |"]
    return "\n".join([*heading, *table, *logs, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu runs all that needs no GPU")
    parser.add_argument("--wheels", type=Path, default=ROOT / ".gpu-wheels")
    parser.add_argument("--out", type=Path, default=ROOT / ".bench-ci/gpu-check")
    parser.add_argument("--limit", type=float, default=465, help="in seconds")
    parser.add_argument("--only", nargs="+", choices=[*TIMED, "cheats", "tests", *SUITES])
    options = parser.parse_args()
    started, out, outcomes = time.monotonic(), options.out.resolve(), []
    out.mkdir(parents=True, exist_ok=True)

    def figure(name: str) -> list[str]:
        return [str(ROOT / "benchmarks/gpu_figures.py"), name, "--device", options.device, "--out", str(out)]

    def keep(outcome: Outcome) -> None:
        outcomes.append(outcome)
        (out / "report.md").write_text(report(outcomes, options.device, time.monotonic() - started))

    tests = [
        "-m",
        "pytest",
        "tests/worker/devices/test_cuda.py",
        "-ra",
        f"-n{max(len(os.sched_getaffinity(0)) // 4, 1)}",
    ]
    untimed = {name: figure(name) for name in ("cheats", *SUITES)} | (
        {"tests": tests} if options.device == "cuda" else {}
    )
    with tempfile.TemporaryDirectory() as packages:
        unpack(options.wheels, Path(packages))
        path = os.pathsep.join(filter(None, (str(ROOT), packages, os.environ.get("PYTHONPATH"))))
        env = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
        for name, share in TIMED.items():
            if name in (options.only or TIMED):
                keep(run(name, figure(name), env, share * options.limit))
        left = options.limit - (time.monotonic() - started)
        with concurrent.futures.ThreadPoolExecutor(len(untimed)) as pool:
            running = [
                pool.submit(run, name, untimed[name], env, left)
                for name in untimed
                if name in (options.only or untimed)
            ]
            for done in concurrent.futures.as_completed(running):
                keep(done.result())
    print(f"Report: {out / 'report.md'}")
    sys.exit(any(one.verdict != "ok" for one in outcomes))


if __name__ == "__main__":
    main()
