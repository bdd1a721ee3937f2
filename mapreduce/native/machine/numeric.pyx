"""Python's arithmetic, to the last bit. An integer near 64 bits gives up, and so does a NaN."""

from libc.math cimport (
    ceil, copysign, exp, fabs, floor, fma, fmod, isfinite, isnan, log, log10, nearbyint, pow, sqrt,
    trunc,
)
from libc.stdint cimport int64_t

from ..dates cimport MILLIS_IN_DAY, fits_datetime
from .containers cimport extend_by, iterated
from .model cimport *
from .texts cimport concatenated

cdef enum:
    QUOTIENT, REMAINDER
    AND, OR, XOR, SHIFT_RIGHT
    NEGATIVE, POSITIVE, ABSOLUTE
    FLOOR, CEILING, TRUNCATED
    SQUARE_ROOT, LOGARITHM, LOGARITHM_10, EXPONENTIAL

cdef double LARGEST_WHOLE = 2.0 ** 62


cdef inline int give_whole(double number, Value* out) except -1 nogil:
    require(fabs(number) < LARGEST_WHOLE)
    out[0] = made(INTEGER, <int64_t>number)
    return 0


cdef int add(Value* given, int sign, Frame* frame, Value* out) except -1 nogil:
    cdef Value left = given[0], right = given[1]
    cdef double a, b
    if is_whole(left) and is_whole(right):
        out[0] = made(INTEGER, whole_of(left) + sign * whole_of(right))
        return 0
    if is_number(left):
        converted(left, &a)
        converted(right, &b)
        return give_real(a + b if sign > 0 else a - b, out)
    if DATETIME <= left.kind <= DURATION:
        return add_times(left, right, sign, out)
    require(sign > 0 and left.kind == right.kind)
    if left.kind == TEXT:
        return concatenated(frame, given, 2, NULL, out)
    require(is_sequence(left))
    out[0] = holding(left.kind, new_items(frame, <size_t>left.items.count + right.items.count))
    extend_by(frame, out.items, left.items)
    return extend_by(frame, out.items, right.items)


cdef int add_times(Value left, Value right, int sign, Value* out) except -1 nogil:
    if right.kind != DURATION:
        require(sign < 0 and left.kind == right.kind)
        out[0] = made(DURATION, left.integer - right.integer)
        return 0
    out[0] = made(left.kind, left.integer + sign * right.integer)
    return require(
        fits_datetime(out.integer) and (left.kind != DATE or right.integer % MILLIS_IN_DAY == 0)
    )


cdef int add_in_place(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    if given[0].kind != LIST:
        return add(given, 1, frame, out)
    require(not given[0].items.is_frozen)
    out[0] = given[0]
    return extend_by(frame, out.items, iterated(frame, given[1]))


cdef int multiply(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef double a, b
    converted(given[0], &a)
    converted(given[1], &b)
    if given[0].kind == FLOAT or given[1].kind == FLOAT:
        return give_real(a * b, out)
    require(fabs(a * b) < LARGEST_WHOLE)
    out[0] = made(INTEGER, given[0].integer * given[1].integer)
    return 0


cdef int divide(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef double a, b
    exactly(given[0], &a)
    exactly(given[1], &b)
    require(b != 0)
    return give_real(a / b, out)


cdef int divide_down(Value* given, int wanted, Frame* frame, Value* out) except -1 nogil:
    """`//` and `%`, whose remainder has the divisor's sign."""
    if not (is_whole(given[0]) and is_whole(given[1])):
        return divide_reals_down(given, wanted, out)
    cdef int64_t a = whole_of(given[0]), b = whole_of(given[1])
    require(b != 0)
    cdef bint overshoots = a % b != 0 and (a < 0) != (b < 0)
    out[0] = made(INTEGER, a // b - overshoots if wanted == QUOTIENT else a % b + overshoots * b)
    return 0


cdef int divide_reals_down(Value* given, int wanted, Value* out) except -1 nogil:
    cdef double a, b
    converted(given[0], &a)
    converted(given[1], &b)
    require(b != 0 and isfinite(a) and isfinite(b))
    cdef double rest = fmod(a, b), times = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        rest, times = rest + b, times - 1
    if wanted == REMAINDER:
        return give_real(rest if rest != 0 else copysign(0, b), out)
    if times == 0:
        return give_real(copysign(0, a / b), out)
    return give_real(floor(times) + 1 if times - floor(times) > 0.5 else floor(times), out)


cdef int power(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef double a, b
    cdef int64_t count
    converted(given[0], &a)
    converted(given[1], &b)
    cdef double result = pow(a, b)
    require(isfinite(a) and isfinite(b) and isfinite(result))
    if given[0].kind == FLOAT or given[1].kind == FLOAT or b < 0:
        return give_real(result, out)
    require(fabs(result) < LARGEST_WHOLE and b < 64)
    out[0] = made(INTEGER, 1)
    for count in range(given[1].integer):
        out.integer *= given[0].integer
    return 0


cdef int bitwise(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef int64_t a = whole_of(given[0]), b = whole_of(given[1])
    if how == SHIFT_RIGHT:
        require(0 <= b < 64)
        out[0] = made(INTEGER, a >> b)
    else:
        out[0] = made(
            BOOLEAN if given[0].kind == BOOLEAN and given[1].kind == BOOLEAN else INTEGER,
            a & b if how == AND else a | b if how == OR else a ^ b,
        )
    return 0


cdef int signed(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef double number = given[0].number
    if given[0].kind == FLOAT:
        number = fabs(number) if how == ABSOLUTE else -number if how == NEGATIVE else number
        return give_real(number, out)
    cdef int64_t whole = whole_of(given[0])
    out[0] = made(INTEGER, -whole if how == NEGATIVE or how == ABSOLUTE and whole < 0 else whole)
    return 0


cdef int to_whole(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef double number = given[0].number
    if given[0].kind != FLOAT:
        return signed(given, POSITIVE, frame, out)
    number = floor(number) if how == FLOOR else ceil(number) if how == CEILING else trunc(number)
    return give_whole(number, out)


cdef double power_of_ten(int64_t exponent) except -1 nogil:
    """Only those that a double holds exactly."""
    cdef double result = 1
    cdef int64_t count
    require(0 <= exponent <= 22)
    for count in range(exponent):
        result *= 10
    return result


cdef int scaled(Value number, int64_t places, double* out) except -1 nogil:
    """The whole number nearest to the exact `number * 10 ** places`, with ties going to even."""
    cdef double factor = power_of_ten(places), value
    exactly(number, &value)
    # Volatile, or the C compiler may fuse this product with the subtraction below.
    cdef volatile double product = value * factor
    require(fabs(product) < 2.0 ** 52)
    cdef double lost = fma(value, factor, -product)
    out[0] = nearbyint(product)
    if fabs(product - out[0]) == 0.5 and lost != 0:  # The product's rounding made this tie.
        out[0] = ceil(product) if lost > 0 else floor(product)
    return 0


cdef int rounded(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef bint has_places = given[1].kind != UNSET and given[1].kind != NONE
    cdef int64_t places = whole_of(given[1]) if has_places else 0
    cdef double number
    if places < 0:
        return rounded_to_tens(given[0], -places, out)
    if given[0].kind != FLOAT:
        return signed(given, POSITIVE, frame, out)
    scaled(given[0], places, &number)
    return give_real(number / power_of_ten(places), out) if has_places else give_whole(number, out)


cdef int rounded_to_tens(Value value, int64_t zeros, Value* out) except -1 nogil:
    cdef double number, unit = power_of_ten(zeros)
    exactly(value, &number)
    require(fabs(number) < 1e15 and zeros <= 15)
    cdef double rest = fmod(fabs(number), unit), below = fabs(number) - rest
    cdef bint goes_up = 2 * rest > unit or 2 * rest == unit and fmod(below, 2 * unit) != 0
    number = copysign(below + unit if goes_up else below, number)
    return give_real(number, out) if value.kind == FLOAT else give_whole(number, out)


cdef int elementary(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef double x
    exactly(given[0], &x)
    out[0] = real(
        sqrt(x) if how == SQUARE_ROOT
        else log(x) if how == LOGARITHM
        else log10(x) if how == LOGARITHM_10
        else exp(x)
    )
    return require(isfinite(out.number))


cdef int is_nan(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef double number
    converted(given[0], &number)
    out[0] = boolean(isnan(number))
    return 0


OPERATIONS = {
    "+": function(add, 2, 2, 1),
    "-": function(add, 2, 2, -1),
    "+=": function(add_in_place, 2, 2),
    "*": function(multiply, 2, 2),
    "/": function(divide, 2, 2),
    "//": function(divide_down, 2, 2, QUOTIENT),
    "%": function(divide_down, 2, 2, REMAINDER),
    "**": function(power, 2, 2),
    "&": function(bitwise, 2, 2, AND),
    "|": function(bitwise, 2, 2, OR),
    "^": function(bitwise, 2, 2, XOR),
    ">>": function(bitwise, 2, 2, SHIFT_RIGHT),
    "negative": function(signed, 1, 1, NEGATIVE),
    "positive": function(signed, 1, 1, POSITIVE),
    "abs": function(signed, 1, 1, ABSOLUTE),
    "floor": function(to_whole, 1, 1, FLOOR),
    "ceil": function(to_whole, 1, 1, CEILING),
    "trunc": function(to_whole, 1, 1, TRUNCATED),
    "round": function(rounded, 1, 2),
    "sqrt": function(elementary, 1, 1, SQUARE_ROOT),
    "log": function(elementary, 1, 1, LOGARITHM),
    "log10": function(elementary, 1, 1, LOGARITHM_10),
    "exp": function(elementary, 1, 1, EXPONENTIAL),
    "isnan": function(is_nan, 1, 1),
}
