"""Dates as people and spreadsheets write them. A time without a zone is UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import cached_property

from bench_ci.util.errors import InputError

_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b(.*)")
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)


class Dates:
    """Reads one file's dates. The others in the file tell whether 01/02/2024 is in January."""

    def __init__(self, cells: Callable[[], Iterable[str]] = tuple) -> None:
        self._cells = cells
        self._known: dict[str, datetime | None] = {"": None}

    def read(self, text: str) -> datetime | None:
        if text not in self._known:
            try:
                moment = self._parse(text)
                self._known[text] = moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
            except (ValueError, ArithmeticError) as error:
                raise InputError(f"'{text:.60}' is not a date; write it like 2024-01-31T12:00:00Z") from error
        return self._known[text]

    @cached_property
    def _day_first(self) -> set[bool]:
        """What the dates with a day above 12 prove."""
        pairs = {(int(found[1]), int(found[3])) for text in self._cells() if (found := _YEAR_LAST.fullmatch(text))}
        return {first > 12 for first, second in pairs if max(first, second) > 12}

    def _parse(self, text: str) -> datetime:
        if len(text) > 80:
            raise ValueError("too long")
        if re.fullmatch(r"\d+([.,]\d+)?", text) and not re.fullmatch(r"(19|20)\d{6}(\d{6})?", text):
            return _from_count(float(text.replace(",", ".")))
        if found := _YEAR_LAST.fullmatch(text):
            text = self._year_first(found)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        return _from_words(text)

    def _year_first(self, found: re.Match[str]) -> str:
        first, second, separator, year = int(found[1]), int(found[3]), found[2], found[4]
        if first == second or max(first, second) > 12:
            orders = {first > 12}
        else:
            # No country writes the month first with dots.
            orders = self._day_first or ({True} if separator == "." else set())
        if len(orders) != 1 or (separator == "-" and len(year) == 2):
            raise InputError(f"the date '{found[0]}' is ambiguous; write the year first, like 2024-01-31")
        day, month = (first, second) if True in orders else (second, first)
        return f"{year if len(year) == 4 else '20' + year}-{month:02}-{day:02}{found[5]}"


def _from_count(count: float) -> datetime:
    """Spreadsheet days, or Unix time. For the dates that benchmarks have, the ranges do not overlap."""
    if 30_000 < count < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= count / per_second < 1e10:
            return _UNIX_EPOCH + timedelta(seconds=count / per_second)
    raise ValueError("out of range")


def _from_words(text: str) -> datetime:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> timezone | None:
        if name and offset is None:
            raise InputError(f"the time zone in '{text}' is ambiguous; write an offset, like +01:00")
        return None if offset is None else timezone(timedelta(seconds=offset))

    # dateutil reads GMT+1 as POSIX does, an hour west, which is never what a report means.
    plain = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)", "", text)
    # It also fills in what is missing, so a date is whole only if two different fillings agree.
    fillings = (datetime(2001, 1, 1), datetime(2004, 3, 3))
    one, other = (parser.parse(plain, default=filling, tzinfos=zone) for filling in fillings)
    if one != other or not re.search(r"^\d{4}|[A-Za-z]{3}", re.sub(r"UTC|GMT", "", text)):
        raise ValueError("incomplete")
    return one
