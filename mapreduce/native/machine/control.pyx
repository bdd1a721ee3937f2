"""Variables, branches, loops and calls."""

from libc.stdint cimport int64_t, uint32_t

from .containers cimport entries_of, iterated
from .model cimport *

cdef enum:
    WORK_OF_A_TURN = 32
    QUICKLY_SEARCHED = 256  # Bytes of a document.


cdef int assign(Node* node, Frame* frame, Value* out) except -1 nogil:
    evaluate(node.operands, frame, out)
    frame.variables[node.slot] = out[0]
    return NEXT


cdef int remembered(Node* node, Frame* frame, Value* out) except -1 nogil:
    """Evaluate the operand at most once for each input."""
    out[0] = frame.variables[node.slot]
    return assign(node, frame, out) if out.kind == UNSET else NEXT


cdef int searched(Node* node, Frame* frame, Value* out) except -1 nogil:
    """The first operand, but as a dict if it is a large document that this node has just given.

    The others are variables, for the latest such document and for that dict.
    """
    evaluate(node.operands, frame, out)
    if out.kind != ENCODED or out.size <= QUICKLY_SEARCHED:
        return NEXT
    cdef Value* latest = frame.variables + node.operands[1].slot
    cdef Value* decoded = frame.variables + node.operands[2].slot
    if out.data != latest.data:
        latest[0], decoded[0] = out[0], made(UNSET, 0)
        return NEXT
    if decoded.kind == UNSET:
        decoded[0] = holding(DICT, entries_of(frame, out[0]))
    out[0] = decoded[0]
    return NEXT


cdef int unset(Node* node, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(UNSET, 0)
    return NEXT


cdef int block(Node* node, Frame* frame, Value* out) except -1 nogil:
    """Run each operand in turn. As an expression, this gives the value of the last."""
    cdef int index, outcome
    for index in range(node.count):
        outcome = evaluate(node.operands + index, frame, out)
        if outcome != NEXT:
            return outcome
    return NEXT


cdef int branch(Node* node, Frame* frame, Value* out) except -1 nogil:
    evaluate(node.operands, frame, out)
    return evaluate(node.operands + (1 if is_true(out[0]) else 2), frame, out)


cdef int first_that_is(Node* node, Frame* frame, Value* out) except -1 nogil:
    """`and` and `or`: the first operand whose truth is the variant, or else the last."""
    cdef int index
    for index in range(node.count):
        evaluate(node.operands + index, frame, out)
        if index == node.count - 1 or is_true(out[0]) == node.variant:
            break
    return NEXT


cdef int leave(Node* node, Frame* frame, Value* out) except -1 nogil:
    if node.count:
        evaluate(node.operands, frame, out)
    return node.variant


cdef int body(Node* node, Frame* frame, Value* out) except -1 nogil:
    """A function's statements, as an expression that gives what they return."""
    if block(node, frame, out) != RETURN:
        out[0] = made(NONE, 0)
    return NEXT


cdef inline int turn(Node* statements, Frame* frame, Value* out) except -1 nogil:
    """Run a loop's body once. The loop goes on if this returns NEXT."""
    spend(frame, WORK_OF_A_TURN)
    cdef int outcome = evaluate(statements, frame, out)
    return NEXT if outcome == CONTINUE else outcome


cdef inline int after_loop(int outcome) noexcept nogil:
    return NEXT if outcome == BREAK else outcome


cdef int loop_while(Node* node, Frame* frame, Value* out) except -1 nogil:
    cdef int outcome = NEXT
    while outcome == NEXT:
        evaluate(node.operands, frame, out)
        outcome = turn(node.operands + 1, frame, out) if is_true(out[0]) else BREAK
    return after_loop(outcome)


cdef int loop_over(Node* node, Frame* frame, Value* out) except -1 nogil:
    cdef Value source
    evaluate(node.operands, frame, &source)
    cdef Items* items = source.items if is_sequence(source) else iterated(frame, source)
    cdef uint32_t index = 0
    cdef int outcome = NEXT
    while outcome == NEXT and index < items.count:
        frame.variables[node.slot] = items.at[index]
        index += 1
        outcome = turn(node.operands + 1, frame, out)
        require(source.kind != DICT or source.items.count == 2 * items.count)
    return after_loop(outcome)


cdef int loop_counting(Node* node, Frame* frame, Value* out) except -1 nogil:
    """A loop over `range(start, stop, step)`."""
    cdef Value[3] given
    cdef int index, outcome = NEXT
    for index in range(3):
        evaluate(node.operands + index, frame, given + index)
    cdef int64_t at = whole_of(given[0]), stop = whole_of(given[1]), step = whole_of(given[2])
    require(step != 0)
    while outcome == NEXT and (at < stop if step > 0 else at > stop):
        frame.variables[node.slot] = made(INTEGER, at)
        at += step
        outcome = turn(node.operands + 3, frame, out)
    return after_loop(outcome)


cdef int fail(Node* node, Frame* frame, Value* out) except -1 nogil:
    return give_up()


OPERATIONS = {
    "constant": form(NULL, 0, 0),
    "variable": form(NULL, 0, 0),
    "assign": form(assign, 1, 1),
    "remembered": form(remembered, 1, 1),
    "searched": form(searched, 3, 3),
    "unset": form(unset, 0, 0),
    "block": form(block, 0, -1),
    "if": form(branch, 3, 3),
    "and": form(first_that_is, 1, -1, False),
    "or": form(first_that_is, 1, -1, True),
    "body": form(body, 0, -1),
    "return": form(leave, 1, 1, RETURN),
    "break": form(leave, 0, 0, BREAK),
    "continue": form(leave, 0, 0, CONTINUE),
    "while": form(loop_while, 2, 2),
    "for": form(loop_over, 2, 2),
    "for_range": form(loop_counting, 4, 4),
    "give_up": form(fail, 0, 0),
}

WITH_A_VARIABLE = frozenset({"variable", "assign", "remembered", "for", "for_range"})
