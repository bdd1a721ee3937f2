"""Key bytes: they order and equate as BSON values do, and none is a prefix of another.

A key is its type's rank, then a body. Stored indexes hold these bytes, so they are part of the
file format.
"""

from cpython.datetime cimport date, datetime, datetime_tzinfo, import_datetime
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free
from cpython.bytes cimport PyBytes_AS_STRING
from libc.math cimport INFINITY, isnan, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from . cimport elements
from .dates cimport millis_of, millis_of_day
from .memory cimport Buffer, Cursor, copy_of, drain, extend, put, put_byte, text_of, utf8_of

from datetime import UTC
from decimal import Decimal

import bson
from bson import Binary, Code, DatetimeMS, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mapreduce.native.scalars import TooDeep, as_bson_scalar

import_datetime()

cdef enum:
    END = 0
    MIN_KEY = 10
    NULL_ = 20
    NUMBER = 30
    STRING = 40
    DOCUMENT = 50
    ARRAY = 60
    BINARY = 70
    OBJECT_ID = 80
    BOOLEAN = 90
    DATE = 100
    TIMESTAMP = 110
    REGEX = 120
    CODE = 130
    CODE_WITH_SCOPE = 140
    MAX_KEY = 240

cdef enum:
    DEEPEST = 200

cdef frozenset COMMON = frozenset({str, int, float, datetime})
cdef uint64_t SIGN = 1ULL << 63
cdef int64_t EXACT_IN_DOUBLE = 1LL << 53


def key_bytes(value):
    """The key of `value`. Raises TypeError if BSON cannot hold it."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    try:
        put_key(&out, value, 0)
        return drain(&out)
    finally:
        PyMem_Free(out.data)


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
        put_big_endian(out, <uint64_t>millis_of(utc) ^ SIGN)
        return DATE
    if kind is date:
        put_big_endian(out, <uint64_t>millis_of_day(value) ^ SIGN)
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


cdef bint put_key_of_element(Buffer* out, Element* element) except -1:
    """Write the key of a stored value without decoding it, if it is of a common scalar type."""
    cdef Cursor value = element.value
    cdef uint64_t bits
    cdef double number
    if element.kind == elements.STRING and value.end - value.at > 4:
        put_byte(out, STRING)
        put_utf8(out, Cursor(value.at + 4, value.end - 1))
    elif element.kind == elements.DATE:
        put_byte(out, DATE)
        put_big_endian(out, elements.uint64_at(value.at) ^ SIGN)
    elif element.kind == elements.INT32:
        put_byte(out, NUMBER)
        put_double(out, <int32_t>elements.uint32_at(value.at), True)
    elif element.kind == elements.DOUBLE:
        bits = elements.uint64_at(value.at)
        memcpy(&number, &bits, 8)
        put_byte(out, NUMBER)
        put_double(out, number, True)
    elif element.kind == elements.OBJECT_ID or element.kind == elements.BOOLEAN:
        put_byte(out, OBJECT_ID if element.kind == elements.OBJECT_ID else BOOLEAN)
        put(out, value.at, value.end - value.at)
    else:
        return False
    return True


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
        put_big_endian(out, <uint64_t><int64_t>int(value) ^ SIGN)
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


cdef inline int put_big_endian(Buffer* out, uint64_t number) except -1:
    cdef uint8_t* at = extend(out, 8)
    cdef int index
    for index in range(8):
        at[index] = <uint8_t>(number >> (56 - 8 * index))
    return 0


cdef inline int put_text(Buffer* out, object text) except -1:
    cdef Cursor source
    utf8_of(text, &source)
    return put_utf8(out, source)


cdef inline int put_utf8(Buffer* out, Cursor source) except -1:
    # UTF-8 never uses 0xFF, so adding one to each byte frees zero to end the text.
    cdef Py_ssize_t index, size = source.end - source.at
    cdef uint8_t* at = extend(out, size + 1)
    for index in range(size):
        at[index] = source.at[index] + 1
    at[size] = END
    return 0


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


cdef inline int put_double(Buffer* out, double number, bint exact) except -1:
    cdef uint64_t bits = 0  # NaN is below every number.
    if not isnan(number):
        number += 0.0  # Negative zero is zero.
        memcpy(&bits, &number, 8)
        bits = ~bits if bits & SIGN else bits | SIGN
    put_big_endian(out, bits)
    return put_byte(out, not exact)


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
