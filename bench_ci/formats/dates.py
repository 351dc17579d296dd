"""Dates as people and spreadsheets write them. A time without a zone is UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import lru_cache

from bench_ci.util.errors import InputError

_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def day_first(dates: Iterable[str]) -> bool | None:
    """What the dates with a day above 12 prove, if they agree."""
    pairs = {(int(found[1]), int(found[3])) for found in map(_YEAR_LAST.match, dates) if found}
    proven = {first > 12 for first, second in pairs if max(first, second) > 12}
    return proven.pop() if len(proven) == 1 else None


@lru_cache(maxsize=4096)
def read_date(text: str, day_is_first: bool | None = None) -> datetime | None:
    if not text:
        return None
    try:
        is_count = re.fullmatch(r"\d+([.,]\d+)?", text) and not re.fullmatch(r"(19|20)\d{6}(\d{6})?", text)
        moment = _from_count(float(text.replace(",", "."))) if is_count else _from_words(text, day_is_first)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"'{text:.60}' is not a date; write it like 2024-01-31T12:00:00Z") from error


def _from_count(count: float) -> datetime:
    """Spreadsheet days, or Unix time. For the dates that benchmarks have, the ranges do not overlap."""
    if 30_000 < count < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400))
    [seconds] = (count / scale for scale in (1, 1e3, 1e6, 1e9) if 1e8 <= count / scale < 1e10)
    return datetime.fromtimestamp(seconds, timezone.utc)


def _from_words(text: str, day_is_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil.parser import parse

    def zone(name: str | None, offset: int | None) -> timezone | None:
        if name and offset is None:
            raise InputError(f"the time zone in '{text}' is ambiguous; write an offset, like +01:00")
        return None if offset is None else timezone(timedelta(seconds=offset))

    found = _YEAR_LAST.match(text)
    if len(text) > 80 or not (found or re.search(r"^\d{4}|[A-Za-z]{3}", re.sub("UTC|GMT", "", text))):
        raise ValueError("no year or month to go by")
    # No country writes the month first with dots.
    known = False if not found else True if found[2] == "." and day_is_first is None else day_is_first
    # dateutil reads GMT+1 as POSIX does, an hour west, which is never what a report means.
    plain = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)", "", text)
    # It also guesses the order and fills in what is missing, so two different guesses must agree.
    one = parse(plain, default=datetime(2001, 1, 1), dayfirst=known is True, tzinfos=zone)
    other = parse(plain, default=datetime(2004, 3, 3), dayfirst=known is not False, tzinfos=zone)
    if found and (one != other or (found[2] == "-" and len(found[4]) == 2)):
        raise InputError(f"the date '{text}' is ambiguous; write the year first, like 2024-01-31")
    if one != other:
        raise ValueError("incomplete")
    return one
