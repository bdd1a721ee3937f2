"""Expressions between dates and strings."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Final

from pymongo.errors import OperationFailure

from docstore.language.expressions.dates import PARTS, calendrical
from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import ABSENT, mismatch
from docstore.language.moments import as_datetime, from_the_wall, on_the_wall, zone_named
from docstore.language.values import is_null
from mapreduce.errors import brief, refusal

_UNSAID: Any = None
_CONVERSION_FAILURE = 241
_MONTHS = "January February March April May June July August September October November December"
_NUMBERS: Final = {
    "Y": ("year", 4),
    "m": ("month", 2),
    "d": ("dayOfMonth", 2),
    "H": ("hour", 2),
    "M": ("minute", 2),
    "S": ("second", 2),
    "L": ("millisecond", 3),
    "j": ("dayOfYear", 3),
    "w": ("dayOfWeek", 1),
    "U": ("week", 2),
    "G": ("isoWeekYear", 4),
    "V": ("isoWeek", 2),
    "u": ("isoDayOfWeek", 1),
}
_WORDS: Final[dict[str, Callable[[datetime, int], str]]] = {
    "B": lambda shown, offset: _MONTHS.split()[shown.month - 1],
    "b": lambda shown, offset: _MONTHS.split()[shown.month - 1][:3],
    "z": lambda shown, offset: "{}{:02}{:02}".format("+-"[offset < 0], *divmod(abs(offset), 60)),
    "Z": lambda shown, offset: str(offset),
    "%": lambda shown, offset: "%",
}
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y%m%d", "%Y-%m")
_DAYS_IN_WORDS = ("%B %d, %Y", "%B %d %Y", "%d %B %Y", "%d-%B-%Y", "%B %Y")
_SPELLING = re.compile(
    r"\s*(?P<day>.*?)(?:(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:\.(?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?:(?:GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?))?)? ?(?P<utc>Z|UTC|GMT)?\s*",
    re.IGNORECASE | re.ASCII,
)


def iso_text(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='milliseconds')}Z"


def _to_string(date: Any, format: str = "", timezone: tzinfo = UTC, on_null: Any = None) -> Any:
    if is_null(date):
        return on_null
    if (moment := as_datetime(date)) is None:
        raise mismatch("$dateToString", "a date in the years 1 to 9999", date)
    shown = on_the_wall(moment, timezone)
    if not format:
        return iso_text(shown) if timezone is UTC else iso_text(shown)[:-1]

    def spelt(match: re.Match[str]) -> str:
        if match[1] in _NUMBERS:
            part, width = _NUMBERS[match[1]]
            return str(PARTS[part](shown)).zfill(width)
        if match[1] not in _WORDS:
            known = " ".join(f"%{letter}" for letter in (*_NUMBERS, *_WORDS))
            raise refusal(f"a date's format cannot hold {match[0]!r}; use {known}", 18536)
        return _WORDS[match[1]](shown, (shown - moment) // timedelta(minutes=1))

    return re.sub("%(.?)", spelt, format)


def parsed_date(text: str, format: str = "", zone: tzinfo | None = None) -> datetime:
    try:
        shown = _in_format(text, format) if format else _in_any_spelling(text)
    except ValueError:
        mend = f"it does not fit {format!r}" if format else "give $dateFromString its format"
        raise refusal(f"{brief(text)} is no date; {mend}", _CONVERSION_FAILURE) from None
    if shown.tzinfo and zone:
        raise refusal(f"{brief(text)} names its own zone; leave out timezone", _CONVERSION_FAILURE)
    exact = shown.replace(tzinfo=None, microsecond=shown.microsecond // 1000 * 1000)
    return from_the_wall(exact, shown.tzinfo or zone or UTC)


def _in_format(text: str, format: str) -> datetime:
    letters = set(re.findall("%(.?)", format))
    if unknown := letters - set("YmdHMSLGVubBz%"):
        raise refusal(f"$dateFromString does not support %{min(unknown)} in a format", 18536)
    if not ({"Y", "d"} <= letters and letters & set("mbB")) and "G" not in letters:
        raise ValueError
    return datetime.strptime(text, re.sub("%.", lambda each: each[0].replace("L", "f"), format))


def _in_any_spelling(text: str) -> datetime:
    if len(text) > 100 or not (match := _SPELLING.fullmatch(text)):
        raise ValueError
    shown = _day(match["day"])
    if match["clock"]:
        hour, minute, second = map(int, f"{match['clock']}:0".split(":")[:3])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "pm")
        shown = shown.replace(hour=hour, minute=minute, second=second)
        shown += timedelta(milliseconds=int(f"{match['fraction'] or ''}000"[:3]))
    zone = match["offset"] or match["utc"]
    return shown.replace(tzinfo=zone_named(zone.upper())) if zone else shown


def _day(text: str) -> datetime:
    for spelling in (*_DAYS, *_DAYS_IN_WORDS, *(each.replace("B", "b") for each in _DAYS_IN_WORDS)):
        with suppress(ValueError):
            if spelling != "%Y%m%d" or len(text) == 8:
                return datetime.strptime(text, spelling)
    raise ValueError


def _from_string(
    date_string: Any,
    format: str = "",
    timezone: tzinfo = _UNSAID,
    on_error: Any = ABSENT,
    on_null: Any = None,
) -> Any:
    if is_null(date_string):
        return on_null
    try:
        if type(date_string) is not str:
            raise refusal(f"{brief(date_string)} is no string", _CONVERSION_FAILURE)
        return parsed_date(date_string, format, timezone)
    except OperationFailure as error:
        if on_error is ABSENT or error.code != _CONVERSION_FAILURE:
            raise
        return on_error


OPERATORS: Final[dict[str, Operator]] = {
    "$dateToString": calendrical(_to_string),
    "$dateFromString": calendrical(_from_string),
}
