"""The architecture page names real modules, and its three ways to add something work as they stand."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import bench_ci, commit_all, write, write_benchmarks

from bench_ci.model.places import PACKAGE

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()


def test_every_module_that_the_page_names_exists():
    named = set(re.findall(r"`((?!tests/|bench_ci/)[\w/]+(?:\.py|/))`", PAGE))
    assert len(named) > 100 and [name for name in named if not (PACKAGE / name).exists()] == []


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The variables under which the command is a copy of the package with the page's changes."""
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(PACKAGE, folder / "bench_ci")
    for diff in re.findall(r"(?ms)^```diff\n(.*?)^```", PAGE):
        edits = re.findall(r"(?m)^--- (.*)\n((?:(?!--- ).*\n)+)", diff)
        assert len(edits) == 2 and len(re.findall(r"(?m)^\+", edits[1][1])) == 1, "one module, and one line"
        for name, lines in edits:
            file = folder / "bench_ci" / name
            old, new = ("".join(one[1:] for one in lines.splitlines(True) if one[0] != sign) for sign in "+-")
            text = file.read_text() if old else ""
            assert text.count(old) == 1, name
            file.write_text(text.replace(old, new))
    return {"PYTHONPATH": str(folder)}


def test_a_new_format_is_read(extended, tmp_path):
    write(tmp_path / "laps.csv", "lap,millis\nfirst,2.5\n")
    row = bench_ci("gate", "laps.csv", "--json", cwd=tmp_path, env=extended).row(case="first")
    assert (row["metric"], row["value"]) == ("latency", 0.0025)


@pytest.mark.slow
def test_a_new_metric_is_compared_on_a_new_device(extended, tmp_path):
    benchmark = (
        "import library\n@benchmark\ndef total(): return Workload(torch.stack, (library.PARTS,), check=torch.sum)"
    )
    write_benchmarks(tmp_path / "b.py", benchmark)
    write(tmp_path / "library.py", "import torch\nPARTS = [torch.ones(2)]")
    commit_all(tmp_path)
    write(tmp_path / "library.py", "import torch\nPARTS = [torch.ones(2), torch.zeros(2)]")
    flags = ["--device=example", "--threads=1", "--threshold=900%", "--base=HEAD", "--json", f"--out={tmp_path}/out"]
    row = bench_ci("compare", "b.py", *flags, cwd=tmp_path, env=extended).row(metric="held_tensors")
    assert (row["verdict"], row["reason"], row["device"].partition("/")[0]) == (
        "regressed",
        "went from 1 to 2",
        "example",
    )
