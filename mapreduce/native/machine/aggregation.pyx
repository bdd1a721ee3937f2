"""MongoDB's rules for expressions and accumulators, where they are not Python's."""

from libc.math cimport ceil, floor, fmod, trunc
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..dates cimport fits_datetime
from .containers cimport UNORDERED, look_up, order
from .model cimport *
from .numeric cimport converted, give_real
from .sums cimport Exact, add_exactly, nearest

cdef enum:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER
    FLOOR, CEILING, TRUNCATED
    SUM, MEAN, SAVED


cdef inline bint is_null(Value value) noexcept nogil:
    return value.kind == NONE or value.kind == MISSING


cdef inline bint is_numeric(Value value) noexcept nogil:
    return INTEGER <= value.kind <= FLOAT


cdef inline bint is_long(Value value) noexcept nogil:
    return value.kind == LONG or value.integer != <int32_t>value.integer


cdef inline Value fitted(int64_t number, bint has_long) noexcept nogil:
    return made(LONG if has_long or number != <int32_t>number else INTEGER, number)


cdef int field(Node* node, Frame* frame, Value* out) except -1 nogil:
    """The value on a path. An array on the way gives that of each document in it that has one."""
    evaluate(node.operands, frame, out)
    return follow(frame, out[0], node.value.items.at, node.value.items.count, out)


cdef int follow(
    Frame* frame, Value value, Value* path, uint32_t length, Value* out
) except -1 nogil:
    cdef uint32_t index
    cdef Value found
    while length and value.kind != LIST:
        if not is_mapping(value) or not look_up(frame, value, path[0], &value):
            value = made(MISSING, 0)
        path, length = path + 1, length - 1
    if not length:
        out[0] = value
        return NEXT
    out[0] = holding(LIST, new_items(frame, value.items.count))
    for index in range(value.items.count):
        if is_mapping(value.items.at[index]):
            follow(frame, value.items.at[index], path, length, &found)
            if found.kind != MISSING:
                append(frame, out.items, found)
    return NEXT


cdef int missing(Node* node, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(MISSING, 0)
    return NEXT


cdef int present(Node* node, Frame* frame, Value* out) except -1 nogil:
    evaluate(node.operands, frame, out)
    if out.kind == MISSING:
        out[0] = made(NONE, 0)
    return NEXT


cdef int document(Node* node, Frame* frame, Value* out) except -1 nogil:
    """The operands are names and values. A value that is missing is left out."""
    cdef Items* entries = new_items(frame, node.count)
    cdef int index
    for index in range(0, node.count, 2):
        evaluate(node.operands + index + 1, frame, out)
        if out.kind != MISSING:
            append(frame, entries, node.operands[index].value)
            append(frame, entries, out[0])
    out[0] = holding(DICT, entries)
    return NEXT


cdef int truth(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Only false, null and zero are false."""
    require(given[0].kind != OTHER)
    out[0] = boolean(given[0].kind > FLOAT or is_true(given[0]))
    return 0


cdef int rank_of(Value value) except -1 nogil:
    """The place of its type in BSON's order."""
    if is_numeric(value) or is_null(value):
        return 2 if is_numeric(value) else value.kind == NONE
    if value.kind == TEXT or is_mapping(value):
        return 3 + is_mapping(value)
    if value.kind == LIST or value.kind == OBJECT_ID:
        return 5 + (value.kind == OBJECT_ID)
    require(value.kind == BOOLEAN or value.kind == DATETIME)
    return 7 + (value.kind == DATETIME)


cdef int bson_order(Frame* frame, Value left, Value right) except -2 nogil:
    cdef int difference = rank_of(left) - rank_of(right)
    if difference or is_null(left):
        return (difference > 0) - (difference < 0)
    require(left.kind < LIST)
    difference = order(frame, left, right, 0)
    require(difference != UNORDERED)
    return difference


cdef int compare(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(INTEGER, bson_order(frame, given[0], given[1]))
    return 0


cdef int arithmetic(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef Value left = given[0], right = given[1]
    cdef double a, b
    if left.kind == DATETIME:
        return move_date(left, right, how, out)
    require((is_null(left) or is_numeric(left)) and (is_null(right) or is_numeric(right)))
    if is_null(left) or is_null(right):
        out[0] = made(NONE, 0)
        return 0
    converted(left, &a)
    converted(right, &b)
    require(b != 0 or how < DIVIDE)
    if how == DIVIDE or how == REMAINDER and not (is_whole(left) and is_whole(right)):
        return give_real(a / b if how == DIVIDE else fmod(a, b), out)
    if left.kind == FLOAT or right.kind == FLOAT:
        return give_real(a + b if how == ADD else a - b if how == SUBTRACT else a * b, out)
    cdef int64_t x = whole_of(left), y = whole_of(right)
    require(how != MULTIPLY or -2.0 ** 62 < a * b < 2.0 ** 62)
    x = x + y if how == ADD else x - y if how == SUBTRACT else x * y if how == MULTIPLY else x % y
    out[0] = fitted(x, is_long(left) or is_long(right))
    return 0


cdef int move_date(Value date, Value by, int how, Value* out) except -1 nogil:
    if by.kind == DATETIME and how == SUBTRACT:
        out[0] = made(LONG, date.integer - by.integer)
        return 0
    require(how <= SUBTRACT and by.kind != BOOLEAN)
    out[0] = made(DATETIME, date.integer + (whole_of(by) if how == ADD else -whole_of(by)))
    return require(fits_datetime(out.integer))


cdef int to_whole(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    """A float stays a float, and keeps its sign at zero."""
    cdef double number = given[0].number
    out[0] = given[0]
    if given[0].kind != FLOAT:
        return require(is_numeric(given[0]))
    number = floor(number) if how == FLOOR else ceil(number) if how == CEILING else trunc(number)
    return give_real(number, out)


cdef int as_long(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """An integer as a long, if it or the second operand is one."""
    out[0] = fitted(whole_of(given[0]), given[1].kind == UNSET or is_long(given[1]))
    return 0


cdef inline Value input_of(Value row, Value place) noexcept nogil:
    """An accumulator's input is a whole row, or the part of each row at one place."""
    return row if place.kind == UNSET else row.items.at[place.integer]


cdef inline Value* state_in(Value row, Value place, uint32_t size) except NULL nogil:
    """A row that is a tuple stands for many. It has the fields of each accumulator's state."""
    require(row.items.count > place.integer)
    cdef Value state = row.items.at[place.integer]
    require(state.kind == TUPLE and state.items.count == size)
    return state.items.at


cdef Items* rows_in(Frame* frame, Value* given) except NULL nogil:
    cdef Items* rows = given[0].items
    cdef uint32_t index
    require(given[0].kind == LIST)
    spend(frame, 8 * rows.count)
    for index in range(rows.count if given[1].kind != UNSET else 0):
        require(is_sequence(rows.at[index]) and rows.at[index].items.count > given[1].integer)
    return rows


cdef struct Sum:  # Its state is saved as the interpreter's `Sum` saves its own.
    int64_t count, whole
    bint has_long, has_float
    Exact floats


cdef inline int add_number(Sum* sum, Value value) except -1 nogil:
    require(value.kind != OTHER)
    sum.count += is_numeric(value)
    if value.kind == FLOAT:
        require(value.integer != real(-0.0).integer)  # Pythons differ on a sum of these.
        add_exactly(&sum.floats, value.number)
        sum.has_float = True
    elif is_numeric(value):
        sum.whole = whole_of(made(INTEGER, sum.whole + whole_of(value)))
        sum.has_long |= is_long(value)
    return 0


cdef int add_saved(Sum* sum, Value* state) except -1 nogil:
    """`state` has the five fields that `save` writes."""
    cdef uint32_t index
    require(state[3].kind == LIST and state[4].kind == NONE)
    for index in range(state[3].items.count):
        add_number(sum, state[3].items.at[index])
    sum.count += whole_of(state[0]) - state[3].items.count
    sum.whole = whole_of(made(INTEGER, sum.whole + whole_of(state[1])))
    sum.has_long |= is_true(state[2])
    return 0


cdef int save(Frame* frame, Sum* sum, Value* out) except -1 nogil:
    cdef Items* floats = new_items(frame, sum.floats.count + 1)
    cdef int index
    for index in range(sum.floats.count):
        append(frame, floats, real(sum.floats.parts[index]))
    if sum.has_float and not floats.count:
        append(frame, floats, real(0))
    out[0] = holding(TUPLE, new_items(frame, 5))
    append(frame, out.items, made(INTEGER, sum.count))
    append(frame, out.items, made(INTEGER, sum.whole))
    append(frame, out.items, boolean(sum.has_long))
    append(frame, out.items, holding(LIST, floats))
    return append(frame, out.items, made(NONE, 0))


cdef int total(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    """`$sum` and `$avg`, which pass over what is no number, and round only once."""
    cdef Items* rows = rows_in(frame, given)
    cdef double number
    cdef uint32_t index
    cdef Sum sum
    sum.count = sum.whole = sum.has_long = sum.has_float = sum.floats.count = 0
    for index in range(rows.count):
        if rows.at[index].kind == TUPLE:
            add_saved(&sum, state_in(rows.at[index], given[1], 5))
        else:
            add_number(&sum, input_of(rows.at[index], given[1]))
    if wanted == SAVED:
        save(frame, &sum, out)
    elif not sum.has_float and wanted == SUM:
        out[0] = fitted(sum.whole, sum.has_long)
    elif not sum.count:
        out[0] = made(NONE, 0)
    else:
        exactly(made(INTEGER, sum.whole), &number)
        add_exactly(&sum.floats, number)
        number = nearest(&sum.floats)
        out[0] = real(number / sum.count if wanted == MEAN else number)
    return 0


cdef int extreme(Value* given, int direction, Frame* frame, Value* out) except -1 nogil:
    """`$min` and `$max`, which pass over null, and keep the first of equals."""
    cdef Items* rows = rows_in(frame, given)
    cdef uint32_t index
    cdef Value value
    out[0] = made(NONE, 0)
    for index in range(rows.count):
        if rows.at[index].kind == TUPLE:
            value = state_in(rows.at[index], given[1], 2)[1]
        else:
            value = input_of(rows.at[index], given[1])
        require(value.kind != OTHER)
        if is_null(value):
            continue
        if is_null(out[0]) or bson_order(frame, value, out[0]) == direction:
            out[0] = value
    return 0


OPERATIONS = {
    "$field": form(field, 1, 1),
    "$missing": form(missing, 0, 0),
    "$present": form(present, 1, 1),
    "$document": form(document, 0, -1),
    "$truth": function(truth, 1, 1),
    "$cmp": function(compare, 2, 2),
    "$add": function(arithmetic, 2, 2, ADD),
    "$subtract": function(arithmetic, 2, 2, SUBTRACT),
    "$multiply": function(arithmetic, 2, 2, MULTIPLY),
    "$divide": function(arithmetic, 2, 2, DIVIDE),
    "$mod": function(arithmetic, 2, 2, REMAINDER),
    "$floor": function(to_whole, 1, 1, FLOOR),
    "$ceil": function(to_whole, 1, 1, CEILING),
    "$trunc": function(to_whole, 1, 1, TRUNCATED),
    "$long": function(as_long, 1, 2),
    "$sum": function(total, 1, 2, SUM),
    "$avg": function(total, 1, 2, MEAN),
    "$saved_sum": function(total, 1, 2, SAVED),
    "$min": function(extreme, 1, 2, -1),
    "$max": function(extreme, 1, 2, 1),
}
