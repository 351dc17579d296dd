"""The examples in the manual and in --help, and the real command line to hold them against."""

import inspect
import re
import shlex
import tempfile
from pathlib import Path

import pytest
import typer

from bench_ci.cli.main import app
from bench_ci.cli.options import build_request

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
TOP = typer.main.get_command(app)


def examples(language, wanted=lambda text: True):
    """As a test's parameters, named after their pages."""
    found = [
        pytest.param(text, id=page.name)
        for page in PAGES
        for tag, text in FENCED.findall(page.read_text())
        if tag == language and wanted(text)
    ]
    assert found, f"the manual has no such {language} example"
    return found


def prose(page):
    return FENCED.sub("", page.read_text())


def commands(command=TOP, path=()):
    """Every public command and group, by the words that call it."""
    found = {path: command}
    for name, inner in getattr(command, "commands", {}).items():
        found |= {} if inner.hidden else commands(inner, (*path, name))
    return found


def flags(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts)}


def calls(text):
    """The words after `bench-ci` in each line of shell that calls it."""
    lines = re.findall(r"(?m)^[^#\n]*?(?<!\S)bench-ci (.*)", text.replace("\\\n", " "))
    return [shlex.split(re.split(r" (?:>|\||&&) ", line)[0], comments=True) for line in lines]


def split_call(words):
    known = commands()
    path = max((path for path in known if tuple(words[: len(path)]) == path), key=len)
    return known[path], words[len(path) :]


def parse(words):
    """Raises what the command would raise before it opens any file or store."""
    command, arguments = split_call(words)
    if command is TOP or "--help" in arguments:  # parsing these flags would act on them
        assert arguments[0] in flags(command), arguments
        return
    # Parsing alone writes --junit's file, and marks the start of a run beside earlier results.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patches:
        patches.chdir(folder)
        patches.setenv("XDG_CACHE_HOME", folder)
        given = command.make_context(command.name, list(arguments)).params
    if "what" in given:
        shared = inspect.signature(build_request).parameters.keys() - {"plan", "history"}
        build_request(**{name: given[name] for name in shared})
