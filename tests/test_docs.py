"""The manual's examples work, and its links lead somewhere. tests/github/test_yaml.py checks its workflows."""

import json
import re
import runpy
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import bench_ci, write, write_benchmarks
from manual import FENCED, PAGES, ROOT, calls, commands, examples, flags, parse, prose, split_call

from bench_ci.formats.reading import read_path
from bench_ci.history.accepted import read_accepted
from bench_ci.model.case import Settings
from bench_ci.model.results import CaseResult, Results
from bench_ci.plan.jobs import make_plan
from bench_ci.plan.matrix import Entry, Matrix, Runner
from bench_ci.targets.reading import read_targets

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
SOURCES = [
    file
    for pattern in ("bench_ci/**/*", "benchmarks/**/*", ".github/**/*", "action.yml", "*/action.yml", "CHANGELOG.md")
    for file in ROOT.glob(pattern)
    if file.suffix in (".py", ".yml", ".yaml", ".txt", ".sh", ".md")
]
INSTALL_BY_NAME = re.compile(
    r"""(?:(?:pip[3x]?|uv tool) install|uv add)(?: [^\s`]+(?<!,))*? \\?['"]?bench[-_]ci(?![\w/-])"""
)
# The manual also names flags of the scripts that measure bench-ci, and of other programs.
FLAGS_OF_OTHERS = {
    *("--no-cache", "--ignore", "--benchmark-disable"),
    *(flag for script in ROOT.glob("benchmarks/*.py") for flag in re.findall(r'"(--[\w-]+)"', script.read_text())),
}


def kind(text):
    document = yaml.safe_load(text)
    if isinstance(document, list) and "commit" in document[0]:
        return "accepted"
    if isinstance(document, list) or "jobs" in document:
        return "workflow"
    # Whatever is left must pass as a matrix, so no example goes unchecked.
    return "targets" if "device" in document else "matrix"


@pytest.mark.parametrize("text", examples("python"))
def test_the_example_benchmarks_run(text, tmp_path):
    file = write(tmp_path / "test_example.py", text)
    done = bench_ci("run", file.name, "--device", "cpu", "--threads", "1", "--rounds", "1", "--json", cwd=tmp_path)
    assert done.code == 0 and done.rows(metric="latency"), done.err
    if "Workload" in text:
        assert {row["verdict"] for row in done.rows(metric="accuracy")} == {"pass"}


@pytest.mark.parametrize("text", examples("yaml", lambda text: kind(text) == "matrix"))
def test_the_example_matrices_are_planned(text, tmp_path):
    text += "" if "benchmarks" in yaml.safe_load(text) else "benchmarks: [micro]\n"
    write_benchmarks(tmp_path / "benchmarks/example.py", "")
    (tmp_path / "matrices/targets").mkdir(parents=True)
    assert make_plan(write(tmp_path / "matrices/example.yaml", text), None, []).jobs
    jsonschema.validate(yaml.safe_load(text), json.loads((ROOT / "matrices/schema.json").read_text()))


def test_the_example_matrix_has_cases(tmp_path):
    text = FENCED.search((ROOT / "docs/guides/matrices.md").read_text())[2]
    listed = bench_ci("list", write(tmp_path / "m.yaml", text), cwd=tmp_path)
    assert "gemv[width=2048,backend=inductor,dtype=float32,wrapper=cpp]" in listed.out.splitlines()


@pytest.mark.parametrize("text", examples("yaml", lambda text: kind(text) == "targets"))
def test_the_example_targets_are_read(text, tmp_path):
    (file,) = read_targets(write(tmp_path / "t.yaml", text))
    assert [target.metric for target in file.document.targets] == re.findall(r"metric: (\w+)", text)


@pytest.mark.parametrize("text", examples("yaml", lambda text: kind(text) == "accepted"))
def test_the_example_acceptances_are_read(text, tmp_path):
    assert len(read_accepted(write(tmp_path / "accepted.yaml", text))) == len(text.splitlines())


@pytest.mark.parametrize("text", examples("csv"))
def test_the_example_tables_are_read(text, tmp_path):
    cases = [case for results in read_path(write(tmp_path / "t.csv", text)) for case in results.cases]
    read = [[one.case.benchmark, measured.metric] for one in cases for measured in one.measurements]
    assert read == [line.split(",")[:2] for line in text.splitlines()[1:]]


def shell(page):
    fenced = [text for tag, text in FENCED.findall(page.read_text()) if tag in ("sh", "bash")]
    return "\n".join([*fenced, *re.findall(r"(?m)^    (\S.*)", prose(page))])


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


@pytest.mark.parametrize("words", [words for page in PAGES for words in calls(shell(page))], ids=shlex.join)
def test_command_lines_parse(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parse(words)
    assert not list(tmp_path.iterdir())


@each_page
def test_commands_and_flags_in_the_text_exist(page):
    """A sentence leaves out arguments, so only the names can be checked."""
    names = {path[0] for path in commands() if path}
    of_any = set().union(*map(flags, commands().values()))
    for first, *rest in map(str.split, spans(page)):
        named = set(re.findall(r"(?<!\S)--[a-z][a-z\d-]*", " ".join([first, *rest])))
        if first == "bench-ci" and rest:
            assert rest[0] in names or rest[0].isupper() or rest[0] in named, rest
            assert named <= flags(split_call(rest)[0]), rest
        elif first in names:
            assert named <= flags(split_call([first, *rest])[0]), first
        elif first.startswith("--"):
            assert not named - of_any - FLAGS_OF_OTHERS, "remove it from the page, or add it to FLAGS_OF_OTHERS"


@each_page
def test_the_project_s_own_scripts_and_make_targets_exist(page):
    text = "\n".join([*spans(page), shell(page)])
    scripts = re.findall(r"(?m)(?:^|(?<=python ))(?:\.ci/[\w-]+|tests/[\w/.]+)|(?<=python )benchmarks/[\w/.]+", text)
    assert [script for script in scripts if not Path(ROOT, script).exists()] == []
    assert set(re.findall(r"(?m)^make (\S+)", text)) <= set(re.findall(r"(?m)^(\S+):", (ROOT / "Makefile").read_text()))


@pytest.mark.parametrize(
    ("page", "models"), [("options.md", [Matrix, Entry, Runner, Settings]), ("formats.md", [Results, CaseResult])]
)
def test_every_key_is_described(page, models):
    text = (ROOT / "docs/reference" / page).read_text()
    assert [name for model in models for name in model.model_fields if f"`{name}`" not in text] == []


def test_the_generated_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    current = generator["PAGE"].read_text(encoding="utf-8") == generator["render"]()
    assert current, f"{generator['PAGE'].relative_to(ROOT)} is stale; run `{generator['COMMAND']}` and commit it"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]+`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@each_page
def test_links(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    named = {(file, page) for file in SOURCES for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named and [(file, page) for file, page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(
    ("command", "by_name"),
    [
        ("pip install bench-ci", True),
        ("`pip install 'bench-ci[timm]'`", True),
        ('uv pip install -U torch "bench_ci>=1"', True),
        ("pipx install bench-ci", True),
        ("uv add bench-ci", True),
        ("pip install '.[torch]'\nbench-ci run quickstart", False),
        ("pip install torch git+https://github.com/org/bench-ci@v1", False),
        ("`pip install timm` before you run bench-ci", False),
        ("pip install timm, and then run bench-ci", False),
    ],
)
def test_an_install_by_name_would_be_noticed(command, by_name):
    assert bool(INSTALL_BY_NAME.search(command)) == by_name


def test_nothing_says_to_install_the_package_by_name():
    """It is not on PyPI, where a stranger could take the name."""
    files = [*PAGES, *SOURCES]
    found = [(file, command) for file in files for command in INSTALL_BY_NAME.findall(file.read_text("utf-8"))]
    assert found == [], "install from a clone or a git URL, or install the library that is needed"


def test_the_readme_leads_to_every_page():
    readme, *others = (page.resolve() for page in PAGES)
    assert set(others) <= {target for target, _ in links(readme)}
