"""Holds requests and answers against GitHub's OpenAPI description, which `.ci/install-servers` installs."""

import functools
import json
from pathlib import Path

import jsonschema
from github.local_api import PREFIX

FILE = Path(__file__).parents[2] / ".tools/api.github.com.json"


@functools.cache
def _description():
    return json.loads(FILE.read_bytes())


def _follow(node):
    while "$ref" in node:
        node = functools.reduce(dict.get, node["$ref"].split("/")[1:], _description())
    return node


def _check(value, schema, complete):
    """Every field must be one that GitHub knows. Our answers need not be `complete`, but our requests must."""
    schema = _follow(schema)
    if value is None and schema.get("nullable"):
        return
    if parts := [_follow(one) for one in schema.get("allOf", [])]:
        schema = {"properties": {name: field for one in parts for name, field in one.get("properties", {}).items()}}
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        assert any(_fits(value, one, complete) for one in alternatives), f"{value} is none of the alternatives"
        return
    jsonschema.Draft4Validator({name: schema[name] for name in ("type", "enum") if name in schema}).validate(value)
    if isinstance(value, list):
        for item in value:
            _check(item, schema["items"], complete)
    elif isinstance(value, dict):
        assert not complete or set(schema.get("required", [])) <= value.keys(), value
        for name, item in value.items():
            assert name in schema.get("properties", {}), f"there is no field '{name}'"
            _check(item, schema["properties"][name], complete)


def _fits(value, schema, complete):
    try:
        _check(value, schema, complete)
    except (AssertionError, jsonschema.ValidationError):
        return False
    return True


@functools.cache
def _operation(method, path):
    """Where several templates fit, a word wins over a parameter."""
    paths, parts = _description()["paths"], path.split("/")
    fitting = [
        name
        for name in paths
        if method in paths[name] and name.count("/") == path.count("/")
        if all(one == other or one.startswith("{") for one, other in zip(name.split("/"), parts, strict=True))
    ]
    assert fitting, f"there is no {method} {path}"
    return paths[min(fitting, key=lambda name: name.count("{"))][method]


def check_exchange(exchange):
    path = exchange.path.removeprefix(PREFIX)
    operation = _operation(exchange.method.lower(), path)
    known = {one["name"]: one for one in map(_follow, operation.get("parameters", [])) if one["in"] == "query"}
    for name, text in exchange.query.items():
        assert name in known, f"{path} has no parameter '{name}'"
        _check(int(text) if text.isdigit() else text, known[name]["schema"], complete=True)
    assert exchange.headers["Accept"] == "application/vnd.github+json"
    if exchange.body is not None:
        _check(exchange.body, operation["requestBody"]["content"]["application/json"]["schema"], complete=True)
    if 0 < exchange.status < 400:
        response = _follow(operation["responses"][str(exchange.status)])
        if exchange.answer is not None:
            _check(exchange.answer, response["content"]["application/json"]["schema"], complete=False)
