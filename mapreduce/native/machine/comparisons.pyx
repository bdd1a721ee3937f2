"""Python's comparisons and tests."""

from libc.stdint cimport uint32_t

from .containers cimport UNORDERED, equal, find, look_up, order
from .model cimport *
from .texts cimport search

# A comparison's variant has a bit for each outcome that makes it true.
cdef enum:
    LESS = 1
    SAME = 2
    GREATER = 4


cdef int equals(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(equal(frame, given[0], given[1], 0) == wanted)
    return 0


cdef int compares(Value* given, int outcomes, Frame* frame, Value* out) except -1 nogil:
    cdef int outcome = order(frame, given[0], given[1], 0)
    out[0] = boolean(outcome != UNORDERED and outcomes >> (outcome + 1) & 1)
    return 0


cdef int has_truth(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(is_true(given[0]) == wanted)
    return 0


cdef int is_kind(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The second operand has a bit for each kind that passes."""
    require(given[0].kind != OTHER)
    out[0] = boolean(given[1].integer >> given[0].kind & 1)
    return 0


cdef int is_constant(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    """`is` and `is not`, where the second operand is None, True or False."""
    cdef bint is_it = given[0].kind == given[1].kind and given[0].integer == given[1].integer
    out[0] = boolean(is_it == wanted)
    return 0


cdef int is_in(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(contains(frame, given[1], given[0]) == wanted)
    return 0


cdef bint contains(Frame* frame, Value whole, Value part) except -1 nogil:
    cdef Value ignored
    cdef uint32_t index
    if whole.kind == TEXT:
        return search(frame, span_of(whole), part) >= 0
    if whole.kind == SET:
        return find(frame, whole.items, part) != 0
    if not is_sequence(whole):
        return look_up(frame, whole, part, &ignored)
    spend(frame, 8 * whole.items.count)
    for index in range(whole.items.count):
        if equal(frame, whole.items.at[index], part, 1):
            return True
    return False


OPERATIONS = {
    "==": function(equals, 2, 2, True),
    "!=": function(equals, 2, 2, False),
    "<": function(compares, 2, 2, LESS),
    "<=": function(compares, 2, 2, LESS | SAME),
    ">": function(compares, 2, 2, GREATER),
    ">=": function(compares, 2, 2, GREATER | SAME),
    "bool": function(has_truth, 1, 1, True),
    "not": function(has_truth, 1, 1, False),
    "is": function(is_constant, 2, 2, True),
    "is not": function(is_constant, 2, 2, False),
    "is_kind": function(is_kind, 2, 2),
    "in": function(is_in, 2, 2, True),
    "not in": function(is_in, 2, 2, False),
}
