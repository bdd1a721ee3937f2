"""Between naive UTC datetimes and BSON's milliseconds since 1970."""

from cpython.datetime cimport (
    datetime_day, datetime_hour, datetime_microsecond, datetime_minute, datetime_month,
    datetime_new, datetime_second, datetime_year,
)
from libc.stdint cimport int64_t

# Days are counted from 1 March of the year 0, which puts each leap day at the end of its year.
cdef enum:
    DAYS_BEFORE_1970 = 719468
    DAYS_IN_400_YEARS = 146097
    MILLIS_IN_DAY = 86400000


cdef inline bint fits_datetime(int64_t millis) noexcept:
    return -62135596800000LL <= millis <= 253402300799999LL


cdef inline int64_t days_before(int64_t year) noexcept:
    return year * 365 + year // 4 - year // 100 + year // 400


cdef inline int64_t millis_of(object moment) noexcept:
    cdef int month = datetime_month(moment)
    cdef int64_t days = days_before(datetime_year(moment) - (month < 3)) - DAYS_BEFORE_1970
    days += (153 * ((month + 9) % 12) + 2) // 5 + datetime_day(moment) - 1
    cdef int64_t minutes = (days * 24 + datetime_hour(moment)) * 60 + datetime_minute(moment)
    return (minutes * 60 + datetime_second(moment)) * 1000 + datetime_microsecond(moment) // 1000


cdef inline object datetime_at(int64_t millis, int extra_micros):
    """The caller checks `fits_datetime`."""
    millis += <int64_t>DAYS_BEFORE_1970 * MILLIS_IN_DAY
    cdef int64_t days = millis // MILLIS_IN_DAY
    cdef int time = millis % MILLIS_IN_DAY
    cdef int64_t year = days * 400 // DAYS_IN_400_YEARS + 1
    while days_before(year) > days:
        year -= 1
    cdef int day = days - days_before(year)
    cdef int month = (5 * day + 2) // 153
    return datetime_new(
        year + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1,
        time // 3600000, time // 60000 % 60, time // 1000 % 60, time % 1000 * 1000 + extra_micros,
        None,
    )
