"""The usual spellings of a date in ISO 8601."""

from libc.stdint cimport int64_t

from mapreduce.native.dates cimport MILLIS_IN_DAY, civil_at, days_since_1970, fits_datetime
from mapreduce.native.memory cimport Cursor

from .json_tokens cimport is_digit


cdef inline bint read_date(Cursor text, int64_t* millis) noexcept nogil:
    """2020-03-01, or 2020-03-01T12:00:00 with perhaps a space for the T, a fraction and a Z."""
    cdef const char* shape = b"0000-00-00T00:00:00.000000000"
    cdef int[7] parts = [0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t index, part = 0, size = text.end - text.at
    size -= size > 19 and text.end[-1] == c"Z"
    if not (size == 10 or size == 19 or 21 <= size <= 29):
        return False
    for index in range(max(size, 23)):
        if index < size and not (
            is_digit(text.at[index]) if shape[index] == c"0"
            else text.at[index] == shape[index] or index == 10 and text.at[index] == c" "
        ):
            return False
        if shape[index] != c"0":
            part += 1
        elif index < 23:
            parts[part] = 10 * parts[part] + (text.at[index] - c"0" if index < size else 0)
    if not (parts[0] and 1 <= parts[1] <= 12 and parts[3] < 24 and parts[4] < 60 and parts[5] < 60):
        return False
    millis[0] = days_since_1970(parts[0], parts[1], parts[2]) * MILLIS_IN_DAY
    millis[0] += ((parts[3] * 60 + parts[4]) * 60 + parts[5]) * 1000 + parts[6]
    return fits_datetime(millis[0]) and civil_at(millis[0]).day == parts[2]
