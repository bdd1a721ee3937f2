"""Emitted values as bytes: a tag and a body for the common types, and pickle for the rest.

The bytes are at once the snapshot that `emit` takes, the memory account and the spill format.
They never outlive a job, so numbers keep the machine's byte order.
"""

from cpython.datetime cimport (
    date, datetime, datetime_fold, datetime_microsecond, datetime_tzinfo, import_datetime,
)
from cpython.dict cimport PyDict_SetItem
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .dates cimport datetime_at, fits_datetime, millis_of, millis_of_day
from .document cimport Document, field_name, new_document
from .memory cimport (
    Buffer, Cursor, copy_of, drain, over, put, put_byte, put_varint, release, take,
    take_sized, take_varint, text_of, utf8_of,
)

from datetime import UTC
from decimal import Decimal

from bson import Decimal128, Int64, ObjectId

from mapreduce.native.scalars import TooDeep, as_bson_scalar, as_dbref, as_decimal128

import_datetime()

cdef enum:
    DEEPEST = 256


def read_values(bytes data not None, pickler, bint plain=False):
    """Decode values laid end to end: as functions take them, or as PyMongo would return them."""
    cdef Cursor cursor = over(data)
    cdef list values = []
    while cursor.at < cursor.end:
        values.append(take_value(&cursor, pickler, plain, 0))
    return values


def write_values(values, pickler, Py_ssize_t size):
    """Yield values laid end to end, in blocks that each end once they have `size` bytes."""
    cdef Buffer block = Buffer(NULL, 0, 0)
    try:
        for value in values:
            put_value(&block, value, pickler)
            if block.size >= size:
                yield drain(&block)
        if block.size:
            yield drain(&block)
    finally:
        release(&block)


cdef int put_value(Buffer* out, object value, object pickler) except -1:
    cdef Py_ssize_t start = out.size
    if type(value) is int or type(value) is float:
        return put_tagged(out, value, pickler, 0)
    try:
        return put_tagged(out, value, pickler, 0)
    except (TooDeep, UnicodeEncodeError):  # It may hold itself, which only pickle can follow.
        out.size = start
        return put_bytes(out, PICKLE, pickler.dumps(value))


cdef int put_spelling(Buffer* out, object key, object pickler) except -1:
    """Write a key that `put_key` has taken. A reader gets BSON's types, so no other is pickled."""
    kind = type(key)
    if kind is str or kind is int or kind is float or kind is Decimal:
        return put_tagged(out, key, pickler, 0)
    if kind is datetime and datetime_tzinfo(key) is not None:
        key = key.astimezone(UTC)
    if kind is datetime or kind is date:
        put_integer(out, DATETIME, millis_of_day(key) if kind is date else millis_of(key))
        return put_varint(out, 0)
    if isinstance(key, (list, tuple)):
        put_byte(out, LIST)
        put_varint(out, len(key))
        for item in key:
            put_spelling(out, item, pickler)
        return 0
    if isinstance(key, dict):
        put_byte(out, DICT)
        put_varint(out, len(key))
        for name in key:
            put_text(out, STRING, name)
            put_spelling(out, key[name], pickler)
        return 0
    if key is not None and kind is not bool and kind is not ObjectId:
        key = as_bson_scalar(key)
    if type(key) is dict:
        return put_spelling(out, key, pickler)
    return put_tagged(out, key, pickler, 0)


cdef int put_tagged(Buffer* out, object value, object pickler, int depth) except -1:
    cdef int overflow
    cdef int64_t integer
    cdef double number
    kind = type(value)
    if kind is int or kind is Int64:
        integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            return put_integer(out, INTEGER if kind is int else LONG, integer)
    elif kind is float:
        number = PyFloat_AS_DOUBLE(value)
        put_byte(out, FLOAT)
        return put(out, &number, 8)
    elif kind is str:
        return put_text(out, STRING, value)
    elif kind is dict or kind is Document or kind is list or kind is tuple:
        return put_container(out, value, pickler, depth + 1)
    elif value is None:
        return put_byte(out, NONE)
    elif kind is bool:
        return put_byte(out, TRUE if value is True else FALSE)
    elif kind is datetime and datetime_tzinfo(value) is None and not datetime_fold(value):
        put_integer(out, DATETIME, millis_of(value))
        return put_varint(out, datetime_microsecond(value) % 1000)
    elif kind is date:
        return put_integer(out, DATE, value.toordinal())
    elif kind is ObjectId:
        return put_bytes(out, OBJECT_ID, value.binary)
    elif kind is bytes:
        return put_bytes(out, BYTES, value)
    elif kind is Decimal or kind is Decimal128:
        return put_text(out, DECIMAL, str(value))
    return put_bytes(out, PICKLE, pickler.dumps(value))


cdef int put_container(Buffer* out, object value, object pickler, int depth) except -1:
    if depth > DEEPEST:
        raise TooDeep()
    if not isinstance(value, dict):
        put_byte(out, LIST if type(value) is list else TUPLE)
        put_varint(out, len(value))
        for item in value:
            put_tagged(out, item, pickler, depth)
        return 0
    put_byte(out, DICT)
    put_varint(out, len(value))
    for name, item in (<dict>value).items():
        if type(name) is str:
            put_text(out, STRING, name)
        else:
            put_tagged(out, name, pickler, depth)
        put_tagged(out, item, pickler, depth)
    return 0


cdef inline int put_text(Buffer* out, uint8_t tag, object text) except -1:
    cdef Cursor encoded
    utf8_of(text, &encoded)
    return put_bytes_as(out, tag, encoded)


cdef int put_bytes(Buffer* out, uint8_t tag, bytes data) except -1:
    return put_bytes_as(out, tag, over(data))


cdef object take_value(Cursor* cursor, object pickler, bint plain, int depth):
    """Decode one value: as functions take it, or, if `plain`, as PyMongo would return it."""
    cdef uint8_t tag = take(cursor, 1)[0]
    cdef double number
    cdef Cursor span
    if tag == INTEGER:
        return take_integer(cursor)
    if tag == FLOAT:
        memcpy(&number, take(cursor, 8), 8)
        return number
    if tag == DICT or tag == LIST or tag == TUPLE:
        return take_container(cursor, tag, pickler, plain, depth + 1)
    if tag <= TRUE:
        return None if tag == NONE else tag == TRUE
    if tag == LONG:
        return Int64(take_integer(cursor))
    if tag == DATETIME:
        return take_datetime(cursor)
    if tag == DATE:
        return date.fromordinal(take_integer(cursor))
    take_sized(cursor, &span)
    if tag == STRING:
        return text_of(span)
    if tag == OBJECT_ID:
        return ObjectId(copy_of(span))
    if tag == BYTES:
        return copy_of(span)
    if tag == DECIMAL:
        decimal = Decimal(copy_of(span).decode())
        return as_decimal128(decimal) if plain else decimal
    if tag == PICKLE:
        return pickler.loads(copy_of(span))
    raise ValueError(f"there is no tag {tag}")


cdef inline object take_name(Cursor* cursor, object pickler, int depth):
    cdef Cursor span
    if cursor.at == cursor.end or cursor.at[0] != STRING:
        return take_value(cursor, pickler, False, depth)
    cursor.at += 1
    take_sized(cursor, &span)
    return field_name(span)


cdef object take_datetime(Cursor* cursor):
    cdef int64_t millis = take_integer(cursor)
    cdef uint64_t micros
    take_varint(cursor, &micros)
    if not fits_datetime(millis) or micros > 999:
        raise ValueError("a date is out of range")
    return datetime_at(millis, micros)


cdef object take_container(Cursor* cursor, uint8_t tag, object pickler, bint plain, int depth):
    cdef uint64_t count, _
    cdef list items
    if depth > DEEPEST:
        raise TooDeep(f"a value nests past {DEEPEST} levels")
    take_varint(cursor, &count)
    if tag != DICT:
        items = [take_value(cursor, pickler, plain, depth) for _ in range(count)]
        return items if tag == LIST else tuple(items)
    cdef object document = <object>{} if plain else <object>new_document()
    for _ in range(count):
        name = take_name(cursor, pickler, depth)
        PyDict_SetItem(document, name, take_value(cursor, pickler, plain, depth))
    return as_dbref(document) if plain and depth > 1 and "$ref" in <dict>document else document
