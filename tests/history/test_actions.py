"""What a finding is called, and what it leads to."""

import pytest
from helpers import bench_ci, commit_all, git, write
from made_up import record
from made_up_nights import analysed, changes, night, noisy, write_csv

from bench_ci.history.actions import actions, heading
from bench_ci.history.forge import Forge, find_forge
from bench_ci.model.results_file import write_results
from bench_ci.model.work_digest import MOST_OF_A_KIND, differences, work_digest
from bench_ci.protocol import Function, WorkProfile

A, B = "a" * 40, "b" * 40


def slowed(*names, commit=lambda number: f"{number:02}" * 20, **fields):
    return [
        night(number, *(record(name, latency=value) for name in names), revision={"commit": commit(number)}, **fields)
        for number, value in enumerate(noisy(16, at12=0.5))
    ]


def test_every_case_has_its_commands_in_the_terminal(tmp_path):
    for number, results in enumerate(slowed("bert", "gpt2", job={"repository": "org/models"})):
        write_results(results, tmp_path / f"{number}.json")
    out = bench_ci("history", tmp_path, cwd=tmp_path, env={"GITHUB_SERVER_URL": "https://git.example.org"}).out
    assert ": bert and gpt2 regressed\n" in out
    assert f"last good {'1' * 10}, first bad {'12' * 5} https://git.example.org/org/models/compare/{'1' * 40}..." in out
    for name in ("bert", "gpt2"):
        assert f"rerun: bench-ci run {name}\n" in out
        assert f"find the commit: bench-ci bisect {name} --good {'1' * 10} --bad {'12' * 5}\n" in out


def test_imported_history_has_its_range_and_says_what_bisecting_needs(tmp_path):
    listing, needs = actions(*changes(slowed("bert", reruns={})))
    assert listing.command == f"git log --oneline {'1' * 10}..{'12' * 5}"
    assert needs.command == f"bench-ci bisect FILE --good {'1' * 10} --bad {'12' * 5}" and "a FILE that" in needs.label
    out = bench_ci("history", write_csv(tmp_path / "h.csv", {"bert": noisy(16, at12=0.5)})).out
    assert "the git commits of c11 and c12: bench-ci bisect FILE --good GOOD --bad BAD" in out


def test_new_software_on_one_commit_is_bisected_by_interpreters():
    runs = slowed("bert", commit=lambda _: A)
    for number, results in enumerate(runs):
        results.software = {"torch": "2.12" if number < 12 else "2.13"}
    assert actions(*changes(runs))[-1].command == "bench-ci bisect bert --pythons OLD,NEW"


def test_a_heading_names_the_first_models():
    assert heading(changes(slowed(*"abcdef"))) == "a, b, c and 3 more regressed"


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@github.com:org/models.git", f"https://github.com/org/models/compare/{A}...{B}"),
        ("https://me:hunter2@git.example.org:8443/o/m/", f"https://git.example.org:8443/o/m/compare/{A}...{B}"),
        ("ssh://git@gitlab.example.org:22/g/sub/m.git", f"https://gitlab.example.org/g/sub/m/-/compare/{A}...{B}"),
        ("git@bitbucket.org:org/m.git", f"https://bitbucket.org/org/m/branches/compare/{B}%0D{A}"),
        *(
            (remote, "")
            for remote in ("/srv/git/m.git", "../m", "work:org/m", "javascript://a.b/c/d", "file:///a.b/c/d")
        ),
    ],
)
def test_a_remote_gives_the_address_of_a_range(remote, address):
    assert Forge.of_remote(remote).range(A, B) == address


def test_only_a_clone_of_what_was_measured_gives_its_origin(tmp_path):
    write(tmp_path / "file", "")
    commit = commit_all(tmp_path)
    git(tmp_path, "remote", "add", "origin", "git@git.example.org:org/models")
    found = [
        find_forge(analysed(slowed("a", commit=lambda _, one=one: one)).timelines, tmp_path) for one in (commit, A)
    ]
    assert [forge.url for forge in found] == ["https://git.example.org/org/models", ""]


def digest_of(code="1", **operators):
    functions = {"m.py:f": Function("f", "m.py", own=True, calls=1, code=[code]), "torch.py:g": Function("g", calls=9)}
    functions["m.py:f.<locals>.<listcomp>"] = Function("<listcomp>", "m.py", own=True, calls=int(code))
    return work_digest(WorkProfile(functions, {f"aten::{name}": inputs for name, inputs in operators.items()}))


def test_a_slowdown_tells_how_the_work_changed():
    before = digest_of(mm={"float[4]": 2}, add={"float[4]": 1})
    after = digest_of("2", mm={"double[4]": 2}, add={"float[4]": 1}, clone={"float[4]": 3})
    runs = slowed("bert")
    for number, results in enumerate(runs):
        results.cases[0].work = before if number < 12 else after
    assert changes(runs)[0].work_changes == [
        "`m.py:f` has other code",
        "`aten::clone` 0 → 3 calls",
        "`aten::mm` takes other shapes, types or strides",
    ]
    runs[11].cases[0].work = ""  # as an earlier release stored it
    assert changes(runs)[0].work_changes == []


def test_nothing_is_claimed_of_what_a_digest_cannot_tell():
    many = {f"op{number}": {"": 5} for number in range(MOST_OF_A_KIND)}
    old, new = (digest_of(**many, rare={"": calls}) for calls in (1, 9))
    assert list(differences(old, new, True)) == []
    assert list(differences(digest_of("1"), digest_of("2"), same_python=False)) == []
    assert list(differences("no\nsuch 1\n\n", "form x y", True)) == []
