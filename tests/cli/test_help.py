"""--help, and completion in a real bash."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import calls, commands, parse
from typer.testing import CliRunner

from bench_ci.cli.main import app


@pytest.mark.parametrize("path", commands(), ids=lambda path: " ".join(path) or "bench-ci")
def test_every_command_s_help_has_an_example_that_parses(path):
    shown = CliRunner().invoke(app, [*path, "--help"]).output
    examples = calls(shown.partition("  Example:\n")[2].partition("\n\n")[0])
    assert examples, shown
    for words in examples:
        assert tuple(words[: len(path)]) == path
        parse(words)


@pytest.mark.parametrize(
    "words", [["rnu", "micro"], ["run"], ["run", "micro", "--nope"], ["run", "micro", "--size=x"], ["--nope"]]
)
def test_a_faulty_example_would_be_noticed(words):
    with pytest.raises(Exception, match=r"rnu|what|WHAT|nope|size"):
        parse(words)


def test_bash_completes_commands_flags_and_built_in_names(tmp_path):
    (tmp_path / "mine.py").touch()
    typed = {"com": "compare", "targets u": "update", "run --back": "--backend", "run q": "quickstart", "run mi": ""}
    script = ["bench-ci --install-completion >&2", ". ~/.bashrc", "read -ra spec < <(complete -p bench-ci)"]
    for line in typed:
        script += [f"COMP_WORDS=(bench-ci {line}) COMP_CWORD={len(line.split())}", '"${spec[-2]}" bench-ci']
        script += ['echo "${COMPREPLY[*]}"']
    env = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", "\n".join(script)], cwd=tmp_path, env=env, capture_output=True, text=True)
    # Where nothing is offered, bash turns to the names of files.
    assert done.stdout.splitlines() == list(typed.values()), done.stderr
