"""Between text and numbers, dates or ids. None of this depends on the locale."""

from libc.math cimport fabs, signbit, trunc
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..dates cimport Civil, civil_at
from ..memory cimport Cursor
from .model cimport *
from .numeric cimport power_of_ten, scaled

cdef enum:
    ROOM = 48  # For any number, date or id.
    MOST_DIGITS = 15  # No two decimals of this many digits are nearest to the same double.


cdef uint8_t* put_digits(uint8_t* at, uint64_t number, int fewest) noexcept nogil:
    """Write at least `fewest` digits, and return their end."""
    cdef int index, count = 1
    cdef uint64_t rest = number // 10
    while rest:
        rest, count = rest // 10, count + 1
    count = max(count, fewest)
    for index in range(count - 1, -1, -1):
        at[index], number = c"0" + number % 10, number // 10
    return at + count


cdef inline uint8_t* put_marked(
    uint8_t* at, uint8_t mark, uint64_t number, int digits
) noexcept nogil:
    at[0] = mark
    return put_digits(at + 1, number, digits)


cdef uint8_t* put_whole(uint8_t* at, int64_t number) noexcept nogil:
    if number < 0:
        return put_marked(at, c"-", 0 - <uint64_t>number, 1)
    return put_digits(at, number, 1)


cdef uint8_t* put_fixed(uint8_t* at, double units, int places) noexcept nogil:
    """Write `units / 10 ** places`."""
    cdef int index
    if signbit(units):
        at[0], at = c"-", at + 1
    at = put_digits(at, <uint64_t>fabs(units), places + 1)
    if not places:
        return at
    for index in range(places):
        at[-index] = at[-index - 1]
    at[-places] = c"."
    return at + 1


cdef uint8_t* put_shortest(uint8_t* at, Value value) except NULL nogil:
    """A float's repr, if that has no exponent and few enough digits."""
    cdef double units
    cdef int places = 1
    require(value.number == 0 or fabs(value.number) >= 1e-4)
    while True:
        scaled(value, places, &units)
        require(fabs(units) < power_of_ten(MOST_DIGITS))
        if units / power_of_ten(places) == value.number:
            return put_fixed(at, units, places)
        places += 1


cdef uint8_t* put_time(uint8_t* at, Value value, uint8_t between) noexcept nogil:
    cdef Civil civil = civil_at(value.integer)
    at = put_digits(at, civil.year, 4)
    at = put_marked(at, c"-", civil.month, 2)
    at = put_marked(at, c"-", civil.day, 2)
    if value.kind == DATE:
        return at
    at = put_marked(at, between, civil.millis // 3600000, 2)
    at = put_marked(at, c":", civil.millis // 60000 % 60, 2)
    at = put_marked(at, c":", civil.millis // 1000 % 60, 2)
    return put_marked(at, c".", civil.millis % 1000 * 1000, 6) if civil.millis % 1000 else at


cdef uint8_t* put_word(uint8_t* at, const char* word) noexcept nogil:
    while word[0]:
        at[0], at, word = word[0], at + 1, word + 1
    return at


cdef uint8_t* put_plainly(uint8_t* at, Value value) except NULL nogil:
    cdef const char* hexadecimal = b"0123456789abcdef"
    cdef int index
    if value.kind == INTEGER or value.kind == LONG:
        return put_whole(at, value.integer)
    if value.kind == FLOAT:
        return put_shortest(at, value)
    if value.kind == DATETIME or value.kind == DATE:
        return put_time(at, value, c" ")
    if value.kind == NONE:
        return put_word(at, b"None")
    if value.kind == BOOLEAN:
        return put_word(at, b"True") if value.integer else put_word(at, b"False")
    require(value.kind == OBJECT_ID)
    for index in range(24):
        at[index] = hexadecimal[value.data[index // 2] >> (0 if index % 2 else 4) & 15]
    return at + 24


cdef inline int give_text(uint8_t* start, uint8_t* end, Value* out) noexcept nogil:
    out[0] = spanning(TEXT, Cursor(start, end), True)
    return 0


cdef int to_text(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    if given[0].kind == TEXT:
        out[0] = given[0]
        return 0
    cdef uint8_t* at = <uint8_t*>allocate(frame, ROOM)
    return give_text(at, put_plainly(at, given[0]), out)


cdef int to_digits(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The format `d`."""
    cdef uint8_t* at = <uint8_t*>allocate(frame, ROOM)
    require(is_whole(given[0]))
    return give_text(at, put_whole(at, given[0].integer), out)


cdef int to_fixed(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """The format `f`, with so many places."""
    cdef uint8_t* at = <uint8_t*>allocate(frame, ROOM)
    cdef double units
    scaled(given[0], given[1].integer, &units)
    return give_text(at, put_fixed(at, units, given[1].integer), out)


cdef int with_commas(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Part the thousands in what `digits` or `fixed` has written."""
    cdef Cursor text = span_of(given[0])
    cdef uint8_t* start = <uint8_t*>allocate(frame, 2 * ROOM)
    cdef uint8_t* at = start
    cdef const uint8_t* point = text.at
    while point < text.end and point[0] != c".":
        point += 1
    while text.at < text.end:
        at[0], at, text.at = text.at[0], at + 1, text.at + 1
        if text.at < point and (point - text.at) % 3 == 0 and at[-1] != c"-":
            at[0], at = c",", at + 1
    return give_text(start, at, out)


cdef int to_iso(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef uint8_t* at = <uint8_t*>allocate(frame, ROOM)
    require(given[0].kind == DATETIME or given[0].kind == DATE)
    return give_text(at, put_time(at, given[0], c"T"), out)


cdef struct Decimal:
    int64_t digits
    int count, places
    bint is_negative, has_point


cdef int read_decimal(Value text, Decimal* out) except -1 nogil:
    """Read a sign, digits and perhaps a point, with perhaps spaces around them."""
    cdef Cursor rest = span_of(text)
    require(text.kind == TEXT and text.size < 256)
    while rest.at < rest.end and is_blank(rest.at[0]):
        rest.at += 1
    while rest.at < rest.end and is_blank(rest.end[-1]):
        rest.end -= 1
    require(rest.at < rest.end)
    out[0] = Decimal(0, 0, 0, rest.at[0] == c"-", False)
    rest.at += out.is_negative or rest.at[0] == c"+"
    while rest.at < rest.end:
        if rest.at[0] == c"." and not out.has_point:
            out.has_point = True
        else:
            require(c"0" <= rest.at[0] <= c"9" and out.count < 18)
            out.digits = 10 * out.digits + rest.at[0] - c"0"
            out.count += 1
            out.places += out.has_point
        rest.at += 1
    return require(out.count)


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == c" " or 9 <= byte <= 13


cdef int to_int(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Decimal decimal
    if given[0].kind == FLOAT:
        require(fabs(given[0].number) < 2.0 ** 62)
        out[0] = made(INTEGER, <int64_t>trunc(given[0].number))
    elif is_whole(given[0]):
        out[0] = made(INTEGER, given[0].integer)
    else:
        read_decimal(given[0], &decimal)
        require(not decimal.has_point)
        out[0] = made(INTEGER, -decimal.digits if decimal.is_negative else decimal.digits)
    return 0


cdef int to_float(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef Decimal decimal
    cdef double number
    if is_number(given[0]):
        out[0] = given[0] if given[0].kind == FLOAT else real(<double>given[0].integer)
        return 0
    read_decimal(given[0], &decimal)
    exactly(made(INTEGER, decimal.digits), &number)
    number /= power_of_ten(decimal.places)  # Both are exact, so the quotient is rounded only once.
    out[0] = real(-number if decimal.is_negative else number)
    return 0


OPERATIONS = {
    "str": function(to_text, 1, 1),
    "digits": function(to_digits, 1, 1),
    "fixed": function(to_fixed, 2, 2),
    "with_commas": function(with_commas, 1, 1),
    ".isoformat": function(to_iso, 1, 1),
    "int": function(to_int, 1, 1),
    "float": function(to_float, 1, 1),
}
