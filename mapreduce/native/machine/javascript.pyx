"""JavaScript's rules, where they differ from Python's.

MISSING is `undefined`. A number is an INTEGER or a FLOAT, and is always computed as a double. Minus
zero becomes zero, so whatever could tell the two apart gives up.
"""

from libc.math cimport (
    NAN, ceil, copysign, exp, fabs, floor, fmod, isfinite, ldexp, log, log10, nextafter, pow, sqrt,
    trunc,
)
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport strlen

from ..memory cimport Cursor, compare, same
from .characters cimport character_at, length_of, part_of, width_of
from .containers cimport entries_of, insert, look_up
from .model cimport *
from .texts cimport concatenated, search

from mapreduce.native.machine import conversions

cdef enum:
    LESS = 1
    SAME = 2
    GREATER = 4
    MOST_WORK = 1 << 29  # About a second. QuickJS then gets the input, and applies its own limit.
    MOST_SPREAD = 60000  # QuickJS refuses a call with many more arguments.

cdef enum:
    SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, POWER
    ITSELF, NEGATIVE, ABSOLUTE, FLOOR, CEILING, TRUNCATED, ROUNDED, ROOT, LOG, LOG_10, EXPONENTIAL
    SLICE, SUBSTRING, SUBSTR

cdef int64_t EXACT = 1LL << 53  # An integer beyond this crosses to QuickJS as a NumberLong.
cdef Apply python_str = (<Operation>conversions.OPERATIONS["str"]).apply
cdef Apply python_float = (<Operation>conversions.OPERATIONS["float"]).apply
cdef Apply python_fixed = (<Operation>conversions.OPERATIONS["fixed"]).apply


cdef inline Value word(const char* text) noexcept nogil:
    return spanning(TEXT, Cursor(<const uint8_t*>text, <const uint8_t*>text + strlen(text)), True)


cdef inline bint is_word(Value text, const char* wanted) noexcept nogil:
    return same(span_of(text), span_of(word(wanted)))


cdef inline bint is_double(Value value) noexcept nogil:
    return value.kind == FLOAT or value.kind == INTEGER and -EXACT <= value.integer <= EXACT


cdef inline bint is_nullish(Value value) noexcept nogil:
    return value.kind == MISSING or value.kind == NONE


cdef inline bint is_primitive(Value value) except -1 nogil:
    require(value.kind != OTHER)
    return value.kind <= BOOLEAN or value.kind == TEXT or is_double(value)


cdef inline Value number(double x) noexcept nogil:
    if fabs(x) < EXACT and x == <double><int64_t>x:
        return made(INTEGER, <int64_t>x)
    return real(x if x == x else NAN)


cdef inline double double_of(Value value) except? -1e300 nogil:
    """The mark of failure is a rare number, since Cython takes the GIL to check each one."""
    if value.kind == FLOAT:
        return value.number
    if is_whole(value) or value.kind == DATETIME:
        return <double>value.integer
    if is_nullish(value):
        return 0 if value.kind == NONE else NAN
    cdef Value parsed
    python_float(&value, 0, NULL, &parsed)
    return parsed.number


cdef int to_text(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value value = given[0]
    if value.kind == TEXT:
        out[0] = value
    elif value.kind == BOOLEAN:
        out[0] = word(b"true") if value.integer else word(b"false")
    elif is_nullish(value):
        out[0] = word(b"null") if value.kind == NONE else word(b"undefined")
    else:
        require(is_double(value))
        value = number(double_of(value))
        python_str(&value, 0, frame, out)
    return 0


cdef int undefined(Node* node, Frame* frame, Value* out) except -1 nogil:
    out[0] = made(MISSING, 0)
    return NEXT


cdef int expect(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The second operand has a bit for each kind that passes."""
    out[0] = given[0]
    return require(given[1].integer >> given[0].kind & 1)


cdef int has_truth(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    cdef Value value = given[0]
    cdef bint is_nan = value.kind == FLOAT and value.number != value.number
    out[0] = boolean((not is_primitive(value) or is_true(value) and not is_nan) == wanted)
    return 0


cdef int type_of(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef int kind = given[0].kind if is_primitive(given[0]) else NONE
    out[0] = (
        word(b"object") if kind == NONE
        else word(b"undefined") if kind == MISSING
        else word(b"boolean") if kind == BOOLEAN
        else word(b"string") if kind == TEXT
        else word(b"number")
    )
    return 0


cdef int add(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value[2] texts
    if given[0].kind <= FLOAT and given[1].kind <= FLOAT:
        out[0] = number(double_of(given[0]) + double_of(given[1]))
        return 0
    to_text(given, 0, frame, texts)
    to_text(given + 1, 0, frame, texts + 1)
    return concatenated(frame, texts, 2, NULL, out)


cdef int arithmetic(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef double a = double_of(given[0]), b = double_of(given[1])
    require(how != DIVIDE or b != 0)
    require(how != POWER or isfinite(b) and (a != 0 or b >= 0))
    out[0] = number(
        a - b if how == SUBTRACT
        else a * b if how == MULTIPLY
        else a / b if how == DIVIDE
        else fmod(a, b) if how == REMAINDER
        else pow(a, b)
    )
    return 0


cdef int of_a_number(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef double x = double_of(given[0])
    out[0] = number(
        x if how == ITSELF
        else -x if how == NEGATIVE
        else fabs(x) if how == ABSOLUTE
        else floor(x) if how == FLOOR
        else ceil(x) if how == CEILING
        else trunc(x) if how == TRUNCATED
        else floor(x) + (x - floor(x) >= 0.5) if how == ROUNDED
        else sqrt(x) if how == ROOT
        else log(x) if how == LOG
        else log10(x) if how == LOG_10
        else exp(x)
    )
    return 0


cdef int to_fixed(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef int64_t places = 0 if given[1].kind == UNSET else index_of(given[1])
    require(is_double(given[0]) and 0 <= places <= 6)
    cdef double x = double_of(number(double_of(given[0])))
    if fabs(fmod(ldexp(x, places + 1), 2)) == 1:  # Python takes a tie to even, and not outwards.
        require(fabs(x) < 1e9)
        x = nextafter(x, copysign(1e9, x))
    cdef Value[2] operands = [real(x), made(INTEGER, places)]
    return python_fixed(operands, 0, frame, out)


cdef inline Items* array_of(Frame* frame, Value value) except NULL nogil:
    require(value.kind == LIST)
    spend(frame, 4 * value.items.count)
    return value.items


cdef int total(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`Array.sum`."""
    cdef Items* items = array_of(frame, given[0])
    cdef uint32_t index = 1
    cdef double so_far
    cdef Value[2] operands
    out[0] = items.at[0] if items.count else made(NONE, 0)
    if items.count > 1 and is_number(out[0]) and is_number(items.at[1]):
        so_far = double_of(out[0])
        while index < items.count and is_number(items.at[index]):
            so_far += double_of(items.at[index])
            index += 1
        out[0] = number(so_far)
    for index in range(index, items.count):
        operands[0], operands[1] = out[0], items.at[index]
        add(operands, 0, frame, out)
    return 0


cdef int extreme(Value* given, int direction, Frame* frame, Value* out) except -1 nogil:
    """`Math.min` and `Math.max`, of an array of their arguments."""
    cdef Items* items = array_of(frame, given[0])
    cdef uint32_t index
    require(0 < items.count < MOST_SPREAD)
    cdef double x, best = double_of(items.at[0])
    for index in range(1, items.count):
        x = double_of(items.at[index])
        if x != x or direction * x > direction * best:
            best = x
    out[0] = number(best)
    return 0


cdef int sortable(Value* given, int as_numbers, Frame* frame, Value* out) except -1 nogil:
    """An array whose elements Python puts in the same order: all numbers, or all ASCII."""
    cdef Items* items = array_of(frame, given[0])
    cdef uint32_t index
    cdef Value item
    for index in range(items.count):
        item = items.at[index]
        require(is_double(item) if as_numbers else item.kind == TEXT and item.is_ascii)
    out[0] = given[0]
    return 0


cdef int compares(Value* given, int outcomes, Frame* frame, Value* out) except -1 nogil:
    cdef double a, b = 0
    if given[0].kind == TEXT and given[1].kind == TEXT:
        require(given[0].is_ascii or given[1].is_ascii)  # UTF-16 has an order of its own.
        frame.work += given[0].size
        a = compare(span_of(given[0]), span_of(given[1]))
    else:
        a, b = double_of(given[0]), double_of(given[1])
    out[0] = boolean(outcomes & (LESS if a < b else GREATER if a > b else SAME if a == b else 0))
    return 0


cdef inline bint are_identical(Frame* frame, Value left, Value right) except -1 nogil:
    if left.kind == TEXT and right.kind == TEXT:
        frame.work += left.size
        return same(span_of(left), span_of(right))
    if is_double(left) and is_double(right):
        return double_of(left) == double_of(right)
    if is_primitive(left) != is_primitive(right):
        return False
    require(is_primitive(left))  # The machine does not keep track of which object is which.
    return left.kind == right.kind and left.integer == right.integer


cdef int strictly_equal(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(are_identical(frame, given[0], given[1]) == wanted)
    return 0


cdef int loosely_equal(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    cdef Value left = given[0], right = given[1]
    require(is_primitive(left) + is_primitive(right))
    if is_nullish(left) or is_nullish(right):
        out[0] = boolean((is_nullish(left) and is_nullish(right)) == wanted)
    elif left.kind == right.kind == TEXT:
        strictly_equal(given, wanted, frame, out)
    else:
        require(left.kind != DATETIME and right.kind != DATETIME)
        out[0] = boolean((double_of(left) == double_of(right)) == wanted)
    return 0


cdef inline int64_t index_of(Value value) except? -999999999 nogil:
    if value.kind == FLOAT:
        value = number(value.number)
    require(value.kind == INTEGER and is_double(value))
    return value.integer


cdef inline int64_t index_named(Value name) except -2 nogil:
    """The array index that a name spells, or -1."""
    cdef int64_t index = 0
    cdef uint32_t at
    if not name.size or name.size > 10 or name.size > 1 and name.data[0] == c"0":
        return -1
    for at in range(name.size):
        if not c"0" <= name.data[at] <= c"9":
            return -1
        index = 10 * index + name.data[at] - c"0"
    require(index < 1LL << 31)
    return index


cdef inline bint is_special(Value name) noexcept nogil:
    """Whether a name may be `__proto__` or one of its kin."""
    return name.size > 8 and name.data[0] == c"_" and name.data[1] == c"_"


cdef bint is_inherited(Value name) noexcept nogil:
    return (
        is_special(name) or is_word(name, b"constructor") or is_word(name, b"toString")
        or is_word(name, b"valueOf") or is_word(name, b"hasOwnProperty")
        or is_word(name, b"toLocaleString") or is_word(name, b"isPrototypeOf")
        or is_word(name, b"propertyIsEnumerable")
    )


cdef int get(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value owner = given[0], key = given[1]
    cdef int64_t index
    if is_mapping(owner):
        if key.kind != TEXT:
            to_text(given + 1, 0, frame, &key)
        if not look_up(frame, owner, key, out):
            require(not is_inherited(key))
            out[0] = made(MISSING, 0)
        return 0
    require(owner.kind == LIST or owner.kind == TEXT)
    cdef int64_t length = owner.items.count if owner.kind == LIST else units_in(frame, owner)
    if key.kind == TEXT and is_word(key, b"length"):
        out[0] = made(INTEGER, length)
        return 0
    index = index_named(key) if key.kind == TEXT else index_of(key)
    require(index >= 0)
    if index >= length:
        out[0] = made(MISSING, 0)
    elif owner.kind == LIST:
        out[0] = owner.items.at[index]
    else:
        require(owner.is_ascii)
        out[0] = part_of(owner, owner.data + index, owner.data + index + 1)
    return 0


cdef int64_t units_in(Frame* frame, Value text) noexcept nogil:
    """The length in UTF-16."""
    cdef int64_t length = length_of(text)
    cdef uint32_t at
    if not text.is_ascii:
        frame.work += text.size
        for at in range(text.size):
            length += text.data[at] >= 0xF0
    return length


cdef int put(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Value owner = given[0], name
    cdef int64_t index
    require((owner.kind == DICT or owner.kind == LIST) and not owner.items.is_frozen)
    out[0] = given[2]
    if owner.kind == DICT:
        to_text(given + 1, 0, frame, &name)
        require(not is_special(name))
        return insert(frame, owner.items, name, given[2])
    index = index_of(given[1])
    require(0 <= index <= owner.items.count)  # So an array never has a hole.
    if index == owner.items.count:
        return append(frame, owner.items, given[2])
    owner.items.at[index] = given[2]
    return 0


cdef int has(Value* given, int is_own, Frame* frame, Value* out) except -1 nogil:
    """`hasOwnProperty`, and `in`, whose operands come the other way round."""
    cdef Value owner = given[not is_own], name, ignored
    to_text(given + is_own, 0, frame, &name)
    require(not is_inherited(name))
    require(not is_own or not look_up(frame, owner, word(b"hasOwnProperty"), &ignored))
    out[0] = boolean(look_up(frame, owner, name, &ignored))
    return 0


cdef Items* ordered_entries(Frame* frame, Value mapping) except NULL nogil:
    """A copy of an object's entries, in which names that spell indexes come first, by value."""
    cdef Items* entries = entries_of(frame, mapping)
    cdef Items* ordered = new_items(frame, entries.count)
    cdef size_t at, to
    cdef int64_t index
    for at in range(0, <size_t>entries.count, 2):
        index, to = index_named(entries.at[at]), at
        while index >= 0 and to and not 0 <= index_named(ordered.at[to - 2]) < index:
            ordered.at[to], ordered.at[to + 1] = ordered.at[to - 2], ordered.at[to - 1]
            to -= 2
        require(at - to < 4096)  # Sorting by insertion is for small objects.
        ordered.at[to], ordered.at[to + 1] = entries.at[at], entries.at[at + 1]
    ordered.count = entries.count
    return ordered


cdef int properties(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The properties of an object or an array, as a dict in the order that a loop meets them."""
    cdef uint32_t index
    cdef Value name, position
    if given[0].kind != LIST:
        out[0] = holding(DICT, ordered_entries(frame, given[0]))
        return 0
    out[0] = holding(DICT, new_items(frame, 2 * <size_t>given[0].items.count))
    for index in range(given[0].items.count):
        position = made(INTEGER, index)
        to_text(&position, 0, frame, &name)
        append(frame, out.items, name)
        append(frame, out.items, given[0].items.at[index])
    return 0


cdef int position_in(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`indexOf`. It gives up on a NaN, so that it can serve `includes` too."""
    cdef Value whole = given[0]
    cdef Py_ssize_t index
    out[0] = made(INTEGER, -1)
    if whole.kind == TEXT:
        out.integer = search(frame, span_of(whole), given[1])
        if out.integer > 0:
            out.integer = units_in(frame, part_of(whole, whole.data, whole.data + out.integer))
        return 0
    require(given[1].kind != FLOAT or given[1].number == given[1].number)
    for index in range(array_of(frame, whole).count):
        if are_identical(frame, whole.items.at[index], given[1]):
            out.integer = index
            break
    return 0


cdef inline int64_t bound(Value given, int64_t length, bint wraps) except -1 nogil:
    cdef int64_t index = length if given.kind == UNSET else index_of(given)
    return max(0, index + length if index < 0 and wraps else min(index, length))


cdef int sliced(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef Value whole = given[0]
    require(whole.kind == TEXT and whole.is_ascii or whole.kind == LIST and how == SLICE)
    cdef int64_t index, length = whole.size if whole.kind == TEXT else whole.items.count
    cdef int64_t start = 0 if given[1].kind == UNSET else bound(given[1], length, how != SUBSTRING)
    cdef int64_t stop = bound(given[2], length, how == SLICE)
    if how == SUBSTR:
        stop = min(start + stop, length)
    elif stop < start:
        start, stop = stop if how == SUBSTRING else start, start
    if whole.kind == TEXT:
        out[0] = part_of(whole, whole.data + start, whole.data + stop)
        return 0
    out[0] = holding(LIST, new_items(frame, stop - start))
    for index in range(start, stop):
        append(frame, out.items, whole.items.at[index])
    return 0


cdef int join(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Items* items = array_of(frame, given[0])
    cdef Value* texts = new_items(frame, items.count).at
    cdef Value between = word(b",") if given[1].kind == UNSET else given[1]
    cdef uint32_t index
    require(between.kind == TEXT)
    for index in range(items.count):
        texts[index] = word(b"")
        if not is_nullish(items.at[index]):
            to_text(items.at + index, 0, frame, texts + index)
    return concatenated(frame, texts, items.count, &between, out)


cdef int settled_text(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Text whose characters are each one unit, with the same cases in any recent Unicode."""
    cdef Cursor rest = span_of(given[0])
    cdef uint32_t code
    require(given[0].kind == TEXT)
    while not given[0].is_ascii and rest.at < rest.end:
        code = character_at(rest.at)
        require(
            code < 0x180 or 0x370 <= code < 0x530 or 0x2000 <= code < 0x2100
            or 0x3000 <= code < 0xA000
        )
        rest.at += width_of(rest.at[0])
    out[0] = given[0]
    return 0


cdef int arriving(Value* given, int depth, Frame* frame, Value* out) except -1 nogil:
    """Check that a key or a value, which Python may have made, would reach QuickJS as it is."""
    cdef Value value = given[0]
    cdef Value* part
    cdef uint32_t index
    if value.kind == LIST or value.kind == DICT:
        require(depth < DEEPEST)
        for index in range(value.items.count):
            part = value.items.at + index
            if part.kind != TEXT:
                require(value.kind == LIST or index % 2)
                if part.kind > DATETIME:
                    arriving(part, depth + 1, frame, out)
    else:
        require(value.kind <= DATETIME or TEXT <= value.kind <= OBJECT_ID or value.kind == ENCODED)
    out[0] = value
    return 0


cdef int leaving(Value* given, int depth, Frame* frame, Value* out) except -1 nogil:
    """A copy of a value, as it would come back from QuickJS."""
    cdef Value value = given[0]
    cdef uint32_t index
    cdef Items* parts
    if value.kind == LIST:
        require(depth < DEEPEST)
        parts = new_items(frame, value.items.count)
        parts.count = value.items.count
        for index in range(parts.count):
            leaving(value.items.at + index, depth + 1, frame, parts.at + index)
        value = holding(LIST, parts)
    elif is_mapping(value):
        require(depth < DEEPEST)
        parts = ordered_entries(frame, value)
        for index in range(parts.count // 2):
            leaving(parts.at + 2 * index + 1, depth + 1, frame, parts.at + 2 * index + 1)
        value = holding(DICT, parts)
    elif is_double(value):
        value = number(double_of(value))
    elif value.kind == INTEGER or value.kind == MISSING:
        value.kind = LONG if value.kind == INTEGER else NONE
    out[0] = value
    return 0


cdef int turn(Node* node, Frame* frame, Value* out) except -1 nogil:
    """Count a loop's turn, whose work is this node's value, and all work since the turn before.

    The operand is a variable. It holds the sum, and in its size how the frame's work last stood.
    """
    cdef Value* tally = frame.variables + node.operands.slot
    frame.work += node.value.integer
    tally.integer += frame.work - tally.size if frame.work >= tally.size else 1 << 24
    tally.size = frame.work
    return require(tally.integer < MOST_WORK)


OPERATIONS = {
    "js no value": form(undefined, 0, 0),
    "js turn": form(turn, 1, 1),
    "js expect": function(expect, 2, 2),
    "js arriving": function(arriving, 1, 1),
    "js leaving": function(leaving, 1, 1),
    "js Boolean": function(has_truth, 1, 1, True),
    "js !": function(has_truth, 1, 1, False),
    "js typeof": function(type_of, 1, 1),
    "js String": function(to_text, 1, 1),
    "js Number": function(of_a_number, 1, 1, ITSELF),
    "js negative": function(of_a_number, 1, 1, NEGATIVE),
    "js +": function(add, 2, 2),
    "js -": function(arithmetic, 2, 2, SUBTRACT),
    "js *": function(arithmetic, 2, 2, MULTIPLY),
    "js /": function(arithmetic, 2, 2, DIVIDE),
    "js %": function(arithmetic, 2, 2, REMAINDER),
    "js **": function(arithmetic, 2, 2, POWER),
    "js <": function(compares, 2, 2, LESS),
    "js <=": function(compares, 2, 2, LESS | SAME),
    "js >": function(compares, 2, 2, GREATER),
    "js >=": function(compares, 2, 2, GREATER | SAME),
    "js ===": function(strictly_equal, 2, 2, True),
    "js !==": function(strictly_equal, 2, 2, False),
    "js ==": function(loosely_equal, 2, 2, True),
    "js !=": function(loosely_equal, 2, 2, False),
    "js in": function(has, 2, 2, False),
    "js get": function(get, 2, 2),
    "js put": function(put, 3, 3),
    "js properties": function(properties, 1, 1),
    "js settled text": function(settled_text, 1, 1),
    "js sortable text": function(sortable, 1, 1, False),
    "js sortable numbers": function(sortable, 1, 1, True),
    "js min": function(extreme, 1, 1, -1),
    "js max": function(extreme, 1, 1, 1),
    "js Array.sum": function(total, 1, 1),
    "js Math.abs": function(of_a_number, 1, 1, ABSOLUTE),
    "js Math.floor": function(of_a_number, 1, 1, FLOOR),
    "js Math.ceil": function(of_a_number, 1, 1, CEILING),
    "js Math.trunc": function(of_a_number, 1, 1, TRUNCATED),
    "js Math.round": function(of_a_number, 1, 1, ROUNDED),
    "js Math.sqrt": function(of_a_number, 1, 1, ROOT),
    "js Math.log": function(of_a_number, 1, 1, LOG),
    "js Math.log10": function(of_a_number, 1, 1, LOG_10),
    "js Math.exp": function(of_a_number, 1, 1, EXPONENTIAL),
    "js Math.pow": function(arithmetic, 2, 2, POWER),
    "js .hasOwnProperty": function(has, 2, 2, True),
    "js .indexOf": function(position_in, 2, 2),
    "js .slice": function(sliced, 1, 3, SLICE),
    "js .substring": function(sliced, 1, 3, SUBSTRING),
    "js .substr": function(sliced, 1, 3, SUBSTR),
    "js .join": function(join, 1, 2),
    "js .toFixed": function(to_fixed, 1, 2),
}
