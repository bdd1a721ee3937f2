"""What operations share: Python's equality and order, dicts, and looking into encoded documents."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .. cimport elements as bson
from ..dates cimport fits_datetime
from ..memory cimport Cursor, compare, hash_of, mix, same
from .characters cimport checked_text, part_of, width_of
from .model cimport *

cdef enum:
    MOST_WITHOUT_A_TABLE = 16  # Keys and values, so eight entries.


cdef bint equal(Frame* frame, Value left, Value right, int depth) except -1 nogil:
    """At a `depth` above 0 a NaN gives up, since within a container Python goes by its identity."""
    cdef int outcome
    cdef uint32_t index
    if left.kind == right.kind and TEXT <= left.kind <= OBJECT_ID:
        return same(span_of(left), span_of(right))
    if is_number(left) and is_number(right):
        outcome = order(frame, left, right, depth)
        require(outcome != UNORDERED or not depth)
        return outcome == 0
    require(left.kind != OTHER and right.kind != OTHER and depth < DEEPEST)
    if is_mapping(left) and is_mapping(right):
        return have_equal_entries(frame, entries_of(frame, left), entries_of(frame, right), depth)
    if left.kind != right.kind:
        return False
    if not is_sequence(left):
        require(left.kind != SET)
        return left.integer == right.integer
    if left.items.count != right.items.count:
        return False
    spend(frame, 8 * left.items.count)
    for index in range(left.items.count):
        if not equal(frame, left.items.at[index], right.items.at[index], depth + 1):
            return False
    return True


cdef bint have_equal_entries(Frame* frame, Items* left, Items* right, int depth) except -1 nogil:
    cdef Py_ssize_t index, found
    if left.count != right.count:
        return False
    spend(frame, 8 * left.count)
    for index in range(0, <Py_ssize_t>left.count, 2):
        found = find(frame, right, left.at[index])
        if not found or not equal(frame, left.at[index + 1], right.at[found], depth + 1):
            return False
    return True


cdef int order(Frame* frame, Value left, Value right, int depth) except -2 nogil:
    """-1, 0, 1 or UNORDERED."""
    cdef double a, b
    cdef int difference
    cdef uint32_t index
    cdef bint are_times = left.kind == right.kind and DATETIME <= left.kind <= DURATION
    if are_times or is_whole(left) and is_whole(right):
        return (left.integer > right.integer) - (left.integer < right.integer)
    if is_number(left):
        exactly(left, &a)
        exactly(right, &b)
        return -1 if a < b else 1 if a > b else 0 if a == b else UNORDERED
    require(left.kind == right.kind and TEXT <= left.kind <= TUPLE and depth < DEEPEST)
    if not is_sequence(left):
        difference = compare(span_of(left), span_of(right))
        return (difference > 0) - (difference < 0)
    spend(frame, 8 * left.items.count)
    for index in range(min(left.items.count, right.items.count)):
        if not equal(frame, left.items.at[index], right.items.at[index], depth + 1):
            return order(frame, left.items.at[index], right.items.at[index], depth + 1)
    return (left.items.count > right.items.count) - (left.items.count < right.items.count)


cdef uint64_t hashed(Frame* frame, Value key, int depth) except? 0 nogil:
    """Equal keys hash alike. One that Python cannot hash gives up."""
    cdef uint64_t state = 0
    cdef uint32_t index
    cdef double number
    if TEXT <= key.kind <= OBJECT_ID:
        return hash_of(span_of(key))
    if is_number(key):
        number = key.number + 0.0 if key.kind == FLOAT else <double>key.integer
        require(number == number)
        memcpy(&state, &number, 8)
    elif key.kind == TUPLE:
        require(depth < DEEPEST)
        spend(frame, 8 * key.items.count)
        for index in range(key.items.count):
            state = mix(state, hashed(frame, key.items.at[index], depth + 1))
    else:
        require(NONE <= key.kind <= DURATION)
        state = key.integer
    return mix(mix(0, state), 0)


cdef Py_ssize_t find(Frame* frame, Items* entries, Value key) except -1 nogil:
    """The index of the key's value, or 0."""
    cdef size_t index
    if entries.count > MOST_WITHOUT_A_TABLE:
        if entries.slots == NULL:
            build_table(frame, entries)
        return slot_for(frame, entries, key)[0]
    if key.kind != TEXT:
        hashed(frame, key, 0)
    for index in range(0, <size_t>entries.count, 2):
        if is_the_key(frame, entries.at[index], key):
            return index + 1
    return 0


cdef inline bint is_the_key(Frame* frame, Value known, Value key) except -1 nogil:
    if known.kind == TEXT and key.kind == TEXT:
        return same(span_of(known), span_of(key))
    return equal(frame, known, key, 1)


cdef uint32_t* slot_for(Frame* frame, Items* entries, Value key) except NULL nogil:
    """The slot that has the key, or else the empty one where it would go."""
    cdef size_t slot = hashed(frame, key, 0) & entries.mask
    while entries.slots[slot] and not is_the_key(frame, entries.at[entries.slots[slot] - 1], key):
        slot = (slot + 1) & entries.mask
    return entries.slots + slot


cdef int build_table(Frame* frame, Items* entries) except -1 nogil:
    cdef size_t index, size = 64
    while size < 2 * <size_t>entries.count:
        size *= 2
    entries.slots, entries.mask = <uint32_t*>allocate(frame, 4 * size), size - 1
    memset(entries.slots, 0, 4 * size)
    for index in range(0, <size_t>entries.count, 2):
        slot_for(frame, entries, entries.at[index])[0] = index + 1
    return 0


cdef int insert(Frame* frame, Items* entries, Value key, Value value) except -1 nogil:
    """A large dict has its table after this, so that threads can share one that is constant."""
    cdef Py_ssize_t found = find(frame, entries, key)
    if found:
        entries.at[found] = value
        return 0
    append(frame, entries, key)
    append(frame, entries, value)
    if entries.count > max(entries.mask, <uint32_t>MOST_WITHOUT_A_TABLE):
        build_table(frame, entries)
    elif entries.slots:
        slot_for(frame, entries, key)[0] = entries.count - 1
    return 0


cdef bint look_up(Frame* frame, Value mapping, Value key, Value* out) except -1 nogil:
    """Give the key's value in a dict or a document, and say whether it has one."""
    cdef size_t index
    if mapping.kind == ENCODED and key.kind == TEXT:
        return look_up_field(frame, mapping, span_of(key), out)
    cdef Items* entries = mapping.items if mapping.kind == DICT else entries_of(frame, mapping)
    index = find(frame, entries, key)
    if index:
        out[0] = entries.at[index]
    return index != 0


cdef inline bint look_up_field(
    Frame* frame, Value document, Cursor name, Value* out
) except -1 nogil:
    cdef Cursor body = bson.body_of(span_of(document))
    cdef bson.Element element
    frame.work += document.size
    while bson.next_element(&body, &element):
        if same(element.name, name):
            load(frame, element.kind, element.value, 0, out)
            return True
    return False


cdef inline int load(
    Frame* frame, uint8_t kind, Cursor value, int depth, Value* out
) except -1 nogil:
    if kind == bson.STRING:
        require(value.end - value.at > 4 and not value.end[-1])
        checked_text(Cursor(value.at + 4, value.end - 1), out)
    elif kind == bson.INT32:
        out[0] = made(INTEGER, <int32_t>bson.uint32_at(value.at))
    elif kind == bson.DOUBLE or kind == bson.INT64:
        out[0] = made(FLOAT if kind == bson.DOUBLE else LONG, bson.uint64_at(value.at))
    elif kind == bson.DOCUMENT or kind == bson.OBJECT_ID:
        out[0] = spanning(ENCODED if kind == bson.DOCUMENT else OBJECT_ID, value, False)
    elif kind == bson.ARRAY:
        out[0] = holding(LIST, array_items(frame, value, depth + 1))
    elif kind == bson.DATE and fits_datetime(<int64_t>bson.uint64_at(value.at)):
        out[0] = made(DATETIME, bson.uint64_at(value.at))
    elif kind == bson.PLAIN_INT64:
        out[0] = made(INTEGER, bson.uint64_at(value.at))
    elif kind == bson.BOOLEAN:
        require(value.at[0] < 2)
        out[0] = boolean(value.at[0])
    else:
        out[0] = made(NONE if kind == bson.NULL_ or kind == bson.UNDEFINED else OTHER, 0)
    return 0


cdef Items* array_items(Frame* frame, Cursor array, int depth) except NULL nogil:
    cdef Items* items = new_items(frame, 8)
    cdef Cursor body = bson.body_of(array)
    cdef bson.Element element
    cdef Value item
    require(depth < DEEPEST)
    items.is_frozen = True
    while bson.next_element(&body, &element):
        load(frame, element.kind, element.value, depth, &item)
        append(frame, items, item)
    return items


cdef Items* entries_of(Frame* frame, Value mapping) except NULL nogil:
    if mapping.kind == DICT:
        return mapping.items
    require(mapping.kind == ENCODED)
    cdef Items* entries = new_items(frame, 8)
    cdef Cursor body = bson.body_of(span_of(mapping))
    cdef bson.Element element
    cdef Value name, value
    cdef uint32_t count = 0
    entries.is_frozen = entries.has_attributes = True
    while bson.next_element(&body, &element):
        checked_text(element.name, &name)
        load(frame, element.kind, element.value, 0, &value)
        insert(frame, entries, name, value)
        count += 2
    require(entries.count == count)  # A repeated name is left to the interpreter.
    return entries


cdef Items* iterated(Frame* frame, Value value) except NULL nogil:
    """What a loop over a value meets. A set gives up, as only Python knows its order."""
    if is_sequence(value):
        spend(frame, 4 * value.items.count)
        return value.items
    if value.kind != TEXT:
        return every_other(frame, entries_of(frame, value), 0)
    cdef Items* characters = new_items(frame, value.size)
    cdef const uint8_t* at = value.data
    while at < value.data + value.size:
        append(frame, characters, part_of(value, at, at + width_of(at[0])))
        at += width_of(at[0])
    return characters


cdef Items* every_other(Frame* frame, Items* entries, int first) except NULL nogil:
    """A dict's keys, from 0, or its values, from 1."""
    cdef Items* items = new_items(frame, entries.count // 2)
    cdef size_t index
    for index in range(<size_t>first, <size_t>entries.count, 2):
        append(frame, items, entries.at[index])
    return items


cdef int extend_by(Frame* frame, Items* items, Items* more) except -1 nogil:
    cdef uint32_t index, count = more.count  # The two may be one list.
    for index in range(count):
        append(frame, items, more.at[index])
    return 0
