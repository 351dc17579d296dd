"""The manual's examples work, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from helpers import bench_ci, write

from bench_ci.plan.matrix import Entry, Runner
from bench_ci.records.case import Settings
from bench_ci.records.results import CaseResult, Results
from bench_ci.records.targets import read_targets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/benchmarks.md"])
def test_the_example_benchmarks_run(page, tmp_path):
    write(tmp_path / "b.py", example(page, "python"))
    done = bench_ci("run", "b.py", "--device", "cpu", "--threads", "1", "--rounds", "1", "--json", cwd=tmp_path)
    assert {row["verdict"] for row in done.rows(metric="accuracy")} == {"pass"}


def test_the_example_matrix_has_cases(tmp_path):
    listed = bench_ci("list", write(tmp_path / "m.yaml", example("docs/matrices.md", "yaml")), cwd=tmp_path)
    assert "gemv[width=2048,backend=inductor,dtype=float32,threads=1,wrapper=cpp]" in listed.out.splitlines()


def test_the_example_targets_are_read(tmp_path):
    (file,) = read_targets(write(tmp_path / "t.yaml", example("docs/targets.md", "yaml")))
    assert [target.metric for target in file.document.targets] == ["memory_bandwidth", "graph_breaks"]


@pytest.mark.parametrize(
    ("page", "models"), [("matrices.md", [Entry, Runner, Settings]), ("results.md", [Results, CaseResult])]
)
def test_every_key_is_described(page, models):
    text = (ROOT / "docs" / page).read_text()
    assert [name for model in models for name in model.model_fields if f"`{name}`" not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
