"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from bench_ci.util.errors import InputError

PLAIN = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPING_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3}\b)")
_LOCALES = {"en_US": ".", "en_IN": ".", "de_DE": ","}
_NO_VALUE = re.compile(
    r"(?i)|[-\u2013\u2014]+|[+-]?(nan|inf|infinity|∞)|n/?a|none|null|#[a-z/0]+[!?]?|oom|timeout|timed out"
    r"|(error|fail|crash)\w*"
)


def readings(text: str) -> dict[str, float]:
    """The number that the text spells with each decimal mark."""
    if PLAIN.fullmatch(text) and not _EITHER_WAY.fullmatch(text):
        return dict.fromkeys("." if "." in text else ".,", float(text))
    if not re.fullmatch(r"[-+.,0-9]{2,40}([eE][-+]?[0-9]{1,3})?", text := _GROUPING_SPACE.sub("", text)):
        return {}
    from babel.numbers import parse_decimal

    found = {}
    for locale, mark in _LOCALES.items():
        with suppress(ValueError, ArithmeticError):
            found[mark] = float(parse_decimal(text, locale, strict=True))
    return found


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those numbers that can be read in only one way."""
    candidates = (readings(text) for text in set(cells) if not _EITHER_WAY.fullmatch(text))
    return {mark for found in candidates if len(found) == 1 for mark in found}


def read_number(text: str, marks: Callable[[], set[str]] = set, delimiter: str = ",") -> float:
    """NaN where the text says that there is no value. The file's `marks` tell whether 1,234 is above or below two."""
    text = text.replace("\u2212", "-")
    if doubtful := _EITHER_WAY.fullmatch(text):
        seen, usual = doubtful[1], "," if delimiter == ";" else "."
        whole, fraction = text.split(seen)
        if (marks() or {usual}) == {seen}:
            return float(f"{whole}.{fraction}")
        if len(marks()) != 1 or (seen, delimiter) == (".", ","):
            raise InputError(f"'{text}' is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
        return float(whole + fraction)
    if PLAIN.fullmatch(text):
        return float(text)
    if found := readings(text):
        return found.popitem()[1]
    if _NO_VALUE.fullmatch(text):
        return math.nan
    raise InputError(f"'{text:.60}' is not a number")
