"""Decode BSON into Documents, skipping the fields that nobody reads."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.datetime cimport import_datetime
from cpython.dict cimport PyDict_SetDefault, PyDict_SetItem
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .dates cimport datetime_at, fits_datetime
from .document cimport Document, field_name, new_document
from .elements cimport (
    ARRAY, BOOLEAN, DATE, DECIMAL, DOCUMENT, DOUBLE, INT32, INT64, NULL_, OBJECT_ID, PLAIN_INT64,
    STRING, UNDEFINED, Element, body_of, next_document, next_element, uint32_at, uint64_at,
)
from .memory cimport Cursor, copy_of, over, same, set_span, text_of, utf8_of

from sys import intern

import bson
from bson import Decimal128, Int64, ObjectId
from bson.errors import InvalidBSON

from mapreduce.native.fields import EACH, union

import_datetime()

cdef object RARE_TYPES = bson.CodecOptions(
    datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)

cdef enum:
    DEEPEST = 200  # Above what a server can hold, and far below what the C stack can.


@cython.final
cdef class Selection:
    """A tree of fields, ready to be matched against bytes."""

    cdef str name
    cdef Cursor text
    cdef tuple fields  # Selections, or None for the whole document.
    cdef Selection elements  # For an array, where that differs from the selection itself.
    cdef bint is_from_text

    def __cinit__(self, fields, bint is_from_text, str name=""):
        self.name, self.is_from_text = intern(name), is_from_text
        utf8_of(self.name, &self.text)
        if fields is None:
            return
        named = {name: fields[name] for name in fields if name != EACH}
        if EACH in fields:
            self.elements = Selection(union(named, fields[EACH]), is_from_text)
        else:
            self.fields = tuple([Selection(named[name], is_from_text, name) for name in named])


cdef Selection EVERYTHING = Selection(None, False), EVERYTHING_FROM_TEXT = Selection(None, True)


def read_bson(bytes data not None, fields=None, bint is_from_text=False):
    """Decode documents laid end to end, keeping `fields`. Only text may give `PLAIN_INT64`s."""
    cdef Cursor cursor = over(data), span
    cdef Selection wanted = Selection(fields, is_from_text)
    cdef list documents = []
    try:
        while cursor.at < cursor.end:
            next_document(&cursor, &span)
            documents.append(read_document(span, wanted, 1))
    except ValueError as error:
        raise damaged(error) from None
    return documents


def split_bson(bytes data not None, Py_ssize_t size=1):
    """Cut documents laid end to end into pieces, each of which ends once it has `size` bytes."""
    cdef Cursor cursor = over(data), piece = cursor, span
    cdef list pieces = []
    if 0 < len(data) <= size:
        return [data]
    try:
        while cursor.at < cursor.end:
            next_document(&cursor, &span)
            piece.end = span.end
            if piece.end - piece.at >= size or cursor.at == cursor.end:
                pieces.append(copy_of(piece))
                piece.at = piece.end
    except ValueError as error:
        raise damaged(error) from None
    return pieces


def chosen_bson(bytes data not None, bytes wanted not None):
    """The documents whose byte in `wanted` is not zero. Any that have no byte are left out."""
    cdef Cursor documents = over(data), flags = over(wanted)
    try:
        kept = PyBytes_FromStringAndSize(NULL, copy_chosen(documents, flags, NULL))
    except ValueError as error:
        raise damaged(error) from None
    cdef uint8_t* out = <uint8_t*>over(kept).at
    with nogil:
        copy_chosen(documents, flags, out)
    return kept


cdef Py_ssize_t copy_chosen(Cursor documents, Cursor flags, uint8_t* out) except -1 nogil:
    """Return their size. With no `out`, only measure them."""
    cdef Cursor span
    cdef Py_ssize_t size = 0
    while flags.at < flags.end:
        next_document(&documents, &span)
        if out and flags.at[0]:
            set_span(out + size, span)
        size += (span.end - span.at) * (flags.at[0] != 0)
        flags.at += 1
    return size


def nests_deeper(bytes document not None, int levels):
    """Whether an encoded document has more than `levels` levels, its own included."""
    cdef Cursor cursor = over(document), span
    try:
        next_document(&cursor, &span)
        return exceeds(span, levels)
    except ValueError as error:
        raise damaged(error) from None


def has_path(bytes data not None, tuple path not None):
    """Whether some document has a path, or has a value that is no document on the way there."""
    cdef Cursor cursor = over(data)
    cdef Element document
    cdef list names = [name.encode() for name in path]
    document.kind = DOCUMENT
    try:
        while cursor.at < cursor.end:
            next_document(&cursor, &document.value)
            if leads_on(&document, names, 0, DEEPEST):
                return True
    except ValueError as error:
        raise damaged(error) from None
    return False


cdef bint leads_on(Element* outer, list names, Py_ssize_t part, int levels) except -1:
    if part == len(names):
        return True
    if outer.kind != DOCUMENT and outer.kind != ARRAY:
        return outer.kind != NULL_ and outer.kind != UNDEFINED
    cdef Cursor body = body_of(outer.value), name = over(<bytes>names[part])
    cdef Element element
    cdef bint is_array = outer.kind == ARRAY
    while levels and next_element(&body, &element):
        if is_array or same(element.name, name):
            if leads_on(&element, names, part + (not is_array), levels - 1):
                return True
    return False


cdef damaged(error):
    return InvalidBSON(f"damaged BSON: {error}")


cdef bint exceeds(Cursor document, int levels) except -1:
    cdef Cursor body = body_of(document)
    cdef Element element
    while levels and next_element(&body, &element):
        if element.kind in (DOCUMENT, ARRAY) and exceeds(element.value, levels - 1):
            return True
    return not levels


@cython.boundscheck(False)
@cython.wraparound(False)
cdef Document read_document(Cursor span, Selection wanted, int depth):
    cdef Document document = new_document()
    cdef Cursor body = body_of(span)
    cdef Element element
    cdef PyObject* field
    cdef Py_ssize_t index
    if wanted.fields is None:
        wanted = EVERYTHING_FROM_TEXT if wanted.is_from_text else EVERYTHING
        while next_element(&body, &element):
            value = read_value(&element, wanted, depth)
            PyDict_SetItem(document, field_name(element.name), value)
        return document
    cdef Py_ssize_t count = len(wanted.fields), found = 0
    while found < count and next_element(&body, &element):
        for index in range(count):
            field = <PyObject*>wanted.fields[index]
            if same((<Selection>field).text, element.name):
                value = read_value(&element, <Selection>field, depth)
                PyDict_SetDefault(document, (<Selection>field).name, value)
                found = len(<dict>document)
                break
    return document


cdef list read_array(Cursor span, Selection wanted, int depth):
    cdef list items = []
    cdef Cursor body = body_of(span)
    cdef Element element
    if wanted.elements is not None:
        wanted = wanted.elements
    while next_element(&body, &element):
        items.append(read_value(&element, wanted, depth))
    return items


cdef object read_value(Element* element, Selection wanted, int depth):
    cdef uint8_t kind = element.kind
    cdef const uint8_t* at = element.value.at
    cdef Py_ssize_t size = element.value.end - at
    cdef uint64_t bits
    cdef double number
    if kind == STRING:
        if size < 5 or at[size - 1]:
            raise ValueError("a string does not end where its length says")
        return text_of(Cursor(at + 4, at + size - 1))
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
    if kind == PLAIN_INT64 and wanted.is_from_text:
        return <int64_t>uint64_at(at)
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
