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


cdef inline int next_document(Cursor* cursor, Cursor* document) except -1:
    document.at = cursor.at
    cdef uint32_t size = uint32_at(take(cursor, 4))
    if size < 5 or take(cursor, size - 4)[size - 5]:
        raise ValueError("a document does not end where its length says")
    document.end = cursor.at
    return 0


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
    cdef Cursor rest = body[0]  # A local stays in registers.
    if rest.at == rest.end:
        return False
    cdef uint8_t kind = rest.at[0]
    rest.at += 1
    element.kind, element.name.at = kind, rest.at
    skip_name(&rest)
    element.name.end, element.value.at = rest.at - 1, rest.at
    if kind == STRING:
        take(&rest, uint32_at(take(&rest, 4)))
    elif kind == DOCUMENT or kind == ARRAY:
        next_document(&rest, &element.value)
    elif kind == INT32:
        take(&rest, 4)
    elif kind == DOUBLE or kind == DATE:
        take(&rest, 8)
    elif kind == OBJECT_ID:
        take(&rest, 12)
    else:
        rest.at = end_of_rare(kind, rest)
    element.value.end = body.at = rest.at
    return True


cdef inline const uint8_t* end_of_rare(uint8_t kind, Cursor rest) except NULL:
    cdef Cursor scoped
    if kind == CODE or kind == SYMBOL:
        take(&rest, uint32_at(take(&rest, 4)))
    elif kind == TIMESTAMP or kind == INT64:
        take(&rest, 8)
    elif kind == CODE_WITH_SCOPE:
        next_document(&rest, &scoped)
    elif kind == BOOLEAN:
        take(&rest, 1)
    elif kind == DECIMAL:
        take(&rest, 16)
    elif kind == BINARY:
        take(&rest, <uint64_t>uint32_at(take(&rest, 4)) + 1)
    elif kind == DB_POINTER:
        take(&rest, <uint64_t>uint32_at(take(&rest, 4)) + 12)
    elif kind == REGEX:
        skip_name(&rest)
        skip_name(&rest)
    elif kind not in (NULL_, UNDEFINED, MIN_KEY, MAX_KEY):
        raise ValueError(f"there is no type {kind:#x}")
    return rest.at
