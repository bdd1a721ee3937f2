"""Walk BSON's structure, without decoding anything. Every length is checked."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .memory cimport Cursor, take

cdef enum:
    DOUBLE = 1, STRING, DOCUMENT, ARRAY, BINARY, UNDEFINED, OBJECT_ID, BOOLEAN, DATE, NULL_, REGEX
    DB_POINTER, CODE, SYMBOL, CODE_WITH_SCOPE, INT32, TIMESTAMP, INT64, DECIMAL
    MAX_KEY = 0x7F
    MIN_KEY = 0xFF

cdef struct Element:
    uint8_t kind
    Cursor name
    Cursor value


cdef inline uint32_t uint32_at(const uint8_t* at) noexcept:
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline uint64_t uint64_at(const uint8_t* at) noexcept:
    return uint32_at(at) | <uint64_t>uint32_at(at + 4) << 32


cdef inline Cursor next_document(Cursor* cursor) except *:
    cdef Cursor document = cursor[0]
    cdef uint32_t size = uint32_at(take(cursor, 4))
    if size < 5 or take(cursor, size - 4)[size - 5]:
        raise ValueError("a document does not end where its length says")
    document.end = cursor.at
    return document


cdef inline Cursor body_of(Cursor document) noexcept:
    document.at += 4
    document.end -= 1
    return document


cdef inline int skip_name(Cursor* body) except -1:
    # The zero that closes the document, just past the body, stops this loop at the latest.
    cdef const uint8_t* at = body.at
    while at[0]:
        at += 1
    take(body, at - body.at + 1)
    return 0


cdef inline bint next_element(Cursor* body, Element* element) except -1:
    if body.at == body.end:
        return False
    cdef uint8_t kind = body.at[0]
    body.at += 1
    element.kind, element.name.at = kind, body.at
    skip_name(body)
    element.name.end, element.value.at = body.at - 1, body.at
    if kind in (STRING, CODE, SYMBOL):
        take(body, uint32_at(take(body, 4)))
    elif kind in (DOUBLE, DATE, TIMESTAMP, INT64):
        take(body, 8)
    elif kind in (DOCUMENT, ARRAY, CODE_WITH_SCOPE):
        next_document(body)
    elif kind == INT32:
        take(body, 4)
    elif kind == OBJECT_ID:
        take(body, 12)
    elif kind == BOOLEAN:
        take(body, 1)
    elif kind == DECIMAL:
        take(body, 16)
    elif kind == BINARY:
        take(body, <uint64_t>uint32_at(take(body, 4)) + 1)
    elif kind == DB_POINTER:
        take(body, <uint64_t>uint32_at(take(body, 4)) + 12)
    elif kind == REGEX:
        skip_name(body)
        skip_name(body)
    elif kind not in (NULL_, UNDEFINED, MIN_KEY, MAX_KEY):
        raise ValueError(f"there is no type {kind:#x}")
    element.value.end = body.at
    return True
