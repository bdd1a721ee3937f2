"""Emitted values that are kept between runs, each with the tag of the document that emitted it.

A row is some of one key's entries end to end, in the order of their tags. An entry is three spans,
each after its length: the tag, the key's spelling and the value. Under the key `SOURCES`, an entry
has no spelling, and its value is all the keys that the document emitted.
"""

from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport uint8_t, uint64_t

from .collector cimport Collector
from .elements cimport next_document
from .groups cimport Groups
from .memory cimport (
    Buffer, Cursor, compare, contents, copy_of, drain, over, put_byte, put_span, release, same,
    take, take_sized,
)

SOURCES = b"\xff"

cdef enum:
    ROW_BYTES = 3500  # Four rows fill a page of the file.

cdef struct Entry:
    Cursor whole, tag, spelling, value


cdef inline bint next_entry(Cursor* rest, Entry* entry) except -1 nogil:
    if rest.at == rest.end:
        return False
    entry.whole.at = rest.at
    take_sized(rest, &entry.tag)
    take_sized(rest, &entry.spelling)
    take_sized(rest, &entry.value)
    entry.whole.end = rest.at
    return True


def numbered(bytes prefix not None, numbers):
    """A tag for each whole number from 0. Tags order as their numbers do."""
    cdef Buffer tag = Buffer(NULL, 0, 0)
    cdef list tags = []
    cdef uint64_t number
    cdef int size
    try:
        for number in numbers:
            put_span(&tag, over(prefix))
            size = 0
            while size < 8 and number >> 8 * size:
                size += 1
            put_byte(&tag, size)
            for size in range(size - 1, -1, -1):
                put_byte(&tag, <uint8_t>(number >> 8 * size))
            tags.append(drain(&tag))
        return tags
    finally:
        release(&tag)


def count_bson(bytes data not None):
    """How many documents there are, up to the first whose length is damaged."""
    cdef Cursor rest = over(data), document
    cdef Py_ssize_t count = 0
    try:
        while rest.at < rest.end:
            count += 1
            next_document(&rest, &document)
    except ValueError:  # Whoever reads that document reports it.
        pass
    return count


def rows_in(Groups groups not None):
    """Yield the key, the first tag and the entries of each row that a tagged map's groups make."""
    cdef Py_ssize_t count
    while groups.gather():
        key, count, groups.count = copy_of(contents(&groups.key_bytes)), groups.count, 0
        rows = []
        for values, _ in groups.encoded_values(count):
            rows = cut_rows(unwrapped(rows.pop()[1] if rows else b"", values))
            for tag, data in rows[:-1]:
                yield key, tag, data
        yield key, *rows[-1]


cdef bytes unwrapped(bytes earlier, bytes values):
    """Within a shuffle, an entry is a value of the type `bytes`."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef Cursor rest = over(values), entry
    try:
        put_span(&out, over(earlier))
        while rest.at < rest.end:
            take(&rest, 1)
            take_sized(&rest, &entry)
            put_span(&out, entry)
        return drain(&out)
    finally:
        release(&out)


cpdef list cut_rows(bytes data):
    """Rows, each with its first tag. One document's entries stay in one row."""
    cdef Cursor rest = over(data), row = Cursor(rest.at, rest.at), first = row, last = row
    cdef Entry entry
    cdef list rows = []
    while next_entry(&rest, &entry):
        if entry.whole.end - row.at > ROW_BYTES and row.end > row.at and not same(entry.tag, last):
            rows.append((copy_of(first), copy_of(row)))
            row.at = row.end
        if row.at == row.end:
            first = entry.tag
        row.end, last = entry.whole.end, entry.tag
    if data:
        rows.append((copy_of(first), copy_of(row)))
    return rows


def without(bytes data not None, list bounds not None):
    """Part a row into the entries to keep, and the values of those whose tags are stale.

    `bounds` is in order, and has the start and then the end of each range of stale tags.
    """
    cdef Buffer kept = Buffer(NULL, 0, 0)
    cdef Cursor rest = over(data)
    cdef Entry entry
    cdef Py_ssize_t passed = 0, high, middle
    cdef list stale = []
    try:
        while next_entry(&rest, &entry):
            high = len(bounds)
            while passed < high and has_reached(entry.tag, bounds, passed):
                middle = (passed + high) // 2
                if has_reached(entry.tag, bounds, middle):
                    passed = middle + 1
                else:
                    high = middle
            if passed % 2:
                stale.append(copy_of(entry.value))
            else:
                put_span(&kept, entry.whole)
        return drain(&kept) if stale else data, stale
    finally:
        release(&kept)


cdef inline bint has_reached(Cursor tag, list bounds, Py_ssize_t index) except -1:
    return compare(tag, over(<bytes?>PyList_GET_ITEM(bounds, index))) >= 0


def keys_in(bytes value not None):
    """The keys in the value of an entry of `SOURCES`."""
    cdef Cursor rest = over(value), key
    cdef list keys = []
    while rest.at < rest.end:
        take_sized(&rest, &key)
        keys.append(copy_of(key))
    return keys


def merged(bytes old not None, bytes new not None, bytes end):
    """Return `old` merged with the entries of `new` whose tags precede `end`, and the others."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef Cursor olds = over(old), news = over(new), ahead = olds, left = news
    cdef Entry earlier, entry
    try:
        while next_entry(&news, &entry) and (end is None or compare(entry.tag, over(end)) < 0):
            while next_entry(&ahead, &earlier) and compare(earlier.tag, entry.tag) < 0:
                put_span(&out, earlier.whole)
                olds = ahead
            put_span(&out, entry.whole)
            ahead, left = olds, news
        put_span(&out, olds)
        return drain(&out), copy_of(left)
    finally:
        release(&out)


def first_tag(bytes data not None):
    cdef Cursor rest = over(data), tag
    take_sized(&rest, &tag)
    return copy_of(tag)


def replay(list rows not None, Collector pairs not None):
    """Emit again the values in some (key, entries)."""
    cdef Cursor rest, key
    cdef Entry entry
    cdef Py_ssize_t key_end
    for key_bytes, data in rows:
        key, rest = over(<bytes?>key_bytes), over(<bytes?>data)
        while next_entry(&rest, &entry):
            pairs.begin_entry()
            put_span(&pairs.log, key)
            key_end = pairs.log.size
            put_span(&pairs.log, entry.spelling)
            put_span(&pairs.log, entry.value)
            pairs.end_entry(key_end, key_end + (entry.spelling.end - entry.spelling.at))
