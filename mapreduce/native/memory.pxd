"""A buffer that grows as it is written, and a cursor that never reads past its end."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    str PyUnicode_New(Py_ssize_t size, uint32_t widest)
    str PyUnicode_DecodeUTF8(const char* text, Py_ssize_t size, const char* errors)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address) ((void)0)
    #endif
    """
    void prefetch(const void* address) noexcept nogil

cdef enum:
    VARINT_BYTES = 10


cdef struct Buffer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError()


cdef inline int grow(Buffer* buffer, Py_ssize_t needed) except -1 nogil:
    cdef Py_ssize_t capacity = needed + needed // 2 + 64
    cdef void* grown = realloc(buffer.data, capacity)
    if grown == NULL:
        out_of_memory()
    buffer.data, buffer.capacity = <uint8_t*>grown, capacity
    return 0


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)


cdef inline Cursor contents(Buffer* buffer) noexcept nogil:
    return Cursor(buffer.data, buffer.data + buffer.size)


cdef inline uint8_t* extend(Buffer* buffer, Py_ssize_t count) except NULL nogil:
    """Append `count` bytes for the caller to fill. Earlier pointers into the buffer die."""
    cdef Py_ssize_t size = buffer.size
    if size + count >= buffer.capacity:
        grow(buffer, size + count)
    buffer.size = size + count
    return buffer.data + size


cdef inline void copy(uint8_t* target, const uint8_t* source, Py_ssize_t count) noexcept nogil:
    # Most keys, names and values are a few bytes, for which a call costs more than the copy.
    if count > 16:
        memcpy(target, source, count)
    elif count >= 8:
        memcpy(target, source, 8)
        memcpy(target + count - 8, source + count - 8, 8)
    elif count >= 4:
        memcpy(target, source, 4)
        memcpy(target + count - 4, source + count - 4, 4)
    elif count:
        target[0], target[count // 2] = source[0], source[count // 2]
        target[count - 1] = source[count - 1]


cdef inline int put(Buffer* buffer, const void* source, Py_ssize_t count) except -1 nogil:
    copy(extend(buffer, count), <const uint8_t*>source, count)
    return 0


cdef inline int put_span(Buffer* buffer, Cursor span) except -1 nogil:
    return put(buffer, span.at, span.end - span.at)


cdef inline int put_byte(Buffer* buffer, uint8_t byte) except -1 nogil:
    extend(buffer, 1)[0] = byte
    return 0


cdef inline uint8_t* set_varint(uint8_t* at, uint64_t number) noexcept nogil:
    """Write up to `VARINT_BYTES`, and return their end."""
    while number >= 0x80:
        at[0], at = <uint8_t>(number | 0x80), at + 1
        number >>= 7
    at[0] = <uint8_t>number
    return at + 1


cdef inline uint8_t* set_span(uint8_t* at, Cursor span) noexcept nogil:
    copy(at, span.at, span.end - span.at)
    return at + (span.end - span.at)


cdef inline uint8_t* set_sized(uint8_t* at, Cursor span) noexcept nogil:
    return set_span(set_varint(at, span.end - span.at), span)


cdef inline int end_at(Buffer* buffer, uint8_t* end) noexcept nogil:
    """Give back what was not needed of the room that `extend` gave."""
    buffer.size = end - buffer.data
    return 0


cdef inline int put_varint(Buffer* buffer, uint64_t number) except -1 nogil:
    return end_at(buffer, set_varint(extend(buffer, VARINT_BYTES), number))


cdef inline int put_sized(Buffer* buffer, const void* source, Py_ssize_t count) except -1 nogil:
    cdef Cursor span = Cursor(<const uint8_t*>source, <const uint8_t*>source + count)
    return end_at(buffer, set_sized(extend(buffer, VARINT_BYTES + count), span))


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


cdef inline int utf8_of(object text, Cursor* span) except -1:
    cdef Py_ssize_t size
    if PyUnicode_IS_COMPACT_ASCII(text):
        span.at, size = <const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)
    else:
        span.at = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
    span.end = span.at + size
    return 0


cdef inline bytes copy_of(Cursor span):
    return PyBytes_FromStringAndSize(<const char*>span.at, span.end - span.at)


cdef inline int overrun() except -1 with gil:
    raise ValueError("a length runs past the end of the data")


cdef inline const uint8_t* take(Cursor* cursor, uint64_t count) except NULL nogil:
    if count > <uint64_t>(cursor.end - cursor.at):
        overrun()
    cursor.at += count
    return cursor.at - count


cdef inline int take_varint(Cursor* cursor, uint64_t* number) except -1 nogil:
    cdef int shift
    cdef uint8_t byte
    if cursor.at < cursor.end and cursor.at[0] < 0x80:
        number[0], cursor.at = cursor.at[0], cursor.at + 1
        return 0
    number[0] = 0
    for shift in range(0, 64, 7):
        byte = take(cursor, 1)[0]
        number[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return 0
    return overrun()


cdef inline int take_sized(Cursor* cursor, Cursor* span) except -1 nogil:
    cdef uint64_t size
    take_varint(cursor, &size)
    span.at = take(cursor, size)
    span.end = cursor.at
    return 0


cdef inline int compare(Cursor left, Cursor right) noexcept nogil:
    """Order two spans as Python orders bytes."""
    cdef Py_ssize_t a = left.end - left.at, b = right.end - right.at
    cdef int order = memcmp(left.at, right.at, min(a, b))
    return order if order else (a > b) - (a < b)


cdef inline uint64_t prefix_of(Cursor span) noexcept nogil:
    """The first eight bytes as a number, which settles most comparisons by itself."""
    cdef uint64_t prefix = 0
    cdef Py_ssize_t index, size = span.end - span.at
    if size >= 8:  # A compiler makes this loop one load.
        for index in range(8):
            prefix |= <uint64_t>span.at[index] << (56 - 8 * index)
    else:
        for index in range(size):
            prefix |= <uint64_t>span.at[index] << (56 - 8 * index)
    return prefix


cdef inline uint64_t ends_of(Cursor span) noexcept nogil:
    """A number that holds every byte of a span of up to eight, or else its last eight."""
    cdef Py_ssize_t size = span.end - span.at
    cdef uint64_t word
    cdef uint32_t head, tail
    if size >= 8:
        memcpy(&word, span.end - 8, 8)
        return word
    if size >= 4:
        memcpy(&head, span.at, 4)
        memcpy(&tail, span.end - 4, 4)
        return <uint64_t>head << 32 | tail
    return span.at[0] << 16 | span.at[size // 2] << 8 | span.at[size - 1] if size else 0


cdef inline bint same(Cursor left, Cursor right) noexcept nogil:
    cdef Py_ssize_t size = left.end - left.at
    if size != right.end - right.at or ends_of(left) != ends_of(right):
        return False
    return size <= 8 or memcmp(left.at, right.at, size - 8) == 0


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL + 1
    return state ^ state >> 32


cdef inline uint64_t hash_of(Cursor span) noexcept nogil:
    cdef uint64_t word, state = mix(span.end - span.at, ends_of(span))
    while span.end - span.at > 8:
        memcpy(&word, span.at, 8)
        state = mix(state, word)
        span.at += 8
    return mix(state, 0)


cdef inline str text_of(Cursor span):
    """Decode UTF-8. Short ASCII, the usual kind, needs no decoder."""
    cdef Py_ssize_t size = span.end - span.at
    cdef uint64_t head = 0
    if 8 < size <= 16:
        memcpy(&head, span.at, 8)
    if not 1 < size <= 16 or (head | ends_of(span)) & 0x8080808080808080ULL:
        return PyUnicode_DecodeUTF8(<const char*>span.at, size, NULL)
    cdef str text = PyUnicode_New(size, 127)
    copy(<uint8_t*>PyUnicode_DATA(text), span.at, size)
    return text
