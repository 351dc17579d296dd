"""From a bad night to the guilty commit, with nothing made up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from browsing import copied, text
from helpers import bench_ci, commit_all, git, write, write_benchmarks

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
BENCHMARK = """
    import library

    @benchmark
    def smooth(): return Workload(library.smooth, (torch.ones(64),))
"""
MATRIX = "runners: {cpu: {device: cpu}}\nbenchmarks: [{what: b.py, axes: {threads: [1]}}]"
QUICK = "def smooth(x):\n    return x * 0.5"
SLOW = "def smooth(x):\n    return [x * 0.5 for _ in range(300)][-1]"


def test_the_command_that_the_dashboard_copies_finds_the_planted_commit(visit, tmp_path):
    folder = tmp_path / "project"
    write_benchmarks(folder / "b.py", BENCHMARK)
    write(folder / "nightly.yaml", MATRIX)
    write(folder / ".gitignore", "__pycache__\n.bench-ci")
    commits = []

    def commit(library):
        write(folder / "library.py", library)
        write(folder / "number", str(len(commits)))
        commits.append(commit_all(folder))

    # The second bad night is for a machine so noisy that one would leave a suspicion.
    for day in [[QUICK]] * 5 + [[QUICK, SLOW, SLOW], [SLOW]]:
        for library in day:
            commit(library)
        done = bench_ci("run", "nightly.yaml", "--rounds", 1, "--store", tmp_path / "store", cwd=folder)
        assert done.code == 0, done.err
    git(folder, "remote", "add", "origin", "git@git.example.org:org/project.git")
    assert bench_ci("history", tmp_path / "store", cwd=folder).code == 1
    assert bench_ci("dashboard", tmp_path / "store", "--out", tmp_path / "site", cwd=folder).code == 0

    page = visit(root=(tmp_path / "site").as_uri())
    page.click(f"section:has-text('Since {commits[7][:10]}') >> text=smooth[threads=1] regressed")
    assert "library.py:smooth has other code" in text(page, "aside") and "aten::mul 1 → 300 calls" in text(
        page, "aside"
    )
    assert page.get_by_text("The commits between").get_attribute("href").endswith(f"/{commits[4]}...{commits[7]}")
    command = copied(page, page.get_by_label("find the commit").first)

    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    found = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    assert found.returncode == 1 and f"since {commits[6][:10]}" in found.stdout, found.stdout + found.stderr
