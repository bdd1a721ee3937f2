"""Between naive UTC datetimes and BSON's milliseconds since 1970."""

from cpython.datetime cimport (
    date_day, date_month, date_year, datetime_hour, datetime_microsecond, datetime_minute,
    datetime_new, datetime_second,
)
from libc.stdint cimport int64_t

# Days are counted from 1 March of the year 0, which puts each leap day at the end of its year.
cdef enum:
    DAYS_BEFORE_1970 = 719468
    DAYS_IN_400_YEARS = 146097
    MILLIS_IN_DAY = 86400000


cdef struct Civil:
    int year, month, day
    int millis  # Since midnight.


cdef inline bint fits_datetime(int64_t millis) noexcept nogil:
    return -62135596800000LL <= millis <= 253402300799999LL


cdef inline int64_t days_before(int64_t year) noexcept nogil:
    return year * 365 + year // 4 - year // 100 + year // 400


cdef inline int64_t days_since_1970(int64_t year, int month, int day) noexcept nogil:
    cdef int64_t days = days_before(year - (month < 3)) - DAYS_BEFORE_1970
    return days + (153 * ((month + 9) % 12) + 2) // 5 + day - 1


cdef inline Civil civil_at(int64_t millis) noexcept nogil:
    """The caller checks `fits_datetime`."""
    millis += <int64_t>DAYS_BEFORE_1970 * MILLIS_IN_DAY
    cdef int64_t days = millis // MILLIS_IN_DAY
    cdef int64_t year = days * 400 // DAYS_IN_400_YEARS + 1
    while days_before(year) > days:
        year -= 1
    cdef int day = days - days_before(year)
    cdef int month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    return Civil(year + (month >= 10), (month + 2) % 12 + 1, day + 1, millis % MILLIS_IN_DAY)


cdef inline int64_t millis_of_day(object day) noexcept:
    """Of the midnight that starts a date, or a datetime's day."""
    return days_since_1970(date_year(day), date_month(day), date_day(day)) * MILLIS_IN_DAY


cdef inline int64_t millis_of(object moment) noexcept:
    cdef int minutes = datetime_hour(moment) * 60 + datetime_minute(moment)
    cdef int millis = (minutes * 60 + datetime_second(moment)) * 1000
    return millis_of_day(moment) + millis + datetime_microsecond(moment) // 1000


cdef inline object datetime_at(int64_t millis, int extra_micros):
    """The caller checks `fits_datetime`."""
    cdef Civil civil = civil_at(millis)
    cdef int time = civil.millis
    return datetime_new(
        civil.year, civil.month, civil.day,
        time // 3600000, time // 60000 % 60, time // 1000 % 60, time % 1000 * 1000 + extra_micros,
        None,
    )
