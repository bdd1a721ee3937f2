"""The loops over a file's bytes and parsed values that Python would make the slowest part."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from mapreduce.native.document cimport adopt
from mapreduce.native.elements cimport uint32_at
from mapreduce.native.memory cimport over

cdef enum:
    MAX_LEVELS = 100


def line_ends(bytes data not None):
    """How many there are of \\n, \\r\\n and \\r."""
    cdef const uint8_t* text = over(data).at
    cdef Py_ssize_t index, size = len(data), count = 0
    for index in range(size):
        count += text[index] == c"\n"
    if memchr(text, c"\r", size):
        for index in range(size):
            count += (text[index] == c"\r") & (text[index + 1] != c"\n")
    return count


def after_last_bson(const uint8_t[::1] data not None):
    """Where the last whole document ends, or 0. A length that cannot be ends with the data."""
    cdef Py_ssize_t size, end = 0, length = data.shape[0]
    while length - end >= 4:
        size = uint32_at(&data[end])
        if size < 5:
            return length
        if size > length - end:
            break
        end += size
    return end


def after_last_json(bytes data not None):
    """Where the last whole top-level object or array ends. It does not check the syntax."""
    cdef const uint8_t* text = over(data).at
    cdef Py_ssize_t index = 0, size = len(data), depth = 0, end = 0
    cdef uint8_t byte
    while index < size:
        byte = text[index]
        index += 1
        if byte == b'"':
            while index < size and text[index] != b'"':
                index += 2 if text[index] == b"\\" else 1
            index += 1
        elif byte == b"{" or byte == b"[":
            depth += 1
        elif byte == b"}" or byte == b"]":
            if not depth:
                break
            depth -= 1
            if not depth:
                end = index
    return end


def revived(list documents not None, revive):
    """Make Documents of freshly parsed JSON, in place.

    `revive` gives the value for each embedded one that has a name starting with $.
    """
    for document in documents:
        settle(document, revive, 0)
    return documents


cdef object settle(object value, object revive, int depth):
    cdef int overflow
    cdef bint is_tagged = False
    cdef Py_ssize_t index
    kind = type(value)
    if kind is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            raise ValueError(f"{value} is beyond BSON's 64-bit integers; put it in quotes")
    if kind is not dict and kind is not list:
        return value
    if depth >= MAX_LEVELS + 2:  # Extended JSON spells a date with two levels.
        raise ValueError(f"it nests past {MAX_LEVELS} levels; flatten it")
    if kind is list:
        for index in range(len(<list>value)):
            (<list>value)[index] = settle((<list>value)[index], revive, depth + 1)
        return value
    for name, item in (<dict>value).items():
        is_tagged |= len(<str>name) and (<str>name)[0] == "$"
        settled = settle(item, revive, depth + 1)
        if settled is not item:
            (<dict>value)[name] = settled
    adopt(value)
    return revive(value) if is_tagged and depth else value
