"""Key bytes: they order and equate as BSON values do, and none is a prefix of another.

A key is its type's rank, then a body. Stored indexes hold these bytes, so they are part of the
file format.
"""

from cpython.datetime cimport date, datetime, datetime_tzinfo, import_datetime
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.bytes cimport PyBytes_AS_STRING
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int64_t, uint8_t

from .dates cimport millis_of, millis_of_day
from .memory cimport Buffer, Cursor, copy_of, drain, put, put_byte, release, text_of, utf8_of

from datetime import UTC
from decimal import Decimal

import bson
from bson import Binary, Code, DatetimeMS, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mapreduce.native.scalars import TooDeep, as_bson_scalar

import_datetime()

cdef enum:
    DEEPEST = 200

cdef frozenset COMMON = frozenset({str, int, float, datetime})
cdef int64_t EXACT_IN_DOUBLE = 1LL << 53


def key_bytes(value):
    """The key of `value`. Raises TypeError if BSON cannot hold it."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    try:
        put_key(&out, value, 0)
        return drain(&out)
    finally:
        release(&out)


cdef int put_key(Buffer* out, object value, int depth) except -1:
    cdef Py_ssize_t start = out.size
    put_byte(out, STRING)
    if type(value) is str:
        return put_text(out, value)
    cdef uint8_t rank = put_body(out, value, depth)
    out.data[start] = rank
    return 0


cdef int put_body(Buffer* out, object value, int depth) except -1:
    """Write what follows the rank, and return the rank."""
    kind = type(value)
    if kind is str:
        put_text(out, value)
        return STRING
    if kind is int or kind is Int64:
        put_integer(out, value)
        return NUMBER
    if kind is float:
        put_double(out, value, True)
        return NUMBER
    if value is None:
        return NULL_
    if kind is bool:
        put_byte(out, value is True)
        return BOOLEAN
    if kind is datetime:
        utc = value if datetime_tzinfo(value) is None else value.astimezone(UTC)
        put_date(out, millis_of(utc))
        return DATE
    if kind is date:
        put_date(out, millis_of_day(value))
        return DATE
    if kind is ObjectId:
        put_bytes(out, value.binary)
        return OBJECT_ID
    if depth >= DEEPEST:
        raise TooDeep(f"a key cannot nest past {DEEPEST} levels, or hold itself")
    if isinstance(value, dict):
        put_fields(out, value, depth + 1)
        return DOCUMENT
    if isinstance(value, (list, tuple)):
        for item in value:
            put_key(out, item, depth + 1)
        put_byte(out, END)
        return ARRAY
    return put_rare(out, value, depth)


cdef int put_fields(Buffer* out, object document, int depth) except -1:
    # BSON compares a field's type first, then its name, then its value.
    cdef Py_ssize_t start
    cdef uint8_t rank
    for name in document:
        if not isinstance(name, str):
            raise TypeError(f"the fields of a key need string names, not {name!r}")
        start = out.size
        put_byte(out, END)
        put_text(out, name)
        rank = put_body(out, document[name], depth)
        out.data[start] = rank
    return put_byte(out, END)


cdef int put_rare(Buffer* out, object original, int depth) except -1:
    value = as_bson_scalar(original)
    if type(value) in COMMON:
        return put_body(out, value, depth)
    if isinstance(value, Decimal):
        put_exact_number(out, value)
        return NUMBER
    if isinstance(value, bytes):
        put_big_endian(out, len(value) << 8 | (value.subtype if type(value) is Binary else 0))
        put_bytes(out, bytes(value))
        return BINARY
    if isinstance(value, DatetimeMS):
        put_date(out, int(value))
        return DATE
    if isinstance(value, Timestamp):
        put_big_endian(out, value.time << 32 | value.inc)
        return TIMESTAMP
    if isinstance(value, Regex):
        for text in bson.encode({"": value})[6:-2].split(b"\0"):  # The pattern, then its flags.
            put_text(out, text.decode())
        return REGEX
    if isinstance(value, Code):
        put_text(out, value)
        if value.scope is None:
            return CODE
        put_fields(out, value.scope, depth + 1)
        return CODE_WITH_SCOPE
    if isinstance(value, (MinKey, MaxKey)):
        return MIN_KEY if isinstance(value, MinKey) else MAX_KEY
    return put_body(out, value, depth + 1)


cdef int put_bytes(Buffer* out, bytes data) except -1:
    return put(out, PyBytes_AS_STRING(data), len(data))


cdef inline int put_text(Buffer* out, object text) except -1:
    cdef Cursor source
    utf8_of(text, &source)
    return put_utf8(out, source)


cdef str string_of_key(Cursor key):
    cdef Py_ssize_t index, size = key.end - key.at - 2
    if size < 0 or key.at[0] != STRING:
        raise ValueError("a key has lost its spelling")
    cdef bytes copy = copy_of(key)
    cdef uint8_t* text = <uint8_t*>PyBytes_AS_STRING(copy) + 1
    for index in range(size):
        text[index] -= 1
    return text_of(Cursor(text, text + size))


cdef int put_integer(Buffer* out, object value) except -1:
    cdef int overflow
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        raise OverflowError("BSON holds integers of up to 64 bits; use a string or a Decimal")
    if -EXACT_IN_DOUBLE <= number <= EXACT_IN_DOUBLE:
        return put_double(out, <double>number, True)
    return put_exact_number(out, Decimal(value))


cdef int put_exact_number(Buffer* out, object number) except -1:
    """Write the nearest double at or below a Decimal, then its digits if that is not it."""
    if number.is_nan():
        return put_double(out, float("nan"), True)
    cdef double below = float(number)
    nearest = Decimal.from_float(below)
    if nearest == number:
        return put_double(out, below, True)
    put_double(out, nextafter(below, -INFINITY) if nearest > number else below, False)
    cdef bytes digits = bytes([digit + 1 for digit in number.as_tuple().digits]).rstrip(b"\1")
    cdef bytes magnitude = (number.adjusted() + 0x8000).to_bytes(2, "big") + digits + b"\0"
    return put_bytes(out, bytes([255 - byte for byte in magnitude]) if number < 0 else magnitude)
