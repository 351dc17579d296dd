"""CI must not pass by skipping. Its scripts run here on a small project of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

ROOT = Path(__file__).parents[1]
PASSES = "import pytest\ndef test_a(): ...\n"
PYTEST = f"{sys.executable} -m pytest -p no:benchmark $(PYTEST_FLAGS)"


def ci(folder, tests=PASSES, recipe=PYTEST, other_tier="other"):
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    write(folder / "test_it.py", tests)
    write(folder / "Makefile", f"test:\n\t{recipe}\n{other_tier}:\n")
    (records := folder / "records").mkdir()
    # Or the flags of the make that runs these tests would reach that one.
    subprocess.run(["env", "-u", "MAKEFLAGS", ".ci/step", records, "make test"], cwd=folder, capture_output=True)
    done = subprocess.run([sys.executable, ".ci/report.py", records, "1"], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_a_skip_that_a_rule_allows_is_listed(tmp_path):
    code, said = ci(tmp_path / "project", PASSES + """def test_b(): pytest.skip("the samples of other tools' files")""")
    assert code == 0 and "\ntest_it::test_b: the samples" in said
    assert said.endswith("\nOK: 1 passed, 0 failed, 1 skipped\n")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"tests": PASSES + "def test_b(): pytest.skip('no engine')"}, "NOT ALLOWED: test_it::test_b: no engine"),
        ({"tests": PASSES + "def test_b(): assert False"}, "FAILED: 1 passed, 1 failed"),
        ({"recipe": "true"}, "make test: FAILED: no test ran"),
        ({"other_tier": "test-new"}, "NOT ALLOWED: make test-new: it was never started"),
    ],
)
def test_what_did_not_run_or_pass_fails_the_run(tmp_path, fault, words):
    code, said = ci(tmp_path / "project", **fault)
    assert (code, words in said) == (1, True), said


def test_every_mark_is_a_tier_that_make_runs():
    marks = (ROOT / "pyproject.toml").read_text().partition("\nmarkers = [\n")[2].partition("\n]")[0]
    names = [line.strip(' "').partition(":")[0] for line in marks.splitlines()]
    assert names
    assert [name for name in names if f"\ntest-{name}:" not in (ROOT / "Makefile").read_text()] == []
