"""Dates as milliseconds, time zones, and the calendar's units."""

import calendar
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Final
from zoneinfo import ZoneInfo

from bson import DatetimeMS, ObjectId, Timestamp

from docstore.language.values import INT64
from mapreduce.errors import codes, refusal, suggestion
from mapreduce.native.scalars import MILLISECOND, datetime_at

Date = datetime | DatetimeMS

UNIT_MILLIS: Final = {
    "millisecond": 1,
    "second": 1000,
    "minute": 60_000,
    "hour": 3_600_000,
    "day": 86_400_000,
    "week": 604_800_000,
}
UNIT_MONTHS: Final = {"month": 1, "quarter": 3, "year": 12}
MONTHS: Final = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
MONTH_NUMBERS: Final = {
    spelling.lower(): number
    for number, name in enumerate(MONTHS, 1)
    for spelling in (name, name[:3], name[:4])
}

_OFFSET = re.compile(r"([-+])(\d\d)(?::?(\d\d))?", re.ASCII)


def date_at(millis: int) -> Date:
    if int(millis) not in INT64:
        raise refusal("the date overflows 64 bits of milliseconds", codes.OVERFLOW)
    return datetime_at(int(millis))


def as_datetime(value: object) -> datetime | None:
    """The moment that a date operator reads in a value, if it has one."""
    if isinstance(value, ObjectId):
        return value.generation_time.replace(tzinfo=None)
    if isinstance(value, Timestamp):
        return value.as_datetime().replace(tzinfo=None)
    return value if isinstance(value, datetime) else None


@lru_cache(maxsize=256)
def zone_named(name: str) -> tzinfo:
    try:
        if match := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return UTC if name in ("UTC", "GMT", "Z") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise refusal(
            f"there is no time zone {name!r}; write one like 'Europe/Oslo' or '+01:00'",
            codes.UNKNOWN_TIME_ZONE,
        ) from None


def on_the_wall(moment: datetime, zone: tzinfo) -> datetime:
    """What a clock in that zone shows."""
    if zone is UTC:
        return moment
    return moment.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None)


def from_the_wall(shown: datetime, zone: tzinfo) -> datetime:
    return shown - (shown.replace(tzinfo=zone).utcoffset() or timedelta())


def checked_unit(unit: object) -> str:
    if not isinstance(unit, str) or (unit not in UNIT_MILLIS and unit not in UNIT_MONTHS):
        raise refusal(
            f"there is no unit {unit!r}; {suggestion(unit, UNIT_MILLIS | UNIT_MONTHS)}",
            codes.FAILED_TO_PARSE,
        )
    return unit


def month_number(shown: datetime) -> int:
    return shown.year * 12 + shown.month - 1


def month_start(number: int) -> datetime:
    return datetime(number // 12, number % 12 + 1, 1)


def shifted(moment: datetime, unit: str, amount: int, zone: tzinfo = UTC) -> datetime:
    """Days and longer units follow the wall clock, and a month too short ends on its last day."""
    shown = on_the_wall(moment, zone)
    if unit in UNIT_MONTHS:
        start = month_start(month_number(shown) + amount * UNIT_MONTHS[unit])
        day = min(shown.day, calendar.monthrange(start.year, start.month)[1])
        return from_the_wall(shown.replace(start.year, start.month, day), zone)
    span = amount * UNIT_MILLIS[unit] * MILLISECOND
    return from_the_wall(shown + span, zone) if unit in ("day", "week") else moment + span
