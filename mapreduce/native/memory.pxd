"""A buffer that grows as it is written, and a cursor that never reads past its end."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Realloc
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcmp, memcpy


cdef struct Buffer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline uint8_t* extend(Buffer* buffer, Py_ssize_t count) except NULL:
    """Append `count` bytes for the caller to fill. Earlier pointers into the buffer die."""
    cdef Py_ssize_t needed = buffer.size + count
    cdef void* grown
    if needed >= buffer.capacity:
        grown = PyMem_Realloc(buffer.data, needed + needed // 2 + 64)
        if grown == NULL:
            raise MemoryError()
        buffer.data = <uint8_t*>grown
        buffer.capacity = needed + needed // 2 + 64
    buffer.size = needed
    return buffer.data + needed - count


cdef inline int put(Buffer* buffer, const void* source, Py_ssize_t count) except -1:
    if count:
        memcpy(extend(buffer, count), source, count)
    return 0


cdef inline int put_byte(Buffer* buffer, uint8_t byte) except -1:
    extend(buffer, 1)[0] = byte
    return 0


cdef inline int put_varint(Buffer* buffer, uint64_t number) except -1:
    while number >= 0x80:
        put_byte(buffer, <uint8_t>(number | 0x80))
        number >>= 7
    return put_byte(buffer, <uint8_t>number)


cdef inline int put_sized(Buffer* buffer, const void* source, Py_ssize_t count) except -1:
    put_varint(buffer, count)
    return put(buffer, source, count)


cdef inline bytes drain(Buffer* buffer):
    """Return what was written, and start again."""
    cdef bytes written = PyBytes_FromStringAndSize(<char*>buffer.data, buffer.size)
    buffer.size = 0
    return written


cdef inline Cursor over(bytes data) noexcept:
    cdef Cursor cursor
    cursor.at = <const uint8_t*>PyBytes_AS_STRING(data)
    cursor.end = cursor.at + len(data)
    return cursor


cdef inline bytes copy_of(Cursor span):
    return PyBytes_FromStringAndSize(<const char*>span.at, span.end - span.at)


cdef inline const uint8_t* take(Cursor* cursor, uint64_t count) except NULL:
    if count > <uint64_t>(cursor.end - cursor.at):
        raise ValueError("a length runs past the end of the data")
    cursor.at += count
    return cursor.at - count


cdef inline int take_varint(Cursor* cursor, uint64_t* number) except -1:
    cdef int shift
    cdef uint8_t byte
    number[0] = 0
    for shift in range(0, 64, 7):
        byte = take(cursor, 1)[0]
        number[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return 0
    raise ValueError("a number is too long")


cdef inline int take_sized(Cursor* cursor, Cursor* span) except -1:
    cdef uint64_t size
    take_varint(cursor, &size)
    span.at = take(cursor, size)
    span.end = cursor.at
    return 0


cdef inline int compare(Cursor left, Cursor right) noexcept:
    """Order two spans as Python orders bytes."""
    cdef Py_ssize_t a = left.end - left.at, b = right.end - right.at
    cdef int order = memcmp(left.at, right.at, min(a, b))
    return order if order else (a > b) - (a < b)


cdef inline uint64_t prefix_of(Cursor span) noexcept:
    """The first eight bytes as a number, which settles most comparisons by itself."""
    cdef uint64_t prefix = 0
    cdef Py_ssize_t index, size = span.end - span.at
    for index in range(8):
        prefix = prefix << 8 | (span.at[index] if index < size else 0)
    return prefix


cdef inline uint64_t hash_of(Cursor span) noexcept:
    cdef uint64_t state = 0xCBF29CE484222325ULL  # FNV-1a
    while span.at < span.end:
        state = (state ^ span.at[0]) * 0x100000001B3ULL
        span.at += 1
    return state ^ state >> 32
