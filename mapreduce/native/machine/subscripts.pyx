"""Reading and changing the parts of documents, dicts, lists and text."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from ..memory cimport Cursor
from .characters cimport length_of, part_of, start_of, width_of
from .containers cimport entries_of, extend_by, insert, iterated, look_up
from .model cimport *


cdef inline bint is_document(Value value) noexcept nogil:
    return value.kind == ENCODED or value.kind == DICT and value.items.has_attributes


cdef int attribute(Node* node, Frame* frame, Value* out) except -1 nogil:
    """`x.name`, which is None for a field that is missing."""
    cdef Value* owner = out
    if node.operands.run or node.operands.slot < 0:
        evaluate(node.operands, frame, out)
    else:  # Most are read from a variable, which need not be copied.
        owner = frame.variables + node.operands.slot
    require(is_document(owner[0]))
    if not look_up(frame, owner[0], node.value, out):
        out[0] = made(NONE, 0)
    return NEXT


cdef int has_attributes(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(is_document(given[0]))
    return 0


cdef int get(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    if not look_up(frame, given[0], given[1], out):
        out[0] = made(NONE, 0) if given[2].kind == UNSET else given[2]
    return 0


cdef inline int64_t index_within(Value given, int64_t length) except -1 nogil:
    cdef int64_t index = whole_of(given)
    require(-length <= index < length)
    return index + length if index < 0 else index


cdef int item(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value owner = given[0]
    cdef const uint8_t* at
    if is_sequence(owner):
        out[0] = owner.items.at[index_within(given[1], owner.items.count)]
    elif owner.kind == TEXT:
        frame.work += 0 if owner.is_ascii else owner.size
        at = start_of(owner, index_within(given[1], length_of(owner)))
        out[0] = part_of(owner, at, at + width_of(at[0]))
    else:
        require(look_up(frame, owner, given[1], out))
    return 0


cdef int64_t bound(Value given, int64_t length, int64_t step, bint is_start) except -2 nogil:
    """One end of a slice, as an index from -1 to the length."""
    cdef int64_t lowest = -1 if step < 0 else 0, highest = lowest + length
    if given.kind == NONE:
        return lowest if is_start == (step > 0) else highest
    cdef int64_t index = whole_of(given)
    return max(lowest, index + length) if index < 0 else min(index, highest)


cdef int sliced(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value owner = given[0]
    cdef int64_t step = 1 if given[3].kind == NONE else whole_of(given[3])
    require(step != 0 and (owner.kind == TEXT or is_sequence(owner)))
    cdef int64_t length = length_of(owner) if owner.kind == TEXT else owner.items.count
    cdef int64_t start = bound(given[1], length, step, True)
    cdef int64_t stop = bound(given[2], length, step, False)
    cdef int64_t index, count = max(0, (stop - start + step - (1 if step > 0 else -1)) // step)
    cdef uint8_t* text
    if owner.kind != TEXT:
        out[0] = holding(owner.kind, new_items(frame, count))
        for index in range(count):
            append(frame, out.items, owner.items.at[start + index * step])
    elif step == 1:
        frame.work += 0 if owner.is_ascii else owner.size
        out[0] = part_of(owner, start_of(owner, start), start_of(owner, start + count))
    else:
        require(owner.is_ascii)
        text = <uint8_t*>allocate(frame, count)
        for index in range(count):
            text[index] = owner.data[start + index * step]
        out[0] = spanning(TEXT, Cursor(text, text + count), True)
    return 0


cdef inline Items* changeable(Value value, int kind) except NULL nogil:
    require(value.kind == kind and not value.items.is_frozen)
    return value.items


cdef int set_item(Value* given, int is_attribute, Frame* frame, Value* out) except -1 nogil:
    """The operands come in the order that Python evaluates them: value, owner, key."""
    cdef Items* items
    require(not is_attribute or is_document(given[1]))
    if given[1].kind == LIST:
        items = changeable(given[1], LIST)
        items.at[index_within(given[2], items.count)] = given[0]
        return 0
    return insert(frame, changeable(given[1], DICT), given[2], given[0])


cdef int set_default(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    if look_up(frame, given[0], given[1], out):
        return 0
    out[0] = made(NONE, 0) if given[2].kind == UNSET else given[2]
    return insert(frame, changeable(given[0], DICT), given[1], out[0])


cdef int update(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Items* entries = changeable(given[0], DICT)
    cdef Items* more = entries_of(frame, given[1])
    cdef size_t index
    out[0] = made(NONE, 0)
    for index in range(0, <size_t>more.count, 2):
        insert(frame, entries, more.at[index], more.at[index + 1])
    return 0


cdef int add_to(Value* given, int kind, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(NONE, 0)
    if kind == SET:
        return insert(frame, changeable(given[0], SET), given[1], out[0])
    return append(frame, changeable(given[0], LIST), given[1])


cdef int extend(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(NONE, 0)
    return extend_by(frame, changeable(given[0], LIST), iterated(frame, given[1]))


cdef int refill(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Give a list the items of a new one, as `sort` does."""
    out[0] = made(NONE, 0)
    changeable(given[0], LIST)[0] = changeable(given[1], LIST)[0]
    return 0


cdef int frozen(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """A loop over `enumerate(x)` or the like runs on a copy, so `x` must not change under it."""
    out[0] = given[0]
    if LIST <= out.kind <= DICT and not out.items.is_frozen:  # Threads share the constants.
        out.items.is_frozen = True
    return 0


cdef int as_documents(Value* given, int depth, Frame* frame, Value* out) except -1 nogil:
    """Copy a value as finalize takes it, with attributes on its dicts."""
    cdef uint32_t index
    cdef Value value = given[0], part
    out[0] = value
    require(depth < DEEPEST and value.kind != SET)
    if LIST <= value.kind <= DICT:
        out.items = new_items(frame, value.items.count)
        out.items.has_attributes = value.kind == DICT
        for index in range(value.items.count):
            as_documents(value.items.at + index, depth + 1, frame, &part)
            append(frame, out.items, part)
    return 0


OPERATIONS = {
    "attribute": form(attribute, 1, 1),
    "has_attributes": function(has_attributes, 1, 1),
    ".get": function(get, 2, 3),
    "item": function(item, 2, 2),
    "slice": function(sliced, 4, 4),
    "set_item": function(set_item, 3, 3, False),
    "set_attribute": function(set_item, 3, 3, True),
    ".setdefault": function(set_default, 2, 3),
    ".update": function(update, 2, 2),
    ".append": function(add_to, 2, 2, LIST),
    ".add": function(add_to, 2, 2, SET),
    ".extend": function(extend, 2, 2),
    "refill": function(refill, 2, 2),
    "frozen": function(frozen, 1, 1),
    "as_documents": function(as_documents, 1, 1),
}
