"""Expressions between dates and strings, in a given format or in any usual spelling."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, Final

from pymongo.errors import OperationFailure

from docstore.language.expressions.dates import PARTS, calendrical
from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import ABSENT
from docstore.language.moments import (
    MONTH_NUMBERS,
    MONTHS,
    as_datetime,
    from_the_wall,
    on_the_wall,
    zone_named,
)
from docstore.language.operands import mismatch
from docstore.language.values import is_null
from mapreduce.errors import brief, codes, refusal

_PATTERNS: Final = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("mdHV", r"\d\d?"),
    **dict.fromkeys("MS", r"\d\d"),
    **dict.fromkeys("Lj", r"\d{1,3}"),
    **dict.fromkeys("bB", "[a-z]+"),
    "u": "[1-7]",
    "z": r"[-+]\d\d(?::?\d\d)?|[a-z][a-z/_]*",
    "Z": r"[-+]?\d+",
}
_TIME = (
    r"(?:(?:T|,? +)(?P<H>\d\d?)(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:\.(?P<L>\d+))?)?)?"
    r" ?(?P<half>[ap]m)? ?(?:GMT)?(?P<z>[-+]\d\d(?::?\d\d)?)?)? ?(?P<utc>Z|UTC|GMT)?"
)
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y-%m", "%G-W%V-%u", "%G-W%V"),
    *("%B %d, %Y", "%B %d %Y", "%d %B %Y", "%d-%B-%Y", "%B %Y"),
)
_UNSAID: Any = None
"""The default of an operand whose annotation must name one type, as `named` reads it."""
NUMBERS: Final = {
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
    "B": lambda shown, offset: MONTHS[shown.month - 1],
    "b": lambda shown, offset: MONTHS[shown.month - 1][:3],
    "z": lambda shown, offset: "{}{:02}{:02}".format("+-"[offset < 0], *divmod(abs(offset), 60)),
    "Z": lambda shown, offset: str(offset),
    "%": lambda shown, offset: "%",
}


def parsed_date(text: str, format: str | None = None, zone: tzinfo | None = None) -> datetime:
    patterns = _usual_spellings() if format is None else [_whole_date(format)]
    try:
        match = next(filter(None, (each.fullmatch(text.strip()) for each in patterns)))
        parts = {name: part for name, part in match.groupdict().items() if part}
        shown, own_zone = _clock(parts, _day(parts)), _zone(parts)
        if not (own_zone and zone):
            return from_the_wall(shown, own_zone or zone or UTC)
        mend = "it names its own zone, so leave out timezone"
    except (StopIteration, KeyError, ValueError, OverflowError, OperationFailure):
        mend = "give $dateFromString its format" if format is None else f"its format is {format!r}"
    raise refusal(f"cannot read {brief(text)} as a date; {mend}", codes.CONVERSION_FAILURE)


def _translated(format: str) -> str:
    named = set()

    def piece(match: re.Match[str]) -> str:
        if (letter := match[1]) is None or letter == "%":
            return re.escape(match[0][-1])
        if letter not in _PATTERNS:
            known = " ".join(f"%{each}" for each in _PATTERNS)
            raise refusal(f"a date cannot be read by %{letter}; use {known}", codes.BAD_DATE_FORMAT)
        group = "?:" if letter in named else f"?P<{letter}>"
        named.add(letter)
        return f"({group}{_PATTERNS[letter]})"

    return re.sub("%(.?)|.", piece, format, flags=re.DOTALL)


@lru_cache(maxsize=1)
def _usual_spellings() -> list[re.Pattern[str]]:
    days = [*map(_translated, _DAYS), r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)"]
    return [re.compile(day + _TIME, re.IGNORECASE | re.ASCII) for day in days]


@lru_cache(maxsize=64)
def _whole_date(format: str) -> re.Pattern[str]:
    """As on a server, nothing fits a format that does not say which day."""
    pattern = re.compile(_translated(format), re.IGNORECASE | re.ASCII)
    letters = pattern.groupindex.keys()
    says_the_day = letters & {"G", "j"} or ("d" in letters and letters & {"m", "b", "B"})
    return pattern if says_the_day else re.compile("(?!)")


def _day(parts: dict[str, str]) -> datetime:
    if "G" in parts:
        return datetime.fromisocalendar(*(int(parts.get(letter, 1)) for letter in "GVu"))
    if "j" in parts:  # A server counts these from 0.
        return datetime(int(parts["Y"]), 1, 1) + timedelta(int(parts["j"]))
    name = parts.get("b") or parts.get("B")
    month = MONTH_NUMBERS[name.lower()] if name else int(parts["m"])
    return datetime(int(parts["Y"]), month, int(parts.get("d", 1)))


def _clock(parts: dict[str, str], day: datetime) -> datetime:
    hour, minute, second = (int(parts.get(letter, 0)) for letter in "HMS")
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    millis = int(f"{parts.get('L', '')}000"[:3])
    return day.replace(hour=hour, minute=minute, second=second, microsecond=millis * 1000)


def _zone(parts: dict[str, str]) -> tzinfo | None:
    if "Z" in parts:
        return timezone(timedelta(minutes=int(parts["Z"])))
    if "z" in parts:
        return zone_named(parts["z"])
    return UTC if "utc" in parts else None


def iso_text(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='milliseconds')}Z"


def _to_string(
    date: object, format: str = _UNSAID, timezone: tzinfo = UTC, on_null: object = None
) -> object:
    if is_null(date):
        return on_null
    if (moment := as_datetime(date)) is None:
        raise mismatch("$dateToString", "a date in the years 1 to 9999", date)
    shown = on_the_wall(moment, timezone)
    if format is None:
        return iso_text(shown) if timezone is UTC else iso_text(shown)[:-1]

    def spelt(match: re.Match[str]) -> str:
        if match[1] in NUMBERS:
            part, width = NUMBERS[match[1]]
            return str(PARTS[part](shown)).zfill(width)
        if match[1] not in _WORDS:
            known = " ".join(f"%{letter}" for letter in (*NUMBERS, *_WORDS))
            raise refusal(
                f"a date's format cannot hold {match[0]!r}; use {known}", codes.BAD_DATE_FORMAT
            )
        return _WORDS[match[1]](shown, (shown - moment) // timedelta(minutes=1))

    return re.sub("%(.?)", spelt, format)


def _from_string(
    date_string: object,
    format: str = _UNSAID,
    timezone: tzinfo = _UNSAID,
    on_error: object = ABSENT,
    on_null: object = None,
) -> object:
    if is_null(date_string):
        return on_null
    try:
        if type(date_string) is not str:
            raise refusal(f"{brief(date_string)} is no string", codes.CONVERSION_FAILURE)
        return parsed_date(date_string, format, timezone)
    except OperationFailure as error:
        if on_error is ABSENT or error.code != codes.CONVERSION_FAILURE:
            raise
        return on_error


OPERATORS: Final[dict[str, Operator]] = {
    "$dateToString": calendrical(_to_string),
    "$dateFromString": calendrical(_from_string),
}
