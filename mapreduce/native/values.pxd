from libc.stdint cimport int64_t, uint8_t, uint64_t

from .memory cimport (
    VARINT_BYTES, Buffer, Cursor, end_at, extend, set_sized, set_varint, take_varint,
)

cdef enum:
    NONE, FALSE, TRUE, INTEGER, LONG, FLOAT, STRING, BYTES, DATETIME, OBJECT_ID, DECIMAL
    LIST, TUPLE, DICT, PICKLE, DATE

cdef int put_value(Buffer* out, object value, object pickler) except -1
cdef object take_value(Cursor* cursor, object pickler, bint plain, int depth)
cdef int put_spelling(Buffer* out, object key, object pickler) except -1


cdef inline int put_integer(Buffer* out, uint8_t tag, int64_t number) except -1 nogil:
    cdef uint8_t* at = extend(out, 1 + VARINT_BYTES)
    at[0] = tag
    cdef uint64_t zigzag = <uint64_t>number << 1 ^ <uint64_t>(number >> 63)
    return end_at(out, set_varint(at + 1, zigzag))


cdef inline int put_bytes_as(Buffer* out, uint8_t tag, Cursor span) except -1 nogil:
    cdef uint8_t* at = extend(out, 1 + VARINT_BYTES + (span.end - span.at))
    at[0] = tag
    return end_at(out, set_sized(at + 1, span))


cdef inline int64_t take_integer(Cursor* cursor) except? -1 nogil:
    cdef uint64_t zigzag
    take_varint(cursor, &zigzag)
    return <int64_t>(zigzag >> 1) ^ -<int64_t>(zigzag & 1)
