"""MongoDB's rules for a filter: how a path leads through arrays, and which values compare."""

from libc.stdint cimport uint32_t

from ..memory cimport same
from .containers cimport find, look_up, order
from .model cimport *

cdef enum:
    ONLY_EQUAL = 2  # Of the bits for less, equal and greater, the second alone.


cdef int some_value(Node* node, Frame* frame, Value* out) except -1 nogil:
    """Whether any value on a path passes a test.

    The operands are where to start, the path, the variable that takes each value, and the test.
    Each part of the path is a name, followed by the index that it spells or by -1. The variant
    says whether an array at the end of the path offers its elements too.
    """
    cdef Value start
    evaluate(node.operands, frame, &start)
    out[0] = boolean(reaches(node, frame, start, 0))
    return NEXT


cdef bint reaches(Node* node, Frame* frame, Value value, uint32_t part) except -1 nogil:
    cdef Items* path = node.operands[1].value.items
    cdef uint32_t index
    while part < path.count:
        if value.kind == LIST:
            return reaches_within(node, frame, value.items, part)
        if not is_mapping(value) or not look_up(frame, value, path.at[part], &value):
            value = made(MISSING, 0)
        part += 2
    if node.variant and value.kind == LIST:
        for index in range(value.items.count):
            if passes(node, frame, value.items.at[index]):
                return True
    return passes(node, frame, value)


cdef bint reaches_within(Node* node, Frame* frame, Items* array, uint32_t part) except -1 nogil:
    cdef Items* path = node.operands[1].value.items
    cdef uint32_t index
    cdef Value element
    for index in range(array.count):
        element = array.at[index]
        if is_mapping(element) and reaches(node, frame, element, part):
            return True
        if index != path.at[part + 1].integer:
            continue
        if part + 2 == path.count:
            if passes(node, frame, element):
                return True
        elif is_mapping(element) or element.kind == LIST:
            if reaches(node, frame, element, part + 2):
                return True
    return False


cdef inline bint passes(Node* node, Frame* frame, Value value) except -1 nogil:
    cdef Node* test = node.operands + 3
    if test.apply == is_within:  # The commonest test is worth sparing a call.
        return lies_within(frame, value, test.operands[1].value, test.operands[2].value.integer)
    frame.variables[node.operands[2].slot] = value
    evaluate(test, frame, &value)
    return is_true(value)


cdef inline int bracket_of(Value value) except -1 nogil:
    """Only values of one bracket compare. Numbers share one, and so do null and a missing field."""
    require(value.kind != OTHER)
    if INTEGER <= value.kind <= FLOAT:
        return FLOAT
    return NONE if value.kind == MISSING else value.kind


cdef int is_within(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Compare a value with a scalar. The last operand has bits for less, equal and greater."""
    out[0] = boolean(lies_within(frame, given[0], given[1], given[2].integer))
    return 0


cdef inline bint lies_within(Frame* frame, Value value, Value scalar, int outcomes) except -1 nogil:
    cdef int bracket = bracket_of(value)
    if bracket != bracket_of(scalar):
        return False
    if bracket == TEXT and outcomes == ONLY_EQUAL:
        return same(span_of(value), span_of(scalar))
    return outcomes >> (1 if bracket == NONE else order(frame, value, scalar, 0) + 1) & 1


cdef int is_among(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Whether a value is in a set of scalars, none of which is a boolean."""
    cdef int bracket = bracket_of(given[0])
    cdef Value value = made(NONE, 0) if bracket == NONE else given[0]
    out[0] = boolean(bracket != BOOLEAN and bracket < LIST and find(frame, given[1].items, value))
    return 0


cdef int is_present(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(given[0].kind != MISSING)
    return 0


OPERATIONS = {
    "is_present": function(is_present, 1, 1),
    "some_value": form(some_value, 4, 4, False),
    "some_value_or_element": form(some_value, 4, 4, True),
    "is_within": function(is_within, 3, 3),
    "is_among": function(is_among, 2, 2),
}
