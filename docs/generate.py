"""Writes the manual's reference of commands, matrix keys and workflow inputs from the code that defines them."""

import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
import yaml

from bench_ci.cli.main import app
from bench_ci.plan.matrix import Matrix

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/options.md"
COMMAND = "python docs/generate.py"

INTRODUCTION = f"""\
<!-- Do not edit: `{COMMAND}` writes this page from the code. -->

# Commands, matrix keys and workflow inputs

Look up a [command or flag](#commands), a [key of a matrix file](#matrix-keys), or an
[input of an action or workflow](#actions-and-workflows). Each command also describes itself:

```sh
bench-ci compare --help
```"""

MATRIX_SECTIONS = {
    "Matrix": "Top-level keys",
    "Runner": "Keys of a runner",
    "Entry": "Keys of an entry",
    "Override": "Keys of an override",
    "Compile": "Compile options",
    "Settings": "Settings",
}
# `axes` has the keys of Settings, with a list of values for each.
DESCRIBED_UNDER = MATRIX_SECTIONS | {"Axes": "Settings"}
JSON_TYPES = {"string": "text", "integer": "number", "number": "number", "boolean": "`true` or `false`"}

CALLABLE_FILES = {
    "action.yml": "The action",
    ".github/workflows/bench.yml": "The reusable workflow",
    ".github/workflows/alerts.yml": "The alerts workflow",
    "upload-stats/action.yml": "upload-stats",
    "comment/action.yml": "The comment action",
}

Row = tuple[str, ...]


def table(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell(text) for text in line)} |" for line in lines)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def code(value: object) -> str:
    return f"`{json.dumps(value) if isinstance(value, bool) else value}`"


def listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def link(heading: str) -> str:
    return f"[{heading.lower()}](#{heading.lower().replace(' ', '-')})"


def public_commands(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from public_commands(command, f"{path}{name} ")
        else:
            yield path + name, command


def parameter_rows(command: Any) -> list[Row]:
    rows: list[Row] = []
    for parameter in command.params:
        if parameter.hidden:
            continue
        if parameter.param_type_name == "argument":
            words = [parameter.metavar or parameter.name.upper()]
        else:
            words = [*parameter.opts, *([] if parameter.is_flag else [parameter.metavar or "VALUE"])]
        remarks = ["Required."] if parameter.required else []
        if parameter.default not in (None, False) and parameter.show_default:
            remarks.append(f"Default: {code(parameter.default)}.")
        if parameter.multiple:
            remarks.append("Repeatable.")
        rows.append((code(" ".join(words)), " ".join([parameter.help or "", *remarks])))
    return rows


def command_help(command: Any) -> Iterator[str]:
    description, _, example = inspect.cleandoc(command.help).partition("\b\nExample:\n")
    yield description.strip()
    yield f"```sh\n{textwrap.dedent(example).strip()}\n```"


def commands_section(top: Any) -> Iterator[str]:
    commands = dict(public_commands(top))
    rows = {name: parameter_rows(command) for name, command in commands.items()}
    sharing = [name for name in commands if any(row[0] == "`WHAT...`" for row in rows[name])]
    shared = [row for row in rows[sharing[0]] if all(row in rows[name] for name in sharing)]
    header = ("Argument or flag", "Meaning")

    yield "## Commands"
    yield "`bench-ci --version` shows the version."
    for name, command in commands.items():
        yield f"### bench-ci {name}"
        yield from command_help(command)
        own = [row for row in rows[name] if name not in sharing or row not in shared]
        if name in sharing:
            yield f"It takes the {link('Shared flags')}{', and these:' if own else '.'}"
        if own:
            yield table(header, own)
    yield "### Shared flags"
    yield f"{listed([code(name) for name in sharing], 'and')} all take these."
    yield table(header, shared)


def model_name(schema: object) -> str:
    """The model that a JSON Schema refers to, if any."""
    return str(schema.get("$ref", "")).rpartition("/")[2] if isinstance(schema, dict) else ""


def value_kinds(schema: dict[str, Any]) -> list[str]:
    """What a JSON Schema accepts, in words."""
    if "$ref" in schema:
        return [link(DESCRIBED_UNDER[model_name(schema)])]
    if "anyOf" in schema:
        return list(dict.fromkeys(kind for choice in schema["anyOf"] for kind in value_kinds(choice)))
    if "enum" in schema or "const" in schema:
        return [code(value) for value in schema.get("enum") or [schema["const"]]]
    if schema["type"] in ("array", "object"):
        name, inner = ("list", "items") if schema["type"] == "array" else ("mapping", "additionalProperties")
        heading = DESCRIBED_UNDER.get(model_name(schema.get(inner)))
        return [f"{name} (see {link(heading)})" if heading else name]
    names = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return [JSON_TYPES[name] for name in names if name != "null"]


def matrix_section(top: Any) -> Iterator[str]:
    schema = Matrix.model_json_schema()
    models = schema["$defs"] | {"Matrix": schema}
    flag_help = {parameter.name: parameter.help for parameter in top.commands["run"].params}

    def meaning(model: str, key: str, field: dict[str, Any]) -> str:
        """A key without a description borrows that of the flag or the model that it stands for."""
        inner = models.get(model_name(field), {})
        borrowed = flag_help.get(key) if model == "Settings" else inner.get("description")
        remarks = ["Required."] if key in models[model].get("required", []) else []
        if isinstance(field.get("default"), str | int):
            remarks.append(f"Default: {code(field['default'])}.")
        return " ".join([field.get("description") or borrowed or "", *remarks])

    yield "## Matrix keys"
    yield "[`matrices/schema.json`](../../matrices/schema.json) has these keys as a JSON Schema, for your editor."
    for model, heading in MATRIX_SECTIONS.items():
        fields = models[model]["properties"].items()
        yield f"### {heading}"
        yield table(
            ("Key", "Value", "Meaning"),
            ((code(key), listed(value_kinds(field), "or"), meaning(model, key, field)) for key, field in fields),
        )


def input_meaning(field: dict[str, Any]) -> str:
    remarks = ["Required."] if field.get("required") else []
    if "default" in field:
        remarks.append(f"Default: {code(field['default'])}.")
    return " ".join([field.get("description", ""), *remarks])


def workflows_section() -> Iterator[str]:
    yield "## Actions and workflows"
    yield "`org/bench-ci` stands for your copy of bench-ci on GitHub."
    for path, heading in CALLABLE_FILES.items():
        document = yaml.safe_load((ROOT / path).read_text(encoding="utf-8"))
        # YAML reads the key `on` as true.
        interface = document[True]["workflow_call"] if "jobs" in document else document
        used = f"org/bench-ci/{path}".removesuffix("/action.yml")
        yield f"### {heading}"
        yield f"`uses: {used}@v1`"
        if "description" in document:
            yield document["description"]
        for kind in ("Input", "Secret", "Output"):
            if fields := interface.get(f"{kind.lower()}s"):
                yield table((kind, "Meaning"), ((code(name), input_meaning(field)) for name, field in fields.items()))


def render() -> str:
    top = typer.main.get_command(app)
    return "\n\n".join([INTRODUCTION, *commands_section(top), *matrix_section(top), *workflows_section()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
