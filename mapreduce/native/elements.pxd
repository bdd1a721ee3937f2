"""Walk and write BSON's structure, without decoding anything. Every length is checked."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .memory cimport Buffer, Cursor, extend, put_byte, take

cdef enum:
    DOUBLE = 1, STRING, DOCUMENT, ARRAY, BINARY, UNDEFINED, OBJECT_ID, BOOLEAN, DATE, NULL_, REGEX
    DB_POINTER, CODE, SYMBOL, CODE_WITH_SCOPE, INT32, TIMESTAMP, INT64, DECIMAL
    PLAIN_INT64  # Not BSON's. In documents made from text, a large `int` that is no `Int64`.
    MAX_KEY = 0x7F
    MIN_KEY = 0xFF

cdef struct Element:
    uint8_t kind
    Cursor name
    Cursor value


cdef inline uint32_t uint32_at(const uint8_t* at) noexcept nogil:
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline uint64_t uint64_at(const uint8_t* at) noexcept nogil:
    return uint32_at(at) | <uint64_t>uint32_at(at + 4) << 32


cdef inline uint64_t zeros_in(uint64_t word) noexcept nogil:
    """Flags the first byte that is zero by its top bit, and perhaps some later ones."""
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL


cdef inline int first_flagged(uint64_t flags) noexcept nogil:
    return ((flags & -flags) >> 7) * 0x0001020304050607ULL >> 56


cdef inline void set_uint32(uint8_t* at, uint32_t number) noexcept nogil:
    at[0], at[1] = <uint8_t>number, <uint8_t>(number >> 8)
    at[2], at[3] = <uint8_t>(number >> 16), <uint8_t>(number >> 24)


cdef inline int put_int64(Buffer* out, uint64_t number) except -1 nogil:
    cdef uint8_t* at = extend(out, 8)
    set_uint32(at, <uint32_t>number)
    set_uint32(at + 4, <uint32_t>(number >> 32))
    return 0


cdef inline Py_ssize_t open_document(Buffer* out) except -1 nogil:
    """Leave room for a document's length, and return where that is for `close_document`."""
    extend(out, 4)
    return out.size - 4


cdef inline int close_document(Buffer* out, Py_ssize_t opening) except -1 nogil:
    put_byte(out, 0)
    set_uint32(out.data + opening, out.size - opening)
    return 0


cdef inline Cursor index_name(uint8_t* room, uint32_t index) noexcept nogil:
    """The name of an array's element, written at the end of ten bytes."""
    cdef uint8_t* at = room + 10
    while index or at == room + 10:
        at -= 1
        at[0], index = c"0" + index % 10, index // 10
    return Cursor(at, room + 10)


cdef inline int next_document(Cursor* cursor, Cursor* document) except -1 nogil:
    document.at = cursor.at
    cdef uint32_t size = uint32_at(take(cursor, 4))
    if size < 5 or take(cursor, size - 4)[size - 5]:
        misplaced_end()
    document.end = cursor.at
    return 0


cdef inline int misplaced_end() except -1 with gil:
    raise ValueError("a document does not end where its length says")


cdef inline Cursor body_of(Cursor document) noexcept nogil:
    document.at += 4
    document.end -= 1
    return document


cdef inline int skip_name(Cursor* body) except -1 nogil:
    # The zero that closes the document, just past the body, stops this loop at the latest.
    cdef const uint8_t* at = body.at
    cdef uint64_t zeros
    if body.end - at >= 8:  # Most names end within eight bytes, which are looked at together.
        zeros = zeros_in(uint64_at(at))
        if zeros:
            body.at += first_flagged(zeros) + 1
            return 0
    while at[0]:
        at += 1
    take(body, at - body.at + 1)
    return 0


cdef inline bint next_element(Cursor* body, Element* element) except -1 nogil:
    cdef Cursor rest = body[0]  # A local stays in registers.
    if rest.at == rest.end:
        return False
    cdef uint8_t kind = rest.at[0]
    rest.at += 1
    element.kind, element.name.at = kind, rest.at
    skip_name(&rest)
    element.name.end, element.value.at = rest.at - 1, rest.at
    skip_value(&rest, kind)
    element.value.end = body.at = rest.at
    return True


cdef inline int skip_value(Cursor* rest, uint8_t kind) except -1 nogil:
    """A zero must stand at or before `rest.end`, as it does in a document and in `bytes`."""
    cdef Cursor inner
    if kind == STRING:
        take(rest, uint32_at(take(rest, 4)))
    elif kind == DOCUMENT or kind == ARRAY:
        next_document(rest, &inner)
    elif kind == INT32:
        take(rest, 4)
    elif kind == DOUBLE or kind == DATE:
        take(rest, 8)
    elif kind == OBJECT_ID:
        take(rest, 12)
    else:
        rest.at = end_of_rare(kind, rest[0])
    return 0


cdef inline const uint8_t* end_of_rare(uint8_t kind, Cursor rest) except NULL nogil:
    cdef Cursor scoped
    if kind == CODE or kind == SYMBOL:
        take(&rest, uint32_at(take(&rest, 4)))
    elif kind == TIMESTAMP or kind == INT64 or kind == PLAIN_INT64:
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
        unknown_type(kind)
    return rest.at


cdef inline int unknown_type(uint8_t kind) except -1 with gil:
    raise ValueError(f"there is no type {kind:#x}")
