"""The usual spellings of a date and time."""

import re
from contextlib import suppress
from datetime import datetime

from docstore.language.moments import MONTH_NUMBERS
from mapreduce.native.scalars import as_bson_scalar

_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(spelling + _TIME, re.IGNORECASE | re.ASCII)
    for spelling in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
        # With dots, 1.2.10 is more likely a version.
        rf"(?=\d\d\.\d\d|.*\.\d{{4}})(?P<first>\d\d?)\.(?P<next>\d\d?)\.{_YEAR}",
        rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /](?P<month>[a-z]+)\.?,?[- /]{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
    )
]


def date_shape(text: str) -> str | None:
    """Say which order of day, month and year a text needs, or None if it is not a date.

    The answer is "date" if the order makes no difference, an order such as "dmy" if no other can
    read the text, and "either" if several can and they disagree.
    """
    if not (parts := _parts(text)):
        return None
    readings = {}
    for order in _orders(parts):
        with suppress(ValueError):
            readings[order] = _assembled(parts, order)
    if len(readings) > 1:
        return "date" if len(set(readings.values())) == 1 else "either"
    return next(iter(readings), None)


def _orders(parts: dict[str, str]) -> tuple[str, ...]:
    if "first" not in parts:
        return ("date",)
    if len(parts["first"]) != 2 or len(parts["year"]) != 2:
        return "dmy", "mdy"
    # 20-01-15 may be ISO's spelling cut short, and 10.15.07 is more likely a version.
    return {"-": ("dmy", "mdy", "ymd"), "/": ("dmy", "mdy")}.get(parts.get("mark", ""), ("dmy",))


def date_of(text: str, order: str | None) -> datetime:
    if not (parts := _parts(text)):
        parsed: datetime = as_bson_scalar(datetime.fromisoformat(text))
        return parsed
    return _assembled(parts, order)


def _parts(text: str) -> dict[str, str] | None:
    if len(text) < 64 and text[-1:].isalnum():
        for spelling in _SPELLINGS:
            if match := spelling.fullmatch(text):
                return match.groupdict("")
    return None


def _assembled(parts: dict[str, str], order: str | None) -> datetime:
    if "first" in parts and order == "ymd":
        if len(parts["year"]) != 2:
            raise ValueError("the year comes last")
        day, month, parts = parts["year"], parts["next"], parts | {"year": parts["first"]}
    elif "first" in parts:
        day, month = (parts["first"], parts["next"])[:: -1 if order == "mdy" else 1]
    else:
        day, month = parts["day"], parts["month"]
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As POSIX has it.
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    number = MONTH_NUMBERS.get(month.lower()) or int(month)
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone']}"
    moment = datetime.fromisoformat(f"{year:04}-{number:02}-{int(day):02}T{clock}")
    utc: datetime = as_bson_scalar(moment)
    return utc
