"""Expressions on dates and their parts."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial, wraps
from operator import attrgetter
from typing import Final

from bson import Int64

from docstore.language.expressions.scope import Operator, Scope, is_call
from docstore.language.expressions.signatures import named
from docstore.language.moments import (
    UNIT_MILLIS,
    UNIT_MONTHS,
    checked_unit,
    from_the_wall,
    month_number,
    month_start,
    on_the_wall,
    shifted,
)
from docstore.language.operands import mismatch
from docstore.language.values import Doc, Expression, is_null
from mapreduce.errors import codes, refusal
from mapreduce.native.scalars import MILLISECOND, millis_of

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_BINS_START = datetime(2000, 1, 1)
_CLOCK = ("hour", "minute", "second", "millisecond")

PARTS: Final[dict[str, Callable[[datetime], int]]] = {
    **{name: attrgetter(name) for name in ("year", "month", "hour", "minute", "second")},
    "millisecond": lambda shown: shown.microsecond // 1000,
    "dayOfMonth": attrgetter("day"),
    "dayOfWeek": lambda shown: shown.isoweekday() % 7 + 1,
    "dayOfYear": lambda shown: shown.timetuple().tm_yday,
    "week": lambda shown: (shown.timetuple().tm_yday + 6 - shown.isoweekday() % 7) // 7,
    "isoDayOfWeek": datetime.isoweekday,
    "isoWeek": lambda shown: shown.isocalendar().week,
    "isoWeekYear": lambda shown: shown.isocalendar().year,
}


def calendrical(function: Callable[..., object]) -> Operator:
    """Like `named`, for a function whose result may leave Python's calendar."""

    @wraps(function)
    def checked(*operands: object) -> object:
        try:
            return function(*operands)
        except (OverflowError, ValueError):
            raise refusal(
                "date operators work in the years 1 to 9999; use $add", codes.DATE_OUT_OF_RANGE
            ) from None

    return named(checked)


def _part(read: Callable[[datetime], int]) -> Operator:
    def part(date: datetime, timezone: tzinfo = UTC) -> int:
        return read(on_the_wall(date, timezone))

    with_options = calendrical(part)

    def build(name: str, operand: object, scope: Scope) -> Expression:
        if isinstance(operand, list):
            if len(operand) != 1:
                raise mismatch(name, "one operand", operand)
            operand = {"date": operand[0]}
        elif not isinstance(operand, dict) or is_call(operand):
            operand = {"date": operand}
        return with_options(name, operand, scope)

    return build


def _to_parts(date: datetime, timezone: tzinfo = UTC, iso8601: object = False) -> Doc | None:
    if is_null(iso8601):
        return None
    if not isinstance(iso8601, bool):
        raise mismatch("$dateToParts", "true or false for iso8601", iso8601, 2)
    shown = on_the_wall(date, timezone)
    names = ("isoWeekYear", "isoWeek", "isoDayOfWeek") if iso8601 else ("year", "month", "day")
    return {name: PARTS.get(name, PARTS["dayOfMonth"])(shown) for name in (*names, *_CLOCK)}


def _at_time(day: datetime, zone: tzinfo, *clock: int) -> datetime:
    millis = sum(count * UNIT_MILLIS[unit] for count, unit in zip(clock, _CLOCK, strict=True))
    return from_the_wall(day + millis * MILLISECOND, zone)


def _from_calendar(
    year: int,
    month: int = 1,
    day: int = 1,
    hour: int = 0,
    minute: int = 0,
    second: int = 0,
    millisecond: int = 0,
    timezone: tzinfo = UTC,
) -> datetime:
    start = month_start(month_number(datetime(year, 1, 1)) + month - 1)
    return _at_time(start + timedelta(day - 1), timezone, hour, minute, second, millisecond)


def _from_iso_week(
    iso_week_year: int,
    iso_week: int = 1,
    iso_day_of_week: int = 1,
    hour: int = 0,
    minute: int = 0,
    second: int = 0,
    millisecond: int = 0,
    timezone: tzinfo = UTC,
) -> datetime:
    start = datetime.fromisocalendar(iso_week_year, 1, 1)
    day = start + timedelta(weeks=iso_week - 1, days=iso_day_of_week - 1)
    return _at_time(day, timezone, hour, minute, second, millisecond)


_FROM_CALENDAR, _FROM_ISO_WEEK = calendrical(_from_calendar), calendrical(_from_iso_week)


def _from_parts(name: str, operand: object, scope: Scope) -> Expression:
    is_iso = isinstance(operand, dict) and "isoWeekYear" in operand
    return (_FROM_ISO_WEEK if is_iso else _FROM_CALENDAR)(name, operand, scope)


def _add(
    sign: int, start_date: datetime, unit: str, amount: int, timezone: tzinfo = UTC
) -> datetime:
    return shifted(start_date, checked_unit(unit), sign * amount, timezone)


def _first_of_bins(name: str, unit: str, start_of_week: object) -> datetime | None:
    """Only weeks depend on `startOfWeek`, so for other units it may be null, or anything else."""
    if checked_unit(unit) != "week":
        return _BINS_START
    if is_null(start_of_week):
        return None
    if not isinstance(start_of_week, str):
        raise mismatch(name, "a string", start_of_week, 4)
    for number, day in enumerate(_WEEKDAYS):
        if start_of_week.lower() in (day, day[:3]):
            return _BINS_START + timedelta((number - _BINS_START.weekday()) % 7)
    raise refusal(f"startOfWeek needs a day's name, not {start_of_week!r}", codes.UNKNOWN_WEEKDAY)


def _units_before(moment: datetime, unit: str, zone: tzinfo, first: datetime) -> int:
    """How many whole units lie between the start of the bins, on the zone's clock, and a moment."""
    if unit in UNIT_MONTHS:
        months = month_number(on_the_wall(moment, zone)) - month_number(first)
        return months // UNIT_MONTHS[unit]
    if unit in _CLOCK:
        return (millis_of(moment) - millis_of(from_the_wall(first, zone))) // UNIT_MILLIS[unit]
    return (on_the_wall(moment, zone) - first) // MILLISECOND // UNIT_MILLIS[unit]


def _difference(
    start_date: datetime,
    end_date: datetime,
    unit: str,
    timezone: tzinfo = UTC,
    start_of_week: object = "sunday",
) -> Int64 | None:
    if (first := _first_of_bins("$dateDiff", unit, start_of_week)) is None:
        return None
    start, end = (_units_before(each, unit, timezone, first) for each in (start_date, end_date))
    return Int64(end - start)


def _truncated(
    date: datetime,
    unit: str,
    bin_size: int = 1,
    timezone: tzinfo = UTC,
    start_of_week: object = "sunday",
) -> datetime | None:
    if (first := _first_of_bins("$dateTrunc", unit, start_of_week)) is None:
        return None
    if bin_size < 1:
        raise mismatch("$dateTrunc", "a binSize from 1", bin_size, 2)
    units = _units_before(date, unit, timezone, first) // bin_size * bin_size
    return shifted(from_the_wall(first, timezone), unit, units, timezone)


OPERATORS: Final[dict[str, Operator]] = {
    **{f"${name}": _part(read) for name, read in PARTS.items()},
    "$isoWeekYear": _part(lambda shown: Int64(shown.isocalendar().year)),
    "$dateToParts": calendrical(_to_parts),
    "$dateFromParts": _from_parts,
    "$dateAdd": calendrical(partial(_add, 1)),
    "$dateSubtract": calendrical(partial(_add, -1)),
    "$dateDiff": calendrical(_difference),
    "$dateTrunc": calendrical(_truncated),
}
