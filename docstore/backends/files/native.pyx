"""The loops over a file's bytes and parsed values that Python would make the slowest part."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from mapreduce.native cimport elements as bson
from mapreduce.native.document cimport adopt
from mapreduce.native.elements cimport uint32_at
from mapreduce.native.memory cimport Cursor, over

from .usual_bson cimport is_usual, is_utf8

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


def doubtful_bson(bytes data not None):
    """The start and end of each document that is not plainly sound. A wrong length gives no end."""
    cdef Cursor whole = over(data), rest = whole
    cdef Py_ssize_t start, size
    cdef list spans = []
    while True:
        try:
            with nogil:
                pass_sound_documents(&rest)
        except ValueError:
            pass
        if rest.at == rest.end:
            return spans
        start, size = rest.at - whole.at, uint32_at(rest.at) if rest.end - rest.at >= 4 else 0
        if not 5 <= size <= rest.end - rest.at:
            return [*spans, (start, None)]
        spans.append((start, start + size))
        rest.at += size


cdef int pass_sound_documents(Cursor* rest) except -1 nogil:
    cdef Cursor after = rest[0], document
    while after.at < after.end:
        bson.next_document(&after, &document)
        if not has_usual_values(document, 1):
            break
        rest.at = after.at
    return 0


cdef bint has_usual_values(Cursor document, int level) except -1 nogil:
    cdef Cursor body = bson.body_of(document)
    cdef bson.Element element
    while bson.next_element(&body, &element):
        if not is_utf8(element.name):
            return False
        if element.kind == bson.DOCUMENT or element.kind == bson.ARRAY:
            if level == MAX_LEVELS or not has_usual_values(element.value, level + 1):
                return False
        elif not is_usual(element.kind, element.value):
            return False
    return True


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
            return float(str(value))  # As text, it may be too large for a double too, like 1e999.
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
