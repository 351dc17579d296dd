"""Hashes a function and whatever it uses from its file."""

import ast
import copy
import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_Functions = tuple[type[ast.FunctionDef | ast.AsyncFunctionDef], ...]


class Fingerprint(NamedTuple):
    current: str
    """The same on every Python, and whatever the docstrings, comments and layout."""
    former: str
    """What 0.1.0 would have given, by which its series go on."""
    with_metrics: str = ""
    """The others leave out `Workload(metrics=…)`, so that adding a metric does not cut the history of the rest."""


def fingerprint(function: Callable[..., Any], tree: ast.Module) -> Fingerprint:
    code = getattr(inspect.unwrap(function), "__code__", None)
    line, timed = code.co_firstlineno if code else 0, _without_metrics(tree)
    own, *others = _used_by(line, timed, (ast.FunctionDef,))  # 0.1.0 did not know async functions
    former = [ast.unparse(own).split("def ", 1)[-1], *map(ast.unparse, others)]
    current = _hash(line, timed)
    return Fingerprint(current, short_hash("\n".join(former)), current if timed is tree else _hash(line, tree))


@functools.lru_cache(1)
def _without_metrics(tree: ast.Module) -> ast.Module:
    def calls(root: ast.Module) -> list[ast.Call]:
        found = (node for node in ast.walk(root) if isinstance(node, ast.Call))
        with_metrics = (call for call in found if any(one.arg == "metrics" for one in call.keywords))
        return [call for call in with_metrics if ast.unparse(call.func).rpartition(".")[2] == "Workload"]

    if calls(tree):
        for call in calls(tree := copy.deepcopy(tree)):
            call.keywords = [one for one in call.keywords if one.arg != "metrics"]
    return tree


def _hash(line: int, tree: ast.Module) -> str:
    used = _used_by(line, tree, _FUNCTIONS)
    own = used[0]
    # Parameters are part of the case id, so adding a value to a decorator leaves the other cases' definition alone.
    decorators = {
        decorator
        for node in ast.walk(own)
        if isinstance(node, _DEFINITIONS) and node.decorator_list
        if node is own or node.decorator_list[0].lineno == line
        for decorator in node.decorator_list
    }
    return short_hash(ascii(_shape(used, decorators)))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _used_by(line: int, tree: ast.Module, functions: _Functions) -> list[ast.AST]:
    """The statement at that line comes first."""
    own: ast.AST = next((node for node in tree.body if (node.end_lineno or 0) >= line), tree)
    used, waiting = [own], [own]
    while waiting:
        current = waiting.pop()
        parts = [*current.body, current.args] if isinstance(current, functions) else [current]
        names = {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}
        fresh = [node for node in tree.body if node not in used and names & _bound_by(node, functions)]
        used += fresh
        waiting += fresh
    return used


def _bound_by(statement: ast.stmt, functions: _Functions) -> set[str]:
    if isinstance(statement, _DEFINITIONS) and isinstance(statement, (*functions, ast.ClassDef)):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _shape(node: Any, skipped: set[ast.expr]) -> Any:
    """Nested lists. Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        return [_shape(item, skipped) for item in node if item not in skipped and not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return ["Constant", node.value]
    if isinstance(node, ast.JoinedStr):
        return ["JoinedStr", _pieces(node, skipped)]
    if isinstance(node, ast.AST):
        fields = ((name, _shape(value, skipped)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, sorted((name, shape) for name, shape in fields if shape not in (None, []))]
    return node


def _does_nothing(node: Any) -> bool:
    """A docstring, or the `pass` or `...` that one may replace."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _pieces(node: ast.JoinedStr, skipped: set[ast.expr]) -> list[Any]:
    """Pythons differ in where they cut an f-string's text, so each character is a piece."""
    pieces: list[Any] = []
    for part in node.values:
        pieces += str(part.value) if isinstance(part, ast.Constant) else [_shape(part, skipped)]
    return pieces
