"""Building lists, dicts and sets, and the built-in functions that go through them.

What Python would give lazily, such as `zip`, is a list here. The front end allows it only where
that cannot be told.
"""

from libc.stdint cimport int64_t, uint32_t

from ..memory cimport Cursor
from .characters cimport length_of
from .containers cimport (
    UNORDERED, entries_of, equal, every_other, extend_by, insert, iterated, order,
)
from .model cimport *
from .texts cimport search

cdef enum:
    KEYS, VALUES, BOTH


cdef int display(Node* node, Frame* frame, Value* out) except -1 nogil:
    """A list, a tuple, or a dict whose keys are known to differ."""
    cdef Items* items = new_items(frame, node.count)
    cdef int index
    for index in range(node.count):
        evaluate(node.operands + index, frame, items.at + index)
    items.count = node.count
    out[0] = holding(node.variant, items)
    return NEXT


cdef inline Items* in_any_order(Frame* frame, Value value) except NULL nogil:
    """The items, for a caller whose answer does not depend on their order."""
    return every_other(frame, value.items, 0) if value.kind == SET else iterated(frame, value)


cdef int to_sequence(Value* given, int kind, Frame* frame, Value* out) except -1 nogil:
    cdef Items* items = iterated(frame, given[0])
    out[0] = holding(kind, new_items(frame, items.count))
    return extend_by(frame, out.items, items)


cdef int unpacked(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """A tuple of as many items as the second operand says."""
    out[0] = given[0]
    if out.kind != TUPLE:
        to_sequence(given, TUPLE, frame, out)
    return require(out.items.count == given[1].integer)


cdef int to_set(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Items* items = in_any_order(frame, given[0])
    cdef uint32_t index
    out[0] = holding(SET, new_items(frame, 8))
    for index in range(items.count):
        insert(frame, out.items, items.at[index], made(NONE, 0))
    return 0


cdef int to_dict(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Items* items
    cdef Value pair
    cdef uint32_t index
    out[0] = holding(DICT, new_items(frame, 8))
    if is_mapping(given[0]):
        return extend_by(frame, out.items, entries_of(frame, given[0]))
    items = iterated(frame, given[0])
    for index in range(items.count):
        pair = items.at[index]
        require(is_sequence(pair) and pair.items.count == 2)
        insert(frame, out.items, pair.items.at[0], pair.items.at[1])
    return 0


cdef int copied(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    if given[0].kind == LIST:
        return to_sequence(given, LIST, frame, out)
    cdef bint has_attributes = entries_of(frame, given[0]).has_attributes
    to_dict(given, 0, frame, out)
    out.items.has_attributes = has_attributes
    return 0


cdef int length(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value value = given[0]
    if value.kind == TEXT:
        frame.work += 0 if value.is_ascii else value.size
        out[0] = made(INTEGER, length_of(value))
    elif is_sequence(value):
        out[0] = made(INTEGER, value.items.count)
    elif value.kind == SET:
        out[0] = made(INTEGER, value.items.count // 2)
    else:
        out[0] = made(INTEGER, entries_of(frame, value).count // 2)
    return 0


cdef int append_pair(Frame* frame, Items* pairs, Value first, Value second) except -1 nogil:
    cdef Items* pair = new_items(frame, 2)
    append(frame, pair, first)
    append(frame, pair, second)
    return append(frame, pairs, holding(TUPLE, pair))


cdef int view(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    cdef Items* entries = entries_of(frame, given[0])
    cdef size_t index
    if wanted == KEYS:  # Going through a dict gives its keys.
        out[0] = holding(DICT, entries)
    elif wanted == VALUES:
        out[0] = holding(LIST, every_other(frame, entries, 1))
    else:
        out[0] = holding(LIST, new_items(frame, entries.count // 2))
        for index in range(0, <size_t>entries.count, 2):
            append_pair(frame, out.items, entries.at[index], entries.at[index + 1])
    return 0


cdef int enumerated(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Items* items = iterated(frame, given[0])
    cdef int64_t first = 0 if given[1].kind == UNSET else whole_of(given[1])
    cdef uint32_t index
    out[0] = holding(LIST, new_items(frame, items.count))
    for index in range(items.count):
        append_pair(frame, out.items, made(INTEGER, first + index), items.at[index])
    return 0


cdef int zipped(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The operand is a new tuple of the things to go through, which this overwrites."""
    cdef Items* sources = given[0].items
    cdef uint32_t source, index, count = <uint32_t>-1
    for source in range(sources.count):
        sources.at[source] = holding(LIST, iterated(frame, sources.at[source]))
        count = min(count, sources.at[source].items.count)
    out[0] = holding(LIST, new_items(frame, count))
    for index in range(count):
        append(frame, out.items, holding(TUPLE, new_items(frame, sources.count)))
        for source in range(sources.count):
            append(frame, out.items.at[index].items, sources.at[source].items.at[index])
    return 0


cdef int occurrences(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Cursor rest = span_of(given[0])
    cdef Py_ssize_t found = 0
    cdef uint32_t index
    out[0] = made(INTEGER, 0)
    if is_sequence(given[0]):
        for index in range(iterated(frame, given[0]).count):
            out.integer += equal(frame, given[0].items.at[index], given[1], 1)
        return 0
    require(given[0].kind == TEXT and given[1].size)
    while True:
        found = search(frame, rest, given[1])
        if found < 0:
            return 0
        out.integer += 1
        rest.at += found + given[1].size


cdef inline bint comes_first(Frame* frame, Value left, Value right, int direction) except -1 nogil:
    cdef int outcome = order(frame, left, right, 1)
    require(outcome != UNORDERED)
    return outcome == -direction


cdef int extreme(Value* given, int direction, Frame* frame, Value* out) except -1 nogil:
    """`min` and `max`. The operands are the items, perhaps a list of their keys, and a default."""
    cdef Items* items = in_any_order(frame, given[0])
    cdef Value* keys = items.at if given[1].kind == UNSET else given[1].items.at
    cdef uint32_t index, best = 0
    for index in range(1, items.count):
        # Whether two tuples that do not compare ever meet depends on the set's order.
        require(given[0].kind != SET or keys[index].kind != TUPLE)
        if comes_first(frame, keys[index], keys[best], direction):
            best = index
    out[0] = items.at[best] if items.count else given[2]
    return require(out.kind != UNSET)


cdef int in_order(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`sorted`, by a stable merge sort. The operands are the items, their keys, and `reverse`."""
    cdef Items* items = in_any_order(frame, given[0])
    cdef Value* keys = items.at if given[1].kind == UNSET else given[1].items.at
    cdef int64_t reverse = 0 if given[2].kind == UNSET else whole_of(given[2])
    require(reverse == <int>reverse)  # Python 3.11 refuses a larger one.
    cdef int direction = -1 if reverse else 1
    cdef size_t index, count = items.count
    cdef uint32_t* places = <uint32_t*>allocate(frame, 8 * count)
    for index in range(count):
        places[index] = index
    merge_sort(frame, keys, direction, places, places + count, count)
    out[0] = holding(LIST, new_items(frame, count))
    for index in range(count):
        append(frame, out.items, items.at[places[index]])
    return 0


cdef int merge_sort(
    Frame* frame, Value* keys, int direction, uint32_t* places, uint32_t* spare, size_t count
) except -1 nogil:
    cdef size_t half = count // 2, left = 0, right = half, index
    if count < 2:
        return 0
    merge_sort(frame, keys, direction, places, spare, half)
    merge_sort(frame, keys, direction, places + half, spare, count - half)
    spend(frame, 16 * count)
    for index in range(half):
        spare[index] = places[index]
    while left < half:
        index = left + right - half
        if right < count and comes_first(frame, keys[places[right]], keys[spare[left]], direction):
            places[index] = places[right]
            right += 1
        else:
            places[index] = spare[left]
            left += 1
    return 0


OPERATIONS = {
    "[]": form(display, 0, -1, LIST),
    "()": form(display, 0, -1, TUPLE),
    "{}": form(display, 0, -1, DICT),
    "list": function(to_sequence, 1, 1, LIST),
    "tuple": function(to_sequence, 1, 1, TUPLE),
    "unpacked": function(unpacked, 2, 2),
    "set": function(to_set, 1, 1),
    "dict": function(to_dict, 1, 1),
    ".copy": function(copied, 1, 1),
    "len": function(length, 1, 1),
    "keys": function(view, 1, 1, KEYS),
    "values": function(view, 1, 1, VALUES),
    "items": function(view, 1, 1, BOTH),
    "enumerate": function(enumerated, 1, 2),
    "zip": function(zipped, 1, 1),
    ".count": function(occurrences, 2, 2),
    "min": function(extreme, 1, 3, 1),
    "max": function(extreme, 1, 3, -1),
    "sorted": function(in_order, 1, 3),
}
