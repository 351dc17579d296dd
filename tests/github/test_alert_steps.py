"""The steps that alerts.yml calls, each as the runner would start it, and what its YAML grants them."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from github.consumer import Consumer
from github.local_api import READER
from github.nights import days_ago, night, slowed_history, timed
from helpers import PRELUDE, bench_ci, write
from made_up_nights import noisy, write_csv

from bench_ci.store.layout import FORMAT, MARKER, VERSION
from bench_ci.store.reading import read_store
from bench_ci.store.writing import upload

WORKFLOW = Path(__file__).parents[2] / ".github/workflows/alerts.yml"
MATRIX = "runners: {cpu: {labels: [self-hosted, metal], shards: 2}}\nbenchmarks: [{what: b.py, axes: {threads: 1}}]"
KERNELS = "def square(x):\n    return [x @ x for _ in range(%d)][0]\n\ndef cube(x):\n    return x @ x @ x\n"
BENCHMARKS = """
import kernels

@benchmark(params={"name": ["square", "cube"]})
def kernel(name):
    assert not [variable for variable in os.environ if "TOKEN" in variable]
    return Workload(getattr(kernels, name), args=(torch.randn(96, 96),))
"""


@pytest.fixture
def consumer(tmp_path, github, monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/heads/main")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    made = Consumer(tmp_path, github)
    made.commit({"m.yaml": MATRIX, "b.py": PRELUDE + BENCHMARKS, "kernels.py": KERNELS % 1})
    made.check_out("main")
    return made


@pytest.fixture
def empty(tmp_path):
    marker = write(tmp_path / "store" / MARKER, json.dumps({"format": FORMAT, "version": VERSION}))
    return {"matrix": "m.yaml", "store": marker.parent}


def test_an_empty_store_is_an_alert_and_a_refused_issue_is_a_red_job(step, github, empty):
    found = step("candidates", "schedule", **empty)
    assert (found.code, found.outputs["count"]) == (0, "0")
    refused = step("report", "schedule", worklist=found.outputs["file"], token=READER, **empty)
    assert refused.code == 3 and "`issues: write`" in refused.commands[-1]
    done = step("report", "schedule", worklist=found.outputs["file"], **empty)
    assert done.code == 0 and "opened [The nightly benchmarks have no results]" in done.summary
    assert len(github.issues.all) == 1


@pytest.mark.parametrize(
    ("inputs", "code"), [({"store": "git+file:///no/such/remote#results"}, 3), ({"token": "expired"}, 3)]
)
def test_a_store_or_api_that_cannot_be_read_is_a_red_job(step, empty, inputs, code):
    done = step("candidates", "schedule", **empty | inputs)
    assert done.code == code and done.commands[0].startswith("::error") and not done.outputs


def test_a_manual_run_of_another_branch_has_no_alerts(step, github, empty):
    done = step("candidates", "workflow_dispatch", {"repository": {"default_branch": "trunk"}}, **empty)
    assert done.code == 0 and done.outputs == {"skipped": "true"} and not github.traffic


def test_the_dashboard_has_the_workflow_s_threshold_and_the_matrix_s_targets(step, consumer, tmp_path):
    write(consumer.checkout / "m.yaml", MATRIX + "\ntargets: t.yaml")
    write(consumer.checkout / "t.yaml", "device: {}\ntargets: [{benchmark: gemv, metric: latency, value: 7, unit: s}]")
    history = write_csv(tmp_path / "h.csv", {"gemv": noisy(at30=0.1)})
    done = step("site", "schedule", matrix="m.yaml", store=history, dashboard="artifact", args="--threshold 20%")
    data = Path(done.outputs["folder"], "bench-ci/data.js").read_text().replace("\\", "")
    assert '"alerts":[]' in data and '"target":7.0' in data


def test_the_job_that_runs_benchmarks_holds_no_credentials_and_only_the_report_may_write():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    confirm = jobs["confirm"]
    assert confirm["permissions"] == {"contents": "read"}
    assert confirm["steps"][0]["with"]["persist-credentials"] is False
    assert not [word for word in ("token", "store", "role", "account") if word in str(confirm).lower()]
    assert [name for name, job in jobs.items() if "write-" in str(job) or "webhook" in str(job)] == ["report"]


@pytest.mark.parametrize("read_only", ["false", "true"])
def test_the_report_stores_its_answers_once_or_says_that_it_may_not(step, consumer, tmp_path, read_only):
    inputs = {"matrix": "m.yaml", "store": tmp_path / "store"}
    nights = [night(day, days_ago(13 - day), [timed("gemv", day, 1 + (day == 13))]) for day in range(1, 14)]
    upload(nights, str(inputs["store"]))
    file = Path(step("candidates", "schedule", **inputs).outputs["file"])
    worklist = json.loads(file.read_text())
    said = {number: {"outcome": "confirmed"} for number in worklist["confirmations"][0]["candidates"]}
    answers = {"worklist_time": worklist["time"], "attempt": 1, "by_candidate": said}
    write(tmp_path / "results/answers-1.json", json.dumps(answers))
    assert bench_ci("history", inputs["store"]).code == 0
    for _ in range(2):
        done = step("report", "schedule", worklist=file, read_only=read_only, **inputs)
    stored = read_only == "false"
    assert ("aws-write-role" in done.summary) != stored and len(list(tmp_path.glob("store/answers/*"))) == stored
    assert bench_ci("history", inputs["store"]).code == stored
    folder = step("site", "schedule", dashboard="artifact", **inputs).outputs["folder"]
    assert "confirmed by a paired rerun" in Path(folder, "bench-ci/data.js").read_text()


@pytest.mark.slow
def test_real_comparisons_confirm_and_blame_only_the_case_that_is_slower(consumer, step, github, tmp_path):
    _, good, nights = slowed_history(consumer, "m.yaml", {"kernels.py": KERNELS % 12})
    inputs = {"matrix": "m.yaml", "store": tmp_path / "store", "bisect": "true", "args": "--threshold 100% --rounds 1"}
    upload(nights, str(inputs["store"]))
    found = step("candidates", "schedule", **inputs)
    (job,) = json.loads(found.outputs["jobs"])
    assert job["runs-on"] == ["self-hosted", "metal"]

    inputs["worklist"] = found.outputs["file"]
    confirmed = step("confirm", "schedule", runner=job["runner"], **inputs)
    assert (confirmed.code, confirmed.commands) == (0, [])
    done = step("report", "schedule", **inputs)
    issue, state_issue = github.issues.all
    print(issue["body"], state_issue["body"], done.summary, sep="\n")
    assert "**Confirmed**" in issue["body"] and f"/compare/{good}...{consumer.sha}" in issue["body"]
    assert f"/commit/{consumer.sha}), for `kernel[name=square,threads=1]`" in issue["body"]
    (unchanged,) = (
        line for line in (issue["body"] + state_issue["body"]).splitlines() if "| `kernel[name=cube" in line
    )
    assert "| cleared" in unchanged or "| inconclusive" in unchanged
    assert len(read_store(str(inputs["store"]))[0]) == len(nights)
