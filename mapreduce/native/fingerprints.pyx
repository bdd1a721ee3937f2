"""Tell cheaply whether anything within a large table has changed."""

from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport uint64_t

from .memory cimport mix

from collections import deque
from gc import get_referents
from types import FunctionType, ModuleType

cdef enum:
    DEEPEST = 200

cdef tuple SEQUENCES = (list, tuple, set, frozenset, deque)
cdef tuple DEFINITIONS = (type, ModuleType, FunctionType)


def fingerprints(values):
    """Two numbers: one for the containers in `values`, and one for the objects among them."""
    cdef uint64_t in_objects = 0
    cdef uint64_t in_containers = digest(values, set(), 0, &in_objects)
    return in_containers, in_objects


cdef uint64_t digest(object value, set seen, int depth, uint64_t* in_objects) except? 1:
    cdef uint64_t state = <size_t>Py_TYPE(value), inside
    if isinstance(value, (str, bytes, float)):
        return mix(state, <uint64_t>hash(value))
    if isinstance(value, int):
        return mix(state + (value < 0 and value & 1), <uint64_t>hash(value))  # -1 hashes as -2.
    if value is None or depth > DEEPEST or id(value) in seen:
        return state
    if isinstance(value, dict):
        seen.add(id(value))
        for key, item in dict.items(value):
            state = mix(state, digest(key, seen, depth + 1, in_objects))
            state = mix(state, digest(item, seen, depth + 1, in_objects))
        return state
    if isinstance(value, SEQUENCES):
        seen.add(id(value))
        for item in value:
            state = mix(state, digest(item, seen, depth + 1, in_objects))
        return state
    if not isinstance(value, DEFINITIONS) and (parts := attributes(value)):
        seen.add(id(value))
        inside = digest(parts, seen, depth + 1, in_objects)
        seen.discard(id(parts))  # Another list may be made at its address.
        in_objects[0] = mix(in_objects[0], inside)
    return <size_t><PyObject*>value


cdef list attributes(object value):
    if type(value).__dictoffset__:
        return [object.__getattribute__(value, "__dict__")]
    return get_referents(value) if hasattr(type(value), "__slots__") else []
