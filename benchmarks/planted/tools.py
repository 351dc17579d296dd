"""Runs each tool on two commits, and gives its verdict on each case's time."""

import json
import os
import random
import re
import subprocess
import sys

from planted.repository import Repository

THRESHOLD = 0.03


def harmless(draw: random.Random) -> str:
    """A line that changes no kernel, but moves everything that is allocated after it."""
    return f"UNUSED = [str(number) * 9 for number in range({draw.randrange(5000)})]\n"


def run(repository: Repository, threads: int, *command: str) -> subprocess.CompletedProcess[str]:
    """No tool is told a number of threads, unless one is given."""
    env = os.environ | {"HOME": str(repository.folder.parent), "XDG_CACHE_HOME": ""}
    env |= {"OMP_NUM_THREADS": str(threads)} if threads else {}
    return subprocess.run(
        [sys.executable, "-m", *command], cwd=repository.folder, env=env, capture_output=True, text=True
    )


def bench_ci(repository: Repository, head: str, threads: int, *arguments: str) -> dict[str, str]:
    """A failing row of any other metric is listed too, since it would turn the comparison red."""
    commits = ["--base", repository.base, "--head", head]
    chosen = ["--threads", str(threads)] if threads else []
    done = run(repository, threads, "bench_ci", "compare", *arguments, *commits, *chosen, "--json")
    assert done.stdout, done.stderr
    verdicts = {}
    for row in json.loads(done.stdout)["rows"]:
        kernel = re.search(r"kernel=(\w+)", row["case"])
        name = kernel[1] if kernel else row["benchmark"]
        if row["metric"] == "latency":
            verdicts[name] = row["verdict"]
        elif row["verdict"] not in ("pass", "improved"):
            verdicts[f"{name} {row['metric']}"] = row["verdict"]
    return verdicts


def prepare_asv(repository: Repository) -> None:
    """Making its environment is not part of its time."""
    run(repository, 1, "asv", "machine", "--yes")
    run(repository, 1, "asv", "setup")  # exits with 1 even when it has worked


def asv(repository: Repository, head: str, threads: int) -> dict[str, str]:
    """With its defaults, except that its factor is our threshold."""
    done = run(
        repository,
        threads,
        "asv",
        "continuous",
        repository.base,
        head,
        f"--factor={1 + THRESHOLD}",
        "--no-only-changed",
    )
    rows = re.findall(r"^\|\s*(\S?)\s*\|.*time_call\('(\w+)'\)", done.stdout, re.MULTILINE)
    assert rows, done.stdout + done.stderr
    return {kernel: "regressed" if mark == "+" else "pass" for mark, kernel in rows}


def pytest_benchmark(repository: Repository, head: str, threads: int) -> dict[str, str]:
    """The rule of its --benchmark-compare-fail=median:3%."""
    medians = []
    for commit in (repository.base, head):
        repository.git("checkout", "-q", commit, "--", "kernels.py")
        report = repository.folder.parent / "pytest.json"
        run(repository, threads, "pytest", "test_planted.py", f"--benchmark-json={report}").check_returncode()
        medians.append({one["param"]: one["stats"]["median"] for one in json.loads(report.read_text())["benchmarks"]})
    return {
        name: "regressed" if new > medians[0][name] * (1 + THRESHOLD) else "pass" for name, new in medians[1].items()
    }
