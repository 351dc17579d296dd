"""Text in CSV cells: written so that a spreadsheet cannot run it, and read back unchanged."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bench_ci.formats.numbers import PLAIN

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_RESPELT = re.compile(r"(?i:true|false)|-?\d+\.0+")


def respell(text: str) -> str:
    """Undoes what spreadsheets and pandas do to a setting: TRUE for true, and 8.0 for 8."""
    return text.lower().partition(".")[0] if _RESPELT.fullmatch(text) else text


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _at_risk(text: str) -> bool:
    """Whether a spreadsheet would run the text, or reading would change it."""
    bare = text.lstrip("'")
    grouped = re.fullmatch(r"\d+([,\s]\d{3})+(\.\d+)?", bare) is not None
    formula = bare.startswith(_FORMULA_STARTS) and not PLAIN.fullmatch(bare)
    return formula or grouped or not bare or bare != tidy(bare) or respell(bare) != bare


def protect(text: str) -> str:
    """A leading apostrophe marks a cell as literal text."""
    return "'" + text if text and _at_risk(text) else text


def is_protected(cell: str) -> bool:
    return cell.startswith("'") and _at_risk(cell[1:])


@lru_cache(maxsize=2**16)
def unprotect(cell: str) -> str:
    return cell[1:] if is_protected(cell) else tidy(cell)


def write_rows(rows: Iterable[Sequence[str]]) -> str:
    """The cells must be protected already."""
    out = io.StringIO()
    # Before Python 3.13, a carriage return is left unquoted and would start a new row.
    csv.writer(out, lineterminator="\n").writerows([cell.replace("\r", "\n") for cell in row] for row in rows)
    return out.getvalue()
