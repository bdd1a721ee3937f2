"""Dates, datetimes and timedeltas, all of which are whole milliseconds here."""

from libc.stdint cimport int64_t

from ..dates cimport MILLIS_IN_DAY, Civil, civil_at, days_since_1970, fits_datetime
from .model cimport *

cdef enum:
    YEAR, MONTH, DAY, WEEKDAY, ISO_WEEKDAY, DAY_OF_YEAR, ISO_YEAR, ISO_WEEK
    HOUR, MINUTE, SECOND, MICROSECOND
    DAYS, SECONDS, TOTAL_SECONDS


cdef inline int64_t midnight_before(int64_t millis) noexcept nogil:
    return millis - (millis % MILLIS_IN_DAY + MILLIS_IN_DAY) % MILLIS_IN_DAY


cdef int part(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    require(given[0].kind == DATETIME or given[0].kind == DATE and wanted < HOUR)
    out[0] = made(INTEGER, part_at(given[0].integer, wanted))
    return 0


cdef int64_t part_at(int64_t millis, int wanted) noexcept nogil:
    cdef int64_t days = midnight_before(millis) // MILLIS_IN_DAY
    cdef int64_t time = millis - days * MILLIS_IN_DAY, weekday = (days % 7 + 10) % 7
    if wanted == WEEKDAY or wanted == ISO_WEEKDAY:
        return weekday + (wanted == ISO_WEEKDAY)
    if wanted == ISO_YEAR or wanted == ISO_WEEK:  # A week belongs to the year of its Thursday.
        millis += (3 - weekday) * MILLIS_IN_DAY
        if wanted == ISO_YEAR:
            return part_at(millis, YEAR)
        return (part_at(millis, DAY_OF_YEAR) + 6) // 7
    if wanted == HOUR:
        return time // 3600000
    if wanted == MINUTE:
        return time // 60000 % 60
    if wanted >= SECOND:
        return time // 1000 % 60 if wanted == SECOND else time % 1000 * 1000
    cdef Civil civil = civil_at(millis)
    if wanted == DAY_OF_YEAR:
        return days - days_since_1970(civil.year, 1, 1) + 1
    return civil.year if wanted == YEAR else civil.month if wanted == MONTH else civil.day


cdef int to_date(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(DATE, midnight_before(given[0].integer))
    return require(given[0].kind == DATETIME)


cdef int from_parts(Value* given, int kind, Frame* frame, Value* out) except -1 nogil:
    """The constructors of `date` and `datetime`."""
    cdef int64_t[6] parts = [0, 0, 0, 0, 0, 0]
    cdef int index
    for index in range(6 if kind == DATETIME else 3):
        if given[index].kind != UNSET:
            parts[index] = whole_of(given[index])
        require(0 <= parts[index] <= 9999)
    require(parts[0] and 1 <= parts[1] <= 12 and parts[3] < 24 and parts[4] < 60 and parts[5] < 60)
    cdef int64_t seconds = (parts[3] * 60 + parts[4]) * 60 + parts[5]
    cdef int64_t days = days_since_1970(parts[0], parts[1], parts[2])
    out[0] = made(kind, days * MILLIS_IN_DAY + seconds * 1000)
    return require(fits_datetime(out.integer) and civil_at(out.integer).day == parts[2])


cdef int duration(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """A timedelta of a whole number of units, each so many milliseconds long."""
    cdef int64_t most = (1LL << 46) // given[1].integer
    require(-most < whole_of(given[0]) < most)
    out[0] = made(DURATION, given[0].integer * given[1].integer)
    return 0


cdef int part_of_duration(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    cdef int64_t millis = given[0].integer
    require(given[0].kind == DURATION)
    if wanted == TOTAL_SECONDS:
        out[0] = real(<double>millis / 1000)
    elif wanted == DAYS:
        out[0] = made(INTEGER, midnight_before(millis) // MILLIS_IN_DAY)
    else:
        out[0] = made(INTEGER, (millis - midnight_before(millis)) // 1000)
    return 0


OPERATIONS = {
    "year": function(part, 1, 1, YEAR),
    "month": function(part, 1, 1, MONTH),
    "day": function(part, 1, 1, DAY),
    "hour": function(part, 1, 1, HOUR),
    "minute": function(part, 1, 1, MINUTE),
    "second": function(part, 1, 1, SECOND),
    "microsecond": function(part, 1, 1, MICROSECOND),
    "day_of_year": function(part, 1, 1, DAY_OF_YEAR),
    "iso_year": function(part, 1, 1, ISO_YEAR),
    "iso_week": function(part, 1, 1, ISO_WEEK),
    ".weekday": function(part, 1, 1, WEEKDAY),
    ".isoweekday": function(part, 1, 1, ISO_WEEKDAY),
    ".date": function(to_date, 1, 1),
    "date": function(from_parts, 3, 3, DATE),
    "datetime": function(from_parts, 3, 6, DATETIME),
    "duration": function(duration, 2, 2),
    "days": function(part_of_duration, 1, 1, DAYS),
    "seconds": function(part_of_duration, 1, 1, SECONDS),
    ".total_seconds": function(part_of_duration, 1, 1, TOTAL_SECONDS),
}
