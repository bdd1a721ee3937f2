"""Copy values between PyMongo's spelling and the one that a job's functions see."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport isfinite

from .document cimport Document

from decimal import Decimal

from bson import Decimal128

from mapreduce.native.scalars import TooDeep, as_dbref, as_decimal128

cdef enum:
    DEEPEST = 256

cdef long long MOST_EXACT = 1LL << 53


def plain(value):
    """Copy a value as PyMongo would return it: with dicts, Decimal128s and DBRefs."""
    return copy(value, True, 0)


def with_attributes(value):
    """Copy a value as a job's functions take it: with Documents and Decimals."""
    return copy(value, False, 0)


def jsonable(value, tag):
    """Copy a value, with what `tag` gives for each part that JavaScript's JSON would not keep."""
    return for_json(value, tag, 0)


cdef object for_json(object value, object tag, int depth):
    cdef int overflow
    cdef long long number
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is float:
        return value if isfinite(<double>value) else tag(value)
    if kind is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        return tag(value) if overflow or not -MOST_EXACT <= number <= MOST_EXACT else value
    if depth > DEEPEST:
        raise TooDeep(f"a value nests past {DEEPEST} levels, or holds itself")
    if kind is list or kind is tuple:
        return [for_json(item, tag, depth + 1) for item in value]
    if kind is Document or kind is dict:
        return {name: for_json(item, tag, depth + 1) for name, item in (<dict>value).items()}
    return tag(value)


cdef object copy(object value, bint plain, int depth):
    kind = type(value)
    if kind is not Document and kind is not dict and kind is not list and kind is not tuple:
        if plain:
            return as_decimal128(value) if kind is Decimal else value
        return value.to_decimal() if kind is Decimal128 else value
    if depth > DEEPEST:
        raise TooDeep(f"a value nests past {DEEPEST} levels, or holds itself")
    if kind is list or kind is tuple:
        items = [copy(item, plain, depth + 1) for item in value]
        return items if kind is list else tuple(items)
    cdef dict fields = {name: copy(item, plain, depth + 1) for name, item in (<dict>value).items()}
    if not plain:
        return Document(fields)
    return as_dbref(fields) if depth and "$ref" in fields else fields
