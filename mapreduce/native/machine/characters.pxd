"""UTF-8, one character at a time."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..memory cimport Cursor, ends_of
from .model cimport TEXT, Value, require, spanning


cdef inline bint is_ascii(Cursor span) noexcept nogil:
    cdef uint64_t word, bits = ends_of(span)
    while span.end - span.at > 8:
        memcpy(&word, span.at, 8)
        bits |= word
        span.at += 8
    return not bits & 0x8080808080808080ULL


cdef inline int checked_text(Cursor span, Value* out) except -1 nogil:
    """Give up on bytes that Python's decoder would refuse."""
    out[0] = spanning(TEXT, span, is_ascii(span))
    return 0 if out.is_ascii else require(is_valid(span))


cdef inline Value part_of(Value text, const uint8_t* start, const uint8_t* end) noexcept nogil:
    return spanning(TEXT, Cursor(start, end), text.is_ascii or is_ascii(Cursor(start, end)))


cdef inline int width_of(uint8_t first) noexcept nogil:
    return 1 if first < 0x80 else 2 if first < 0xE0 else 3 if first < 0xF0 else 4


cdef inline bint continues(uint8_t byte) noexcept nogil:
    return byte & 0xC0 == 0x80


cdef inline uint32_t character_at(const uint8_t* at) noexcept nogil:
    if at[0] < 0x80:
        return at[0]
    cdef int index, width = width_of(at[0])
    cdef uint32_t character = at[0] & 0xFF >> (width + 1)
    for index in range(1, width):
        character = character << 6 | at[index] & 0x3F
    return character


cdef inline int width_for(uint32_t character) noexcept nogil:
    return 1 if character < 0x80 else 2 if character < 0x800 else 3 if character < 0x10000 else 4


cdef inline uint8_t* put_character(uint8_t* at, uint32_t character) noexcept nogil:
    """Return where the next one goes."""
    cdef int index, width = width_for(character)
    for index in range(width - 1, 0, -1):
        at[index] = 0x80 | character & 0x3F
        character >>= 6
    at[0] = <uint8_t>(character if width == 1 else character | 0xF00 >> width)
    return at + width


cdef inline bint is_valid(Cursor span) noexcept nogil:
    cdef int index, width
    cdef uint32_t character
    while span.at < span.end:
        width = width_of(span.at[0])
        if continues(span.at[0]) or span.at[0] > 0xF4 or width > span.end - span.at:
            return False
        for index in range(1, width):
            if not continues(span.at[index]):
                return False
        character = character_at(span.at)
        if width_for(character) != width or 0xD800 <= character < 0xE000 or character > 0x10FFFF:
            return False
        span.at += width
    return True


cdef inline Py_ssize_t length_of(Value text) noexcept nogil:
    cdef Py_ssize_t index, length = text.size
    if not text.is_ascii:
        for index in range(length):
            length -= continues(text.data[index])
    return length


cdef inline const uint8_t* start_of(Value text, Py_ssize_t index) noexcept nogil:
    """Where the character at an index begins. The index may be the text's length."""
    cdef const uint8_t* at = text.data
    if text.is_ascii:
        return at + index
    while index:
        at += width_of(at[0])
        index -= 1
    return at
