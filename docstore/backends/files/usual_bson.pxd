"""The values of BSON that are plainly valid. For any other, the reader decides."""

from libc.stdint cimport uint8_t, uint64_t

from mapreduce.native cimport elements as bson
from mapreduce.native.machine.characters cimport is_ascii, is_valid
from mapreduce.native.memory cimport Cursor


cdef inline bint is_utf8(Cursor text) noexcept nogil:
    return is_ascii(text) or is_valid(text)


cdef inline bint is_usual(uint8_t kind, Cursor value) noexcept nogil:
    cdef Py_ssize_t size = value.end - value.at
    cdef uint64_t high
    if kind == bson.STRING:
        return size >= 5 and not value.end[-1] and is_utf8(Cursor(value.at + 4, value.end - 1))
    if kind == bson.BOOLEAN:
        return value.at[0] < 2
    if kind == bson.BINARY:  # Plain bytes, or a UUID.
        return value.at[4] == 0 or value.at[4] == 4 and size == 5 + 16
    if kind == bson.DECIMAL:  # A finite one, of at most 34 digits.
        high = bson.uint64_at(value.at + 8)
        return high >> 61 & 3 != 3 and high & ((1ULL << 49) - 1) < 0x1ED09BEAD87C0ULL
    return kind in (
        bson.DOUBLE, bson.INT32, bson.INT64, bson.DATE, bson.OBJECT_ID, bson.NULL_, bson.TIMESTAMP
    )
