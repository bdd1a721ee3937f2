"""Tell cheaply whether a value has changed, even a large lookup table."""

from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport uint64_t

from .memory cimport mix

from collections import deque
from numbers import Number

cdef enum:
    DEEPEST = 200


def fingerprint(value):
    """A number that changes with any container, number or text in `value`; 0 for other things."""
    return digest(value, set(), 0)


cdef uint64_t digest(object value, set seen, int depth) except? 1:
    cdef uint64_t state = <size_t>Py_TYPE(value)
    if isinstance(value, (str, bytes, float)):
        return mix(state, <uint64_t>hash(value))
    if isinstance(value, int):
        return mix(state + (value < 0 and value & 1), <uint64_t>hash(value))  # -1 hashes as -2.
    if isinstance(value, (dict, list, tuple, set, frozenset, bytearray, deque)):
        if depth > DEEPEST or id(value) in seen:
            return state
        seen.add(id(value))
        if isinstance(value, dict):
            for key, item in (<dict>value).items():
                state = mix(mix(state, digest(key, seen, depth + 1)), digest(item, seen, depth + 1))
        else:
            for item in value:
                state = mix(state, digest(item, seen, depth + 1))
        return state
    if isinstance(value, Number):
        return mix(state, <uint64_t>hash(value))
    return <size_t><PyObject*>value if depth else 0
