"""The machine's values to and from the shuffle's bytes, to BSON, and from Python's objects.

Each writes what `keys`, `values` or PyMongo would write for the same object, or gives up.
"""

from cpython.datetime cimport date, datetime, import_datetime, timedelta
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from .. cimport elements as bson
from .. cimport keys, values
from ..collector cimport Collector
from ..dates cimport MILLIS_IN_DAY, millis_of, millis_of_day
from ..document cimport Document
from ..memory cimport (
    Buffer, Cursor, extend, over, put, put_byte, put_span, put_varint, take, take_sized,
    take_varint,
)
from .characters cimport checked_text
from .containers cimport entries_of, insert
from .model cimport *

from bson import Int64, ObjectId

import_datetime()

cdef enum:
    ORDINAL_OF_1970 = 719163
    MOST_DOCUMENT_BYTES = 16 * 1024 * 1024
    MOST_BYTES = 1 << 30


cdef inline Items* parts_of(Frame* frame, Value value, Buffer* out, int depth) except NULL nogil:
    cdef Items* parts = value.items if is_sequence(value) else entries_of(frame, value)
    require(depth < DEEPEST and out.size < MOST_BYTES)
    spend(frame, 16 * parts.count)
    return parts


cdef int write_pair(Frame* frame, Value* key, Value* value) except -1 nogil:
    cdef Buffer* log = &(<Collector>frame.pairs).log
    cdef Py_ssize_t key_end, spelling_end
    (<Collector>frame.pairs).begin_entry()
    if key.kind == TEXT:
        put_byte(log, keys.STRING)
        keys.put_utf8(log, span_of(key[0]))
        key_end = spelling_end = log.size
    else:
        write_ranked(frame, log, NULL, key[0], 0)
        key_end = log.size
        write_value(frame, log, key[0], True, 0)
        spelling_end = log.size
    if not write_commonest(log, value[0]):
        write_value(frame, log, value[0], False, 0)
    frame.work += key.size + value.size
    return (<Collector>frame.pairs).end_entry(key_end, spelling_end)


cdef int write_ranked(Frame* frame, Buffer* out, Value* name, Value key, int depth) except -1 nogil:
    """A key's rank, then its name if it is a field of another, then its body."""
    cdef double number
    cdef size_t index
    cdef Items* parts
    if key.kind == TEXT:
        write_rank(out, keys.STRING, name)
        return keys.put_utf8(out, span_of(key))
    if INTEGER <= key.kind <= FLOAT:
        exactly(key, &number)
        write_rank(out, keys.NUMBER, name)
        return keys.put_double(out, number, True)
    if key.kind == DATETIME or key.kind == DATE:
        write_rank(out, keys.DATE, name)
        return keys.put_date(out, key.integer)
    if key.kind == NONE:
        return write_rank(out, keys.NULL_, name)
    if key.kind == BOOLEAN:
        write_rank(out, keys.BOOLEAN, name)
        return put_byte(out, key.integer)
    if key.kind == OBJECT_ID:
        write_rank(out, keys.OBJECT_ID, name)
        return put_span(out, span_of(key))
    parts = parts_of(frame, key, out, depth)
    write_rank(out, keys.ARRAY if is_sequence(key) else keys.DOCUMENT, name)
    if is_sequence(key):
        for index in range(parts.count):
            write_ranked(frame, out, NULL, parts.at[index], depth + 1)
    else:
        for index in range(0, <size_t>parts.count, 2):
            write_ranked(frame, out, parts.at + index, parts.at[index + 1], depth + 1)
    return put_byte(out, keys.END)


cdef inline int write_rank(Buffer* out, uint8_t rank, Value* name) except -1 nogil:
    put_byte(out, rank)
    if name:
        require(name.kind == TEXT)
        keys.put_utf8(out, span_of(name[0]))
    return 0


cdef int write_value(
    Frame* frame, Buffer* out, Value value, bint is_key, int depth
) except -1 nogil:
    """A key's spelling has lists for its tuples, and datetimes for its dates."""
    cdef int64_t days
    if value.kind == DICT or is_sequence(value) or value.kind == ENCODED:
        return write_parts(frame, out, value, is_key, depth)
    if write_commonest(out, value):
        return 0
    if value.kind == DATE and not is_key:
        days = value.integer // MILLIS_IN_DAY
        return values.put_integer(out, values.DATE, days + ORDINAL_OF_1970)
    if value.kind == DATETIME or value.kind == DATE:
        values.put_integer(out, values.DATETIME, value.integer)
        return put_varint(out, 0)
    if value.kind == NONE:
        return put_byte(out, values.NONE)
    if value.kind == BOOLEAN:
        return put_byte(out, values.TRUE if value.integer else values.FALSE)
    if value.kind == LONG:
        return values.put_integer(out, values.LONG, value.integer)
    require(value.kind == OBJECT_ID)
    return values.put_bytes_as(out, values.OBJECT_ID, span_of(value))


cdef int write_parts(
    Frame* frame, Buffer* out, Value value, bint is_key, int depth
) except -1 nogil:
    cdef uint32_t index
    cdef Items* parts = parts_of(frame, value, out, depth)
    if is_sequence(value):
        put_byte(out, values.LIST if is_key or value.kind == LIST else values.TUPLE)
    else:
        put_byte(out, values.DICT)
    put_varint(out, parts.count if is_sequence(value) else parts.count // 2)
    for index in range(parts.count):
        if not write_commonest(out, parts.at[index]):
            write_value(frame, out, parts.at[index], is_key, depth + 1)
    return 0


cdef inline bint write_commonest(Buffer* out, Value value) except -1 nogil:
    if value.kind == INTEGER:
        values.put_integer(out, values.INTEGER, value.integer)
    elif value.kind == FLOAT:
        put_byte(out, values.FLOAT)
        put(out, &value.number, 8)
    elif value.kind == TEXT:
        require(out.size < MOST_BYTES)
        values.put_bytes_as(out, values.STRING, span_of(value))
    else:
        return False
    return True


cdef int write_result(Frame* frame, Buffer* out, Value key, Value value) except -1 nogil:
    """`{"_id": key, "value": value}` as BSON, unless a collection might refuse it."""
    cdef Py_ssize_t opening = bson.open_document(out)
    require(key.kind != LIST)
    write_element(frame, out, word(b"_id", 3), key, 0)
    write_element(frame, out, word(b"value", 5), value, 0)
    bson.close_document(out, opening)
    return require(out.size - opening <= MOST_DOCUMENT_BYTES)


cdef inline Cursor word(const char* text, int size) noexcept nogil:
    return Cursor(<const uint8_t*>text, <const uint8_t*>text + size)


cdef int write_element(
    Frame* frame, Buffer* out, Cursor name, Value value, int depth
) except -1 nogil:
    cdef Py_ssize_t start = out.size
    put_byte(out, 0)
    put_span(out, name)
    put_byte(out, 0)
    cdef uint8_t kind = write_bson(frame, out, value, depth)
    out.data[start] = kind
    return 0


cdef int write_bson(Frame* frame, Buffer* out, Value value, int depth) except -1 nogil:
    """Return the value's BSON type."""
    if value.kind == TEXT:
        require(out.size < MOST_BYTES)
        bson.set_uint32(extend(out, 4), value.size + 1)
        put_span(out, span_of(value))
        put_byte(out, 0)
        return bson.STRING
    if value.kind == INTEGER and value.integer == <int32_t>value.integer:
        bson.set_uint32(extend(out, 4), <uint32_t>value.integer)
        return bson.INT32
    if INTEGER <= value.kind <= DATE:
        bson.put_int64(out, value.integer)
        return bson.INT64 if is_whole(value) else bson.DOUBLE if value.kind == FLOAT else bson.DATE
    if value.kind == NONE:
        return bson.NULL_
    if value.kind == BOOLEAN:
        put_byte(out, value.integer)
        return bson.BOOLEAN
    if value.kind == OBJECT_ID:
        put_span(out, span_of(value))
        return bson.OBJECT_ID
    write_elements(frame, out, parts_of(frame, value, out, depth), is_sequence(value), depth + 1)
    return bson.ARRAY if is_sequence(value) else bson.DOCUMENT


cdef int write_elements(
    Frame* frame, Buffer* out, Items* parts, bint is_array, int depth
) except -1 nogil:
    cdef Py_ssize_t opening = bson.open_document(out)
    cdef uint8_t[10] digits
    cdef uint32_t index
    cdef Value name
    for index in range(parts.count if is_array else parts.count // 2):
        if is_array:
            write_element(frame, out, bson.index_name(digits, index), parts.at[index], depth)
            continue
        name = parts.at[2 * index]
        require(name.kind == TEXT and not memchr(name.data, 0, name.size))
        require(not name.size or name.data[0] != c"$")  # This may be a DBRef, or a bad `_id`.
        write_element(frame, out, span_of(name), parts.at[2 * index + 1], depth)
    return bson.close_document(out, opening)


cdef int read_key(Frame* frame, Cursor key_bytes, Cursor spelling, Value* out) except -1 nogil:
    if spelling.at < spelling.end:
        return read_value(frame, &spelling, 0, True, out)
    cdef Py_ssize_t index, size = key_bytes.end - key_bytes.at - 2
    require(size >= 0 and key_bytes.at[0] == keys.STRING)
    cdef uint8_t* text = <uint8_t*>allocate(frame, size)
    for index in range(size):
        text[index] = key_bytes.at[index + 1] - 1
    return checked_text(Cursor(text, text + size), out)


cdef int read_values(
    Frame* frame, Cursor* data, size_t count, int depth, bint is_key, Value* out
) except -1 nogil:
    """Read so many values into a list. A key's are frozen, since its result is filed under it."""
    require(count <= <size_t>(data.end - data.at) and depth < DEEPEST)
    cdef Items* items = new_items(frame, count)
    cdef Cursor rest = data[0]  # A local stays in registers.
    cdef size_t index
    for index in range(count):
        read_value(frame, &rest, depth, is_key, items.at + index)
    items.count, items.is_frozen, data.at = count, is_key, rest.at
    out[0] = holding(LIST, items)
    return 0


cdef inline int read_value(
    Frame* frame, Cursor* data, int depth, bint is_key, Value* out
) except -1 nogil:
    cdef uint8_t tag = take(data, 1)[0]
    cdef Cursor span
    if tag == values.INTEGER:
        out[0] = made(INTEGER, values.take_integer(data))
    elif tag == values.FLOAT:
        out[0] = real(0)
        memcpy(&out.number, take(data, 8), 8)
    elif tag == values.STRING:
        take_sized(data, &span)
        checked_text(span, out)
    else:
        span = data[0]
        read_rarer(frame, &span, tag, depth, is_key, out)
        data.at = span.at
    return 0


cdef int read_rarer(
    Frame* frame, Cursor* data, uint8_t tag, int depth, bint is_key, Value* out
) except -1 nogil:
    cdef uint64_t number
    cdef bint is_an_id
    cdef Cursor span
    if tag == values.DICT or tag == values.LIST or tag == values.TUPLE:
        take_varint(data, &number)
        number *= 2 if tag == values.DICT else 1
        read_values(frame, data, number, depth + 1, is_key, out)
        out.kind = DICT if tag == values.DICT else LIST if tag == values.LIST else TUPLE
        out.items.has_attributes = tag == values.DICT
    elif tag <= values.TRUE:
        out[0] = made(NONE, 0) if tag == values.NONE else boolean(tag == values.TRUE)
    elif tag == values.LONG:
        out[0] = made(LONG, values.take_integer(data))
    elif tag == values.DATE:
        out[0] = made(DATE, (values.take_integer(data) - ORDINAL_OF_1970) * MILLIS_IN_DAY)
    elif tag == values.DATETIME:
        out[0] = made(DATETIME, values.take_integer(data))
        take_varint(data, &number)
        if number:  # It has microseconds.
            out[0] = made(OTHER, 0)
    else:
        take_sized(data, &span)
        is_an_id = tag == values.OBJECT_ID and span.end - span.at == 12
        out[0] = spanning(OBJECT_ID if is_an_id else OTHER, span, False)
    return 0


cdef int read_object(Frame* frame, object given, int depth, Value* out) except -1:
    """Copy a constant, which cannot then be changed. It must have one of these very types."""
    cdef int64_t millis
    kind = type(given)
    if kind is str:
        checked_text(copied(frame, given.encode()), out)
    elif kind is int or kind is Int64 or kind is bool:
        out[0] = made(INTEGER if kind is int else BOOLEAN if kind is bool else LONG, given)
    elif kind is float:
        out[0] = real(given)
    elif given is None:
        out[0] = made(NONE, 0)
    elif kind is datetime:
        require(given.tzinfo is None and not given.fold and given.microsecond % 1000 == 0)
        out[0] = made(DATETIME, millis_of(given))
    elif kind is date:
        out[0] = made(DATE, millis_of_day(given))
    elif kind is timedelta:
        require(abs(given.days) < 10**6 and given.microseconds % 1000 == 0)
        millis = given // timedelta(milliseconds=1)
        out[0] = made(DURATION, millis)
    elif kind is ObjectId:
        out[0] = spanning(OBJECT_ID, copied(frame, given.binary), False)
    else:
        read_container(frame, given, depth + 1, out)
    return 0


cdef int read_container(Frame* frame, object given, int depth, Value* out) except -1:
    cdef Value key, value = made(NONE, 0)
    kind = type(given)
    require(depth < DEEPEST and kind in (list, tuple, set, frozenset, dict, Document))
    cdef bint is_dict = isinstance(given, dict)
    cdef Items* items = new_items(frame, len(given) * (1 if kind in (list, tuple) else 2))
    out[0] = holding({list: LIST, tuple: TUPLE}.get(kind, DICT if is_dict else SET), items)
    items.is_frozen, items.has_attributes = True, kind is Document
    for each in given:
        read_object(frame, each, depth, &key)
        if is_dict:
            read_object(frame, given[each], depth, &value)
        if is_sequence(out[0]):
            append(frame, items, key)
        else:
            insert(frame, items, key, value)
    return 0


cdef Cursor copied(Frame* frame, bytes data) except *:
    cdef uint8_t* at = <uint8_t*>allocate(frame, len(data))
    memcpy(at, over(data).at, len(data))
    return Cursor(at, at + len(data))
