"""All that a program can do besides giving a value: emit a pair, and add to a counter."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from ..collector cimport Collector
from .encodings cimport write_pair
from .model cimport *


cdef int emit(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require(frame.pairs != NULL)
    out[0] = made(NONE, 0)
    return write_pair(frame, given, given + 1)


cdef int emit_pair(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """What a map yields: a pair, or None."""
    if given[0].kind == NONE:
        return 0
    require(is_sequence(given[0]) and given[0].items.count == 2)
    return emit(given[0].items.at, 0, frame, out)


cdef int check_returned(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """A map that emits nothing, and returns what may be pairs, is for the interpreter to refuse."""
    cdef uint32_t index
    if given[0].kind < LIST or frame.pairs and (
        (<Collector>frame.pairs).emitted != (<Collector>frame.pairs).kept_emitted
    ):
        return require(given[0].kind != OTHER)
    require(is_sequence(given[0]))
    for index in range(given[0].items.count):
        require(given[0].items.at[index].kind == NONE)
    return 0


cdef int count(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The numbers wait in the frame, since the program may yet give up on this input."""
    cdef int64_t number = 1 if given[1].kind == UNSET else whole_of(given[1])
    require(given[0].kind == TEXT and number == <int32_t>number)  # So no sum can overflow.
    if frame.counted == NULL:
        frame.counted = new_items(frame, 4)
    append(frame, frame.counted, given[0])
    append(frame, frame.counted, made(INTEGER, number))
    out[0] = made(NONE, 0)
    return 0


OPERATIONS = {
    "emit": function(emit, 2, 2),
    "emit_pair": function(emit_pair, 1, 1),
    "check_returned": function(check_returned, 1, 1),
    "counter": function(count, 1, 2),
}
