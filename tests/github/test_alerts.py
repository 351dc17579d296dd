"""The life of an alert, night by night, with a real store and history. Comparisons say what each test tells them to."""

import re

import pytest
from github.local_api import BOT, READER, Fault
from github.nights import commit_of, days_ago, night, timed
from helpers import commit_all, write
from made_up import XEON, record, results

from bench_ci.cli.options import parse_request
from bench_ci.commands.bisect import BisectOptions
from bench_ci.commands.compare import CompareOptions
from bench_ci.commands.history import HistoryOptions, history
from bench_ci.commands.saving import Measured
from bench_ci.github.alerts import wording
from bench_ci.github.alerts.approvals import take_approvals
from bench_ci.github.alerts.candidates import StoreHistory
from bench_ci.github.alerts.choosing import MOST_CASES, TRIES, choose_confirmations
from bench_ci.github.alerts.confirming import ConfirmingJob
from bench_ci.github.alerts.issues import Memory, Tracker
from bench_ci.github.alerts.reporting import MOST_NEW_ISSUES, Reporting, gather_answers
from bench_ci.github.alerts.worklist import Answers, Worklist
from bench_ci.github.inputs import Inputs
from bench_ci.model.results import Shard
from bench_ci.model.results_file import write_results
from bench_ci.model.verdict import Report, Row
from bench_ci.store.folder import Folder
from bench_ci.store.writing import upload
from bench_ci.util.errors import InputError

START, QUIET = 100, 12
LINKS = wording.Links("https://github.com/acme/kernels", "https://github.com/acme/kernels/actions/runs/1")
CRASH = {"status": "error", "reason": "RuntimeError: out of range", "measurements": []}
LOST = object()


class Nightly:
    def __init__(self, store, api, github):
        self.store, self.api, self.github = store, api, github
        self.number, self.runners, self.commands = 0, ["cpu"], []

    def measure(self, nights=1, records=None, **fields):
        """`records` gives those of a night's number. A number stands for gemv's milliseconds."""
        found = []
        for _ in range(nights):
            self.number += 1
            made = records(self.number) if callable(records) else [timed("gemv", self.number, records or 1)]
            found.append(night(self.number, days_ago(START - self.number), made, **fields))
        upload(found, self.store)

    def history(self):
        return StoreHistory(HistoryOptions([self.store]), "main", self.runners, Tracker(self.api, "key").states)

    def find(self):
        worklist = self.history().worklist(str(self.number), int(days_ago(START - self.number).timestamp()) + 60)
        assert not take_approvals(self.api, worklist.candidates)
        return worklist

    def changes(self):
        """As the workflow's dashboard has them."""
        return [change for alert in history(self.history().options).alerts() for change in alert.changes]

    def alert(self, verdict="regressed", bisecting=False, worklist=None, **row):
        """The three jobs. `verdict` is what a comparison says of every case."""

        def answer(options, say):
            self.commands.append(options)
            if isinstance(verdict, Exception):
                raise verdict
            said = {"metric": "latency", "verdict": verdict, "device": XEON.id}
            said |= {"change": 0.48, "low": 0.45, "high": 0.52} | row
            return Report([Row(case, case, **said) for case in options.request.case_ids])

        worklist = worklist or self.find()
        worklist.confirmations = choose_confirmations(worklist.candidates, Tracker(self.api, "key"), bisecting)
        self.worklist = worklist.model_dump_json()
        confirming = ConfirmingJob(Worklist.model_validate_json(self.worklist), Inputs(), parse_request)
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr("bench_ci.commands.confirming.bisect", answer)
            patches.setattr("bench_ci.commands.confirming.compare", lambda *given: Measured(answer(*given), None))
            if verdict is not LOST:
                list(confirming.run(bisecting))
        self.answers = confirming.answers
        return self.report(self.answers)

    def report(self, answers, worklist=None):
        reporting = Reporting(Tracker(self.api, "key"), Worklist.model_validate_json(worklist or self.worklist), LINKS)
        reporting.run(answers)
        return reporting

    @property
    def issues(self):
        return [one for one in self.github.issues.all if one["title"] != wording.STATE_ISSUE_TITLE]

    @property
    def state_issue(self):
        (found,) = (one for one in self.github.issues.all if one["title"] == wording.STATE_ISSUE_TITLE)
        return found


@pytest.fixture
def nightly(tmp_path, api, github, monkeypatch):
    for name, value in {"MATRIX": "m.yaml", "RUNNER": "cpu", "RESULTS": tmp_path / "answers"}.items():
        monkeypatch.setenv(f"BENCH_CI_INPUT_{name}", str(value))
    monkeypatch.setattr(Folder, "holds_parquet", False)  # which nothing here reads
    monkeypatch.chdir(tmp_path)
    return Nightly(str(tmp_path / "store"), api, github)


@pytest.fixture
def slowed(nightly):
    nightly.measure(QUIET)
    nightly.measure(4, 1.5)
    return nightly


def doubtful(nightly):
    """As in a suite so large that the history alone is not yet enough."""
    worklist = nightly.find()
    for one in worklist.candidates:
        one.change.status, one.change.evidence = "suspected", ""
    return worklist


def test_quiet_nights_write_nothing(nightly, github):
    nightly.measure(QUIET)
    nightly.alert()
    assert not github.writes and not nightly.commands


def test_a_step_in_a_count_opens_no_issue_but_explains_a_slowdown(nightly, github):
    def records(number):
        calls = 100 if number < 8 else 120 if number <= QUIET else 180
        return [timed("gemv", number, 1 if number <= QUIET else 1.5, python_calls=calls)]

    nightly.measure(QUIET, records)
    nightly.alert()
    assert not github.writes and not nightly.commands
    nightly.measure(4, records)
    nightly.alert()
    (issue,) = nightly.issues
    said = f"### Work that changed\n\n- `gemv`: python_calls 120 → 180 at {commit_of(QUIET + 1)[:10]}\n"
    assert said in issue["body"].replace("\\", "")


def test_an_issue_is_opened_updated_and_closed(slowed, github):
    slowed.alert(worklist=doubtful(slowed))
    (issue,) = slowed.issues
    good, bad = commit_of(QUIET), commit_of(QUIET + 1)
    assert re.fullmatch(rf"gemv latency \+[45]\d\.\d% at {bad[:10]}", issue["title"])
    assert re.search(
        r"\| `gemv` \| .* \| latency \| [\d.]+ .s \| 1\.\d+ ms \| 1\.[45]\d\d \| (1\.00|0\.99)\d \| "
        r"confirmed \+48\.0% \(\+45\.0% to \+52\.0%\) \| regressed \|",
        issue["body"],
    )
    assert re.search(r"\| speedup \|.* confirmed: latency \+48\.0%", issue["body"])
    assert f"/compare/{good}...{bad})" in issue["body"]
    assert f"bench-ci compare m.yaml --runner cpu --case gemv --base {good[:12]} --head {bad[:12]}" in issue["body"]

    issue["title"] = "gemv lost its fast path"
    slowed.measure(1, 1.52)
    assert [action for action, _ in slowed.alert().done] == ["updated"]
    assert "**Confirmed**" in issue["body"] and issue["title"] == "gemv lost its fast path"

    slowed.measure(4, 1)
    slowed.alert()
    assert (issue["state"], issue["state_reason"]) == ("closed", "completed")
    assert f"**Recovered** at [`{commit_of(QUIET + 6)[:10]}`]" in issue["body"]
    slowed.measure()
    slowed.alert()
    assert github.writes == [("POST", 201), ("PATCH", 200), ("PATCH", 200)]
    assert len(slowed.commands) == 1

    issue["state"] = "open"
    slowed.alert()
    slowed.alert()
    assert issue["state"] == "open", "a person has reopened it"


def test_the_line_in_an_issue_accepts_its_change_and_no_later_one(slowed, tmp_path):
    slowed.alert()
    (issue,) = slowed.issues
    write(tmp_path / "matrices/accepted.yaml", re.search(r"```yaml\n(.*)", issue["body"])[1])
    slowed.measure(1, 1.5)
    slowed.alert()
    assert (issue["state"], issue["state_reason"]) == ("closed", "not_planned")
    assert "**Accepted**" in issue["body"] and "```yaml" not in issue["body"]
    slowed.measure(10, 1.5)
    slowed.measure(4, 2.5)
    slowed.alert()
    assert [one["state"] for one in slowed.issues] == ["closed", "open"]


def latency_only(factor):
    return lambda number: [record(latency=timed("gemv", number, factor).measurement("latency").value)]


@pytest.fixture
def one_series(nightly):
    nightly.measure(QUIET, latency_only(1))
    nightly.measure(4, latency_only(1.5))
    return nightly


def test_a_lower_speedup_is_cleared_with_its_latency(slowed):
    assert len(slowed.alert("pass").waiting) == 2 and not slowed.issues


def test_a_slowdown_is_confirmed_after_its_first_night_and_a_spike_is_cleared(nightly):
    nightly.measure(QUIET, latency_only(1))
    nightly.measure(1, latency_only(1.2))
    nightly.alert("pass")
    assert not nightly.issues and [one.status for one in nightly.changes()] == ["cleared"]
    nightly.measure(3, latency_only(1))
    nightly.measure(1, latency_only(1.5))
    nightly.alert()
    nightly.measure(1, latency_only(1))  # one lucky night does not lose it
    assert not nightly.alert().warnings
    assert [one["state"] for one in nightly.issues] == ["open"] and len(nightly.commands) == 2
    assert [(one.status, one.evidence) for one in nightly.changes()] == [("open", "comparison")]


def test_a_library_that_is_not_recorded_clears_nothing(one_series):
    one_series.alert("pass", baseline=1.5e-3)
    (issue,) = one_series.issues
    assert "| commits alike" in issue["body"] and "a library that is not recorded" in issue["body"]


def test_a_cleared_change_that_the_nights_go_on_showing_opens_an_issue(one_series):
    one_series.alert("pass")
    one_series.measure(3, latency_only(1.5))
    one_series.alert()
    (issue,) = one_series.issues
    assert "later nights have stayed worse" in issue["body"] and len(one_series.commands) == 1


def test_an_answer_that_0_1_0_remembered_still_counts(one_series):
    worklist = one_series.find()
    state = worklist.candidates[0].state.model_dump(include={"series", "began", "raised", "span"})
    memory = Memory(kind="ledger", memos=[state | {"tries": 1, "answer": {"outcome": "confirmed"}}], closed=True)
    one_series.github.issues.add(wording.STATE_ISSUE_TITLE, Tracker(one_series.api, "key").first_line(memory), BOT)
    one_series.alert()
    assert "**Confirmed**" in one_series.issues[0]["body"] and not one_series.commands


def test_each_case_has_its_commands_and_the_title_names_them(nightly):
    for nights, factor in ((QUIET, 1), (4, 1.5)):
        nightly.measure(nights, lambda n, factor=factor: [timed(f"model{one}", n, factor) for one in range(8)])
    nightly.alert()
    (issue,) = nightly.issues
    good, bad = commit_of(QUIET)[:10], commit_of(QUIET + 1)[:10]
    assert re.fullmatch(rf"model\d, model\d, model\d and 5 more regressed at {bad}", issue["title"])
    assert f"last good [`{good}`]" in issue["body"] and f"first bad [`{bad}`]" in issue["body"]
    for case in (f"m.yaml --runner cpu --case model{one}" for one in range(8)):
        assert f"bench-ci run {case}\n" in issue["body"]
        assert f"bench-ci bisect {case} --good {good} --bad {bad}\n" in issue["body"]


def test_the_alerts_of_a_runner_that_left_the_matrix_end(slowed):
    slowed.alert()
    slowed.runners = ["cuda"]
    slowed.measure(1, runner="cuda", device={"kind": "cuda"}, shard=Shard(runner="cuda", runners=["cuda"]))
    slowed.alert()
    assert [one["state"] for one in slowed.issues] == ["closed"]
    assert {one.status for one in slowed.changes()} == {"ended"}


def test_a_cleared_candidate_is_neither_reported_nor_compared_again(one_series):
    for _ in range(2):
        one_series.alert("pass")
        one_series.measure(1, latency_only(1.5))
    assert not one_series.issues and len(one_series.commands) == 1
    assert one_series.state_issue["state"] == "closed" and "| not reproduced " in one_series.state_issue["body"]

    one_series.measure(5, latency_only(2.5))
    one_series.alert()
    assert any(commit_of(QUIET + 7)[:10] in issue["title"] for issue in one_series.issues)


@pytest.mark.parametrize("verdict", ["inconclusive", InputError("the old commit does not build")])
def test_an_undecided_candidate_is_tried_again_and_then_left_to_the_history(one_series, verdict):
    for _ in range(TRIES + 1):
        (waiting,) = one_series.alert(verdict, worklist=doubtful(one_series)).waiting
        one_series.report(one_series.answers)  # as when the job is run again
    assert waiting.change.stands and not one_series.issues and len(one_series.commands) == TRIES
    one_series.alert(verdict)
    (issue,) = one_series.issues
    assert "**Not confirmed**" in issue["body"] and "Comparison 3 of 3 was inconclusive" in issue["body"]


def test_a_lost_job_hides_nothing_and_uses_up_no_try(one_series):
    for _ in range(TRIES + 1):
        assert "left no answer" in one_series.alert(LOST).warnings[0]
    (issue,) = one_series.issues
    assert issue["state"] == "open" and "its comparison has not finished" in issue["body"]
    one_series.alert("pass")
    assert (issue["state"], issue["state_reason"]) == ("closed", "not_planned") and "**Not reproduced:**" in issue[
        "body"
    ]
    one_series.alert("pass")
    assert len(one_series.commands) == len(one_series.issues) == 1


def test_new_software_on_the_same_commit_is_left_to_the_history(nightly):
    nightly.measure(QUIET, commit="a" * 40)
    nightly.measure(4, 1.5, commit="a" * 40, software={"torch": "2.13"})
    assert nightly.alert(worklist=doubtful(nightly)).waiting and not nightly.issues
    nightly.alert()
    (issue,) = nightly.issues
    assert "- torch: `2.12` → `2.13`" in issue["body"] and "both ends are the same commit" in issue["body"]
    assert not nightly.commands

    # Weeks later and still at that commit, it is another alert.
    issue["state"] = "closed"
    nightly.measure(10, 1.5, commit="a" * 40, software={"torch": "2.13"})
    nightly.measure(5, 3, commit="a" * 40, software={"torch": "2.14"})
    nightly.alert()
    assert [one["state"] for one in nightly.issues] == ["closed", "open"]


@pytest.mark.parametrize("blind_spot", ["software", "artifact", "device"])
def test_a_pass_clears_only_what_the_comparison_could_have_seen(nightly, monkeypatch, blind_spot):
    nightly.measure(QUIET, latency_only(1))
    nightly.measure(4, latency_only(1.5), **{"software": {"torch": "2.13"}} if blind_spot == "software" else {})
    monkeypatch.setenv("BENCH_CI_INPUT_ARTIFACT", "wheel" * (blind_spot == "artifact"))
    nightly.alert("pass", **{"device": "cpu/x86_64/EPYC"} if blind_spot == "device" else {})
    (issue,) = nightly.issues
    assert "**Not confirmed**" in issue["body"]


@pytest.mark.parametrize(
    ("changed", "imported", "doubt"),
    [
        ("kernels.py", ["kernels.py"], ""),
        ("ci/requirements-gpu.txt", ["kernels.py"], "requirements-gpu.txt changed"),
        ("m.yaml", ["kernels.py"], "m.yaml changed"),
        ("kernels.py", [], "imports nothing from the checkout"),
    ],
)
def test_a_pass_clears_only_when_the_sides_ran_what_the_commits_changed(nightly, tmp_path, changed, imported, doubt):
    commits = []
    for nights, factor in ((QUIET, 1), (4, 1.5)):
        write(tmp_path / changed, str(factor))
        commits.append(commit_all(tmp_path))
        nightly.measure(nights, latency_only(factor), commit=commits[-1])
    folder = tmp_path / "answers" / "-".join(commit[:12] for commit in commits)
    write_results(results(record(fields={"imported": imported})), folder / "results-1.json")
    nightly.alert("pass")
    assert [doubt in issue["body"] for issue in nightly.issues] == [True] * bool(doubt)


def test_an_issue_that_a_person_closed_stays_closed(slowed, github):
    slowed.alert(LOST)
    slowed.issues[0]["state"] = "closed"
    slowed.measure(1, 1.5)
    slowed.alert(bisecting=True)
    assert github.writes == [("POST", 201)] and not slowed.commands


def test_an_alert_whose_commit_moves_keeps_its_issue(slowed):
    slowed.alert()
    worklist = slowed.find()
    for one in worklist.candidates:
        one.change.commit = one.change.bad = commit_of(QUIET + 2)
        one.state.began, one.state.span = one.state.began + 24 * 3600, "another"
    slowed.alert(worklist=worklist)
    (issue,) = slowed.issues
    assert commit_of(QUIET + 2)[:10] in issue["title"] and "**Confirmed**" in issue["body"]


def test_a_change_that_the_history_has_lost_is_not_taken_for_recovered(slowed):
    slowed.alert()
    worklist = slowed.find()
    worklist.candidates = []
    assert "no longer shows" in slowed.alert(worklist=worklist).warnings[0]
    assert slowed.issues[0]["state"] == "open"


def test_running_an_old_report_again_reopens_nothing(slowed):
    slowed.alert()
    old = slowed.worklist
    slowed.measure(4, 1)
    slowed.alert()
    assert "A later run" in slowed.report({}, old).warnings[0]
    assert slowed.issues[0]["state"] == "closed"


def test_bisecting_names_the_culprit_once(slowed):
    slowed.alert()
    for _ in range(2):
        slowed.alert(bisecting=True, commit="c" * 40)
    assert list(map(type, slowed.commands)) == [CompareOptions, BisectOptions]
    (issue,) = slowed.issues
    assert "### Culprit\n\n- [`cccccccccc`]" in issue["body"] and issue["title"].endswith("at cccccccccc")
    assert "--base 'cccccccccccc~1' --head cccccccccccc" in issue["body"]


def test_a_crash_needs_no_comparison_and_a_flaky_one_has_one_issue(nightly):
    nightly.measure(3)
    for _ in range(2):
        nightly.measure(1, lambda _: [record(fields=CRASH)])
        nightly.alert()
        (issue,) = nightly.issues
        assert issue["state"] == "open" and "out of range" in issue["body"]
        nightly.measure()
        nightly.alert()
        assert issue["state"] == "closed"
    assert not nightly.commands


def test_nights_without_results_are_one_alert_until_results_return(slowed):
    slowed.alert(LOST)
    for _ in range(2):
        slowed.number += 1
        slowed.alert()
    _, silence = slowed.issues
    assert silence["state"] == "open" and "`cpu` has no results; its last full night was" in silence["body"]
    assert not slowed.commands, "a runner that is down is given no job"
    slowed.measure(1, 1.5, shard=Shard(runner="cpu", count=2))
    slowed.alert()
    assert "has results of 1 of 2 shards" in silence["body"]
    slowed.measure(1, 1.5, shard=Shard(runner="cpu", count=2, cases=1, plan="more shards than cases"))
    slowed.alert()
    assert [one["state"] for one in slowed.issues] == ["open", "closed"]


def test_a_dismissed_silence_does_not_cover_the_next(nightly):
    nightly.runners.append("cuda")
    nightly.measure()
    nightly.alert()
    nightly.issues[0]["state"] = "closed"
    nightly.measure()
    nightly.alert()
    assert len(nightly.issues) == 1 and "`cuda` has no results; it has never" in nightly.issues[0]["body"]
    nightly.number += 1
    nightly.alert()
    assert "`cpu`" in nightly.issues[1]["body"] and "`cuda`" not in nightly.issues[1]["body"]


@pytest.mark.parametrize("took_effect", [True, False])
def test_a_failed_post_is_not_doubled(slowed, github, took_effect):
    github.faults.append(Fault("POST", 502, after=took_effect))
    assert bool(slowed.alert().errors) != took_effect
    assert len(slowed.issues) == took_effect
    assert not slowed.alert().errors
    assert len(slowed.issues) == len(slowed.commands) == 1


def test_a_refusal_says_what_to_change(slowed, github):
    github.issues.enabled = False
    assert "switch the repository's issues on" in str(slowed.alert().errors[0])
    slowed.api.token = READER
    assert "`issues: write`" in str(slowed.alert().errors[0])


def test_only_our_own_issues_are_believed(slowed, github):
    slowed.alert()
    ours = github.issues.all.pop()
    github.issues.add("copied", ours["body"], {"login": "stranger"}, state="closed")
    github.issues.add("a pull request", ours["body"], BOT, state="closed", pull_request={})
    github.issues.add("damaged", ours["body"][:60], BOT)
    for _ in range(110):
        github.issues.add("another workflow's", None, BOT)
    assert "damaged" in slowed.alert().tracker.warnings[0]
    slowed.alert()
    assert [one["title"] for one in github.issues.all].count(ours["title"]) == 1


def many(nightly, count, name="case{}"):
    """The history does not have these cases, so their answers come straight from the issues."""
    worklist, states = nightly.find(), {one.series: one for one in Tracker(nightly.api, "key").states}
    (one,) = worklist.candidates
    worklist.candidates = [one.model_copy(deep=True) for _ in range(count)]
    for number, candidate in enumerate(worklist.candidates):
        candidate.change.case, candidate.state.series = name.format(number), commit_of(number)[:10]
        candidate.take(states.get(candidate.state.series, candidate.state).answer)
    return worklist


def test_a_latecomer_to_a_closed_alert_is_compared_once_and_opens_nothing(one_series):
    one_series.alert(worklist=many(one_series, 1))
    one_series.issues[0]["state"] = "closed"
    for _ in range(2):
        one_series.alert(worklist=many(one_series, 2))
    assert [one["state"] for one in one_series.issues] == ["closed"] and len(one_series.commands) == 2


def test_what_lies_beyond_a_night_s_cases_is_not_measured_rather_than_cleared(one_series):
    one_series.alert("pass", worklist=many(one_series, MOST_CASES + 5))
    (options,), (issue,) = one_series.commands, one_series.issues
    assert len(options.request.case_ids) == MOST_CASES and issue["body"].count("| not measured |") == 5
    one_series.alert("pass", worklist=many(one_series, MOST_CASES + 5))
    assert len(one_series.commands[1].request.case_ids) == 5 and issue["state"] == "closed"


def test_a_huge_alert_with_odd_names_fits_and_stays_text(one_series):
    name = "@team #1 | <b>`\n<!-- bench-ci alerts key x -->" + "語" * 300 + "{}"
    for _ in range(2):
        assert not one_series.alert(worklist=many(one_series, 5000, name)).errors
    (issue,) = one_series.issues
    assert len(issue["body"].encode()) <= 65_536 and re.search(r"… and 4,9\d\d more", issue["body"])
    assert "@team" not in issue["title"] and "#1" not in issue["title"] and "\n<!--" not in issue["body"]


def test_a_flood_of_alerts_is_spread_over_nights(one_series):
    for opened in (MOST_NEW_ISSUES, MOST_NEW_ISSUES + 2):
        worklist = many(one_series, MOST_NEW_ISSUES + 2)
        for number, one in enumerate(worklist.candidates):
            one.change.commit = commit_of(number)
        one_series.alert(worklist=worklist)
        assert len(one_series.issues) == opened
    assert len(one_series.commands) == 1


def test_the_newest_attempt_answers_and_a_damaged_file_is_named(tmp_path):
    for attempt, outcome in ((10, "cleared"), (9, "inconclusive")):
        answers = Answers(worklist_time=5, attempt=attempt, by_candidate={0: {"outcome": outcome}})
        (tmp_path / f"answers-{attempt}.json").write_text(answers.model_dump_json())
    (tmp_path / "answers-11.json").write_text(
        '{"worklist_time": 5, "attempt": 11, "by_candidate": {"0": {"culprit": "[x](y)"}}}'
    )
    found, (damaged,) = gather_answers(tmp_path, 5)
    assert found[0].outcome == "cleared" and "answers-11.json is damaged" in damaged
    assert not gather_answers(tmp_path, 6)[0], "another worklist numbers its candidates differently"
