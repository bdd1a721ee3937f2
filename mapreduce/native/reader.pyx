"""Decode BSON into Documents, skipping the fields that nobody reads. Every length is checked."""

cimport cython
from cpython.datetime cimport import_datetime
from cpython.dict cimport PyDict_SetItem, PyDict_Size
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .dates cimport datetime_at, fits_datetime
from .document cimport Document, field_name
from .memory cimport Cursor, compare, copy_of, over, take

import bson
from bson import Decimal128, Int64, ObjectId
from bson.errors import InvalidBSON

import_datetime()

cdef object RARE_TYPES = bson.CodecOptions(
    datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)

cdef enum:
    DEEPEST = 200  # Above what a server can hold, and far below what the C stack can.

cdef enum:
    DOUBLE = 1, STRING, DOCUMENT, ARRAY, BINARY, UNDEFINED, OBJECT_ID, BOOLEAN, DATE, NULL_, REGEX
    DB_POINTER, CODE, SYMBOL, CODE_WITH_SCOPE, INT32, TIMESTAMP, INT64, DECIMAL
    MAX_KEY = 0x7F
    MIN_KEY = 0xFF

cdef struct Element:
    uint8_t kind
    Cursor name
    Cursor value


@cython.final
cdef class Wanted:
    """One field to decode, and which of its own."""

    cdef str name
    cdef bytes encoded
    cdef Cursor text
    cdef tuple inner

    def __cinit__(self, str name, fields):
        self.name = name
        self.encoded = name.encode(errors="surrogatepass")
        self.text = over(self.encoded)
        self.inner = selection(fields)


cdef tuple selection(fields):
    return None if fields is None else tuple([Wanted(name, fields[name]) for name in fields])


def read_bson(bytes data not None, fields=None):
    """Decode documents laid end to end, keeping `fields`."""
    cdef Cursor cursor = over(data)
    cdef tuple wanted = selection(fields)
    cdef list documents = []
    try:
        while cursor.at < cursor.end:
            documents.append(read_document(next_document(&cursor), wanted, 1))
    except ValueError as error:
        raise damaged(error) from None
    return documents


def split_bson(bytes data not None, Py_ssize_t size=1):
    """Cut documents laid end to end into pieces, each of which ends once it has `size` bytes."""
    cdef Cursor cursor = over(data), piece = cursor
    cdef list pieces = []
    try:
        while cursor.at < cursor.end:
            piece.end = next_document(&cursor).end
            if piece.end - piece.at >= size or cursor.at == cursor.end:
                pieces.append(copy_of(piece))
                piece.at = piece.end
    except ValueError as error:
        raise damaged(error) from None
    return pieces


def nests_deeper(bytes document not None, int levels):
    """Whether an encoded document has more than `levels` levels, its own included."""
    cdef Cursor cursor = over(document)
    try:
        return exceeds(next_document(&cursor), levels)
    except ValueError as error:
        raise damaged(error) from None


cdef damaged(error):
    return InvalidBSON(f"damaged BSON: {error}")


cdef bint exceeds(Cursor document, int levels) except -1:
    cdef Cursor body = body_of(document)
    cdef Element element
    while levels and next_element(&body, &element):
        if element.kind in (DOCUMENT, ARRAY) and exceeds(element.value, levels - 1):
            return True
    return not levels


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


@cython.boundscheck(False)
@cython.wraparound(False)
cdef Document read_document(Cursor span, tuple wanted, int depth):
    cdef Document document = Document.__new__(Document)
    cdef Cursor body = body_of(span)
    cdef Element element
    cdef PyObject* field
    cdef Py_ssize_t index
    if wanted is None:
        while next_element(&body, &element):
            PyDict_SetItem(document, field_name(element.name), read_value(&element, None, depth))
        return document
    while PyDict_Size(document) < len(wanted) and next_element(&body, &element):
        for index in range(len(wanted)):
            field = <PyObject*>wanted[index]
            if same_name((<Wanted>field).text, element.name):
                value = read_value(&element, (<Wanted>field).inner, depth)
                PyDict_SetItem(document, (<Wanted>field).name, value)
                break
    return document


cdef inline bint same_name(Cursor left, Cursor right) noexcept:
    return left.end - left.at == right.end - right.at and compare(left, right) == 0


cdef list read_array(Cursor span, tuple wanted, int depth):
    cdef list items = []
    cdef Cursor body = body_of(span)
    cdef Element element
    while next_element(&body, &element):
        items.append(read_value(&element, wanted, depth))
    return items


cdef object read_value(Element* element, tuple wanted, int depth):
    cdef uint8_t kind = element.kind
    cdef const uint8_t* at = element.value.at
    cdef Py_ssize_t size = element.value.end - at
    cdef uint64_t bits
    cdef double number
    if kind == STRING:
        if size < 5 or at[size - 1]:
            raise ValueError("a string does not end where its length says")
        return PyUnicode_DecodeUTF8(<const char*>at + 4, size - 5, NULL)
    if kind == INT32:
        return <int32_t>uint32_at(at)
    if kind == DOUBLE:
        bits = uint64_at(at)
        memcpy(&number, &bits, 8)
        return number
    if kind == DOCUMENT or kind == ARRAY:
        if depth >= DEEPEST:
            raise ValueError(f"it nests past {DEEPEST} levels")
        if kind == ARRAY:
            return read_array(element.value, wanted, depth + 1)
        return read_document(element.value, wanted, depth + 1)
    if kind == DATE and fits_datetime(<int64_t>uint64_at(at)):
        return datetime_at(<int64_t>uint64_at(at), 0)
    if kind == OBJECT_ID:
        return ObjectId(copy_of(element.value))
    if kind == BOOLEAN and at[0] < 2:
        return at[0] == 1
    if kind == NULL_:
        return None
    if kind == INT64:
        return Int64(<int64_t>uint64_at(at))
    if kind == DECIMAL:
        return read_decimal(copy_of(element.value))
    return read_rare(kind, copy_of(element.value))


cdef object read_decimal(bytes encoded):
    try:
        return Decimal128.from_bid(encoded).to_decimal()
    except ArithmeticError:
        raise ValueError("a decimal is out of range") from None


cdef object read_rare(uint8_t kind, bytes encoded):
    """Wrap the value in a document of its own, for PyMongo to decode."""
    wrapped = (len(encoded) + 7).to_bytes(4, "little") + bytes((kind, 0)) + encoded + b"\0"
    return bson.decode(wrapped, RARE_TYPES)[""]
