"""Expressions between dates and strings."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Final

from pymongo.errors import OperationFailure

from docstore.language.expressions.date_parsing import parsed_date
from docstore.language.expressions.dates import PARTS, calendrical
from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import ABSENT, mismatch
from docstore.language.moments import MONTHS, as_datetime, on_the_wall
from docstore.language.values import is_null
from mapreduce.errors import brief, codes, refusal

_UNSAID: Any = None
"""The default of an operand whose annotation must name one type, as `named` reads it."""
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
    "B": lambda shown, offset: MONTHS[shown.month - 1],
    "b": lambda shown, offset: MONTHS[shown.month - 1][:3],
    "z": lambda shown, offset: "{}{:02}{:02}".format("+-"[offset < 0], *divmod(abs(offset), 60)),
    "Z": lambda shown, offset: str(offset),
    "%": lambda shown, offset: "%",
}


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
        if match[1] in _NUMBERS:
            part, width = _NUMBERS[match[1]]
            return str(PARTS[part](shown)).zfill(width)
        if match[1] not in _WORDS:
            known = " ".join(f"%{letter}" for letter in (*_NUMBERS, *_WORDS))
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
