"""What act cannot show: permissions, concurrency and pins. And the docs' tables, against the YAML."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import bench_ci, commit_all, git, write
from manual import PAGES
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bench_ci.cli.options import parse_request
from bench_ci.execute.prepare.projects import read_toml
from bench_ci.github.bootstrap import LOCK
from bench_ci.github.inputs import WORKFLOW_KEY, Arguments
from bench_ci.github.repeating import REPEATING_STEP
from bench_ci.plan.jobs import make_plan

ROOT = Path(__file__).parents[2]
REUSABLE = ".github/workflows/bench.yml"
DOCS = "\n".join(page.read_text() for page in PAGES)
FILES = [
    *ROOT.glob("action.yml"),
    *ROOT.glob("*/action.yml"),
    *ROOT.glob(".github/**/*.yml"),
    *ROOT.glob("bench_ci/templates/*.yml"),
]


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def interface(name):
    document = load(name)
    return document[True]["workflow_call"] if "/workflows/" in f"/{name}" else document  # YAML reads `on` as true


HEADINGS = {
    "action.yml": "The action",
    REUSABLE: "The reusable workflow",
    "upload-stats/action.yml": "upload-stats",
    "comment/action.yml": "The comment action",
    ".github/workflows/alerts.yml": "The alerts workflow",
}


def test_all_that_others_can_call_has_a_heading():
    actions = [*ROOT.glob("action.yml"), *ROOT.glob("*/action.yml")]
    workflows = [file for file in ROOT.glob(".github/workflows/*") if "workflow_call" in load(file)[True]]
    assert {str(file.relative_to(ROOT)) for file in (*actions, *workflows)} == HEADINGS.keys()


@pytest.mark.parametrize(("name", "heading"), HEADINGS.items())
def test_the_docs_list_exactly_the_inputs_and_outputs(name, heading):
    section = DOCS.split(f"\n### {heading}\n")[1].split("\n#")[0]
    for kind in ("Input", "Output"):
        table = section.partition(f"| {kind} |")[2].partition("\n\n")[0]
        listed = [word for cell in re.findall(r"(?m)^\| (.*?) \|", table) for word in re.findall("`(.*?)`", cell)]
        assert listed == list(interface(name).get(f"{kind.lower()}s", {}))


def test_every_call_of_ours_gives_known_inputs_and_the_required_ones():
    examples = re.findall(r"(?s)```yaml\n(.*?)```", DOCS)
    documents = [yaml.safe_load(text) for text in (*examples, *(file.read_text() for file in FILES))]
    jobs = [job for document in documents if isinstance(document, dict) for job in document.get("jobs", {}).values()]
    jobs += [{"steps": document} for document in documents if isinstance(document, list)]
    calls = [
        call for job in jobs for call in (job, *job.get("steps", [])) if re.match(r"org/|[$.]/", call.get("uses", ""))
    ]
    assert len(calls) > 12
    for call in calls:
        path = re.sub(r"^(org/bench-ci|[$.])/?|@v1$", "", call["uses"])
        inputs = interface(path if path.endswith(".yml") else Path(path, "action.yml")).get("inputs", {})
        assert {name for name in inputs if inputs[name].get("required")} <= call.get("with", {}).keys() <= inputs.keys()
        arguments = Arguments.parse(re.sub(r"\$\{\{.*?}}", "1/2", call.get("with", {}).get("args", "")))
        assert parse_request([*arguments.rest, "--", "micro"]).what == ["micro"] and arguments.limits.budget > 0


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_others_actions_are_pinned_and_nothing_is_pasted_into_a_script(file):
    text, document = file.read_text(), load(file)
    assert not re.findall(r"uses: (?![$.]/|org/bench-ci)(?!\S+@[0-9a-f]{40} )\S+", text)
    assert "pull_request_target" not in text
    owners = [document.get("runs", {}), *document.get("jobs", {}).values()]
    assert not [step for owner in owners for step in owner.get("steps", []) if "${{" in step.get("run", "")]


def test_the_manual_s_examples_pin_others_actions_too():
    pins = {pin for file in FILES for pin in re.findall(r"uses: (\S+ # \S+)", file.read_text())}
    assert set() < set(re.findall(r"uses: (?!org/bench-ci)(\w.*)", DOCS)) <= pins


def test_no_checkout_leaves_the_token_or_a_partial_clone_behind():
    """A self-hosted runner keeps the clone, and its next job would find objects missing and no token to fetch them."""
    texts = [*re.findall(r"(?s)```yaml\n(.*?)```", DOCS), *(one.read_text() for one in FILES if one.stem != "release")]
    documents = [document for document in map(yaml.safe_load, texts) if isinstance(document, dict)]
    steps = [step for one in documents for job in one.get("jobs", {}).values() for step in job.get("steps", [])]
    checkouts = [step.get("with", {}) for step in steps if step.get("uses", "").startswith("actions/checkout")]
    assert len(checkouts) > 10
    for given in checkouts:
        assert given.get("persist-credentials") is False and not given.keys() & {"filter", "sparse-checkout"}


def test_the_lock_has_hashes_of_all_that_we_need_and_names_no_place():
    """`.ci/update-lock` writes it."""
    text = re.sub(r"#.*|\\\n", "", LOCK.read_text())
    lines = [line.partition(" --hash=sha256:") for line in text.splitlines() if line.strip()]
    assert all(hashed for _, hashed, _ in lines) and "/" not in text
    locked = [Requirement(line) for line, *_ in lines]
    for needed in map(Requirement, read_toml(ROOT / "pyproject.toml")["project"]["dependencies"]):
        versions = [str(one.specifier)[2:] for one in locked if canonicalize_name(needed.name) == one.name]
        assert versions and all(version in needed.specifier for version in versions), f"run .ci/update-lock: {needed}"


def test_jobs_that_run_benchmarks_hold_no_credentials():
    shard = load(REUSABLE)["jobs"]["shard"]
    assert shard["permissions"] == {"contents": "read"}
    assert shard["steps"][0]["with"]["persist-credentials"] is False
    for steps in (shard["steps"], load("action.yml")["runs"]["steps"]):
        (measuring,) = (step for step in steps if step.get("run", "").endswith("measure"))
        assert "token" not in str(measuring).lower()


def test_every_run_reports_the_required_check_and_a_label_cancels_nothing():
    workflow = load(REUSABLE)
    gate = workflow["jobs"]["gate"]
    assert gate["if"] == "always()" and "name" not in gate
    assert [step["name"] for step in gate["steps"] if step.get("run", "").endswith("repeat")] == [REPEATING_STEP]
    for name in (".github/workflows/pr.yml", "bench_ci/templates/pr.yml"):
        caller = load(name)["jobs"]["bench"]
        assert "if" not in caller and caller["permissions"]["actions"] == "read"
    assert "github.event.label.name" in workflow["jobs"]["shard"]["concurrency"]["group"]
    assert [name for name, job in workflow["jobs"].items() if "concurrency" in job] == ["shard"]
    for name in (REUSABLE, ".github/workflows/pr.yml", "bench_ci/templates/pr.yml"):
        assert "concurrency" not in load(name)


def test_the_steps_get_the_inputs_of_the_comment_s_key_and_of_the_budget():
    def given(owner, command, names):
        (env,) = (step["env"] for step in owner["steps"] if step.get("run", "").endswith(command))
        return all(
            env[f"BENCH_CI_INPUT_{name.upper().replace('-', '_')}"] == f"${{{{ inputs.{name} }}}}" for name in names
        )

    jobs = load(REUSABLE)["jobs"]
    assert given(jobs["plan"], "plan", WORKFLOW_KEY) and given(jobs["gate"], "gate", WORKFLOW_KEY)
    assert given(jobs["shard"], "measure", ["timeout-minutes"])
    assert given(load("action.yml")["runs"], "gate", ["args", "python"])


@pytest.mark.parametrize("folder", [".github/workflows", "bench_ci/templates"])
def test_the_comment_action_listens_to_the_right_workflow(folder):
    assert load(f"{folder}/comment.yml")[True]["workflow_run"]["workflows"] == [load(f"{folder}/pr.yml")["name"]]


def test_a_release_moves_its_major_tag_but_never_backwards(tmp_path):
    origin, clone, commits = tmp_path / "origin", tmp_path / "clone", {}
    for tag in ("v1.9.0", "v1.10.0", "v1.9.1", "v1.11.0-rc1"):
        commits[tag] = commit_all(write(origin / "version", tag).parent)
        git(origin, "tag", "-a", "-m", tag, tag)
    git(tmp_path, "clone", "-q", str(origin), str(clone))
    for tag, code in (("v1.10.0", 0), ("v1.9.1", 0), ("v1.11.0-rc1", 2)):
        assert subprocess.run([ROOT / ".github/move-major-tag", tag], cwd=clone, capture_output=True).returncode == code
        assert git(origin, "rev-parse", "v1").strip() == commits["v1.10.0"]


# GitHub's rules for the workflow's own token, with immutable releases. The file `strong` stands for RELEASE_TOKEN.
TAG_RULES = """#!/bin/bash
read -r _ new ref
! grep -qxF "${ref#refs/tags/}" released || { echo "Cannot update this protected ref"; exit 1; }
[[ -e strong ]] || git diff --quiet main "$new" -- .github/workflows ||
    { echo 'refused without `workflows` permission'; exit 1; }
"""


def test_a_refused_major_tag_fails_the_release_and_says_what_to_do(tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    for tag in ("v1.0.0", "v1.1.0"):
        commit_all(write(origin / ".github/workflows/a.yml", tag).parents[2])
        git(origin, "tag", tag)
    git(origin, "tag", "v1", "v1.0.0")
    write(origin / ".git/hooks/pre-receive", TAG_RULES).chmod(0o755)
    git(tmp_path, "clone", "-q", str(origin), str(clone))

    def move(*released):
        write(origin / ".git/released", "\n".join(["v1.0.0", "v1.1.0", *released]))
        done = subprocess.run([ROOT / ".github/move-major-tag", "v1.1.0"], cwd=clone, capture_output=True, text=True)
        moved = git(origin, "rev-parse", "v1") == git(origin, "rev-parse", "v1.1.0")
        assert moved == (done.returncode == 0)
        git(origin, "tag", "--force", "v1", "v1.0.0")
        return done.stderr

    assert move() == ""
    assert "v1 has no release of its own" in move("v1")
    commit_all(write(origin / ".github/workflows/a.yml", "main has moved on").parents[2])
    assert "Create the secret RELEASE_TOKEN" in move()
    write(origin / ".git/strong", "")
    assert move() == ""


def test_init_writes_at_the_root_and_overwrites_nothing(tmp_path):
    mine = write(tmp_path / ".github/workflows/bench-nightly.yml", "mine")
    write(tmp_path / ".gitignore", "build")
    commit_all(tmp_path)
    done = bench_ci("init", "--action", "acme/perf@abc123", cwd=tmp_path / ".github")
    assert done.code == 0 and "kept   .github/workflows/bench-nightly.yml" in done.out
    assert mine.read_text() == "mine"
    assert "uses: acme/perf/.github/workflows/bench.yml@abc123" in mine.with_name("bench-pr.yml").read_text()
    assert len(make_plan(tmp_path / "matrices/bench.yaml", [], []).jobs) == 1
    assert "wrote" not in bench_ci("init", cwd=tmp_path).out
    assert (tmp_path / ".gitignore").read_text() == "build\n.bench-ci/\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pr.yaml", "nightly.yaml"])
def test_every_runner_of_a_shipped_matrix_has_cases_for_all_its_shards(name):
    runners = make_plan(ROOT / "matrices" / name, None, []).runners
    assert runners
    for runner in runners:
        flags = ["--runner", runner.name, "--image", "none", "--json"]
        listed = bench_ci("list", ROOT / "matrices" / name, *flags)
        assert len(listed.rows(verdict="new")) >= runner.shards


@pytest.mark.slow
def test_what_init_writes_runs_as_planned(tmp_path):
    bench_ci("init", cwd=tmp_path)
    matrix = tmp_path / "matrices/bench.yaml"
    matrix.write_text(matrix.read_text().replace("device: cpu", "shards: 2"))
    write(tmp_path / "plan.json", bench_ci("plan", matrix, "--json", cwd=tmp_path).out)
    for shard, verdict in (("1/2", "fail"), ("2/2", "pass")):
        assert bench_ci("run", matrix, "--plan", "plan.json", "--shard", shard, "--rounds", 1, cwd=tmp_path).code == 0
        assert (
            bench_ci("gate", ".bench-ci/results", "--plan", "plan.json", "--json", cwd=tmp_path).json["verdict"]
            == verdict
        )
    listed = bench_ci("list", matrix, "--shard", "1/2", "--history", ".bench-ci/results", cwd=tmp_path)
    assert "balanced by duration, which is recorded for 2 of 2" in listed.err
