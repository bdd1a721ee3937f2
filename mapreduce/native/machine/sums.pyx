"""Sums and means, each rounded as Python rounds it."""

from cpython.version cimport PY_VERSION_HEX
from libc.math cimport fabs, fma, isfinite, signbit
from libc.stdint cimport int64_t, uint32_t

from .containers cimport iterated
from .model cimport *
from .numeric cimport converted, give_real


cdef int total(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`sum`. It adds integers up to the first float, and from there on floats."""
    cdef Items* items = iterated(frame, given[0])
    cdef Value start = made(INTEGER, 0) if given[1].kind == UNSET else given[1]
    if start.kind == FLOAT:
        return total_of_reals(items, 0, start.number, out)
    require(start.kind == INTEGER)
    cdef int64_t whole = whole_of(start)
    cdef uint32_t index = 0
    cdef bint is_plain = whole == <long>whole
    while index < items.count and is_whole(items.at[index]):
        whole = whole_of(made(INTEGER, whole + whole_of(items.at[index])))
        is_plain &= items.at[index].kind != LONG and whole == <long>whole
        is_plain &= items.at[index].integer == <long>items.at[index].integer
        index += 1
    if index == items.count:
        out[0] = made(INTEGER, whole)
        return 0
    # After an integer that is not a plain C long, Python's sum does not compensate.
    require(items.at[index].kind == FLOAT and (is_plain or PY_VERSION_HEX < 0x030C0000))
    return total_of_reals(items, index + 1, <double>whole + items.at[index].number, out)


cdef int total_of_reals(Items* items, uint32_t first, double so_far, Value* out) except -1 nogil:
    """From 3.12 Python keeps what each float's addition loses, and from 3.14 each integer's too."""
    cdef double number, rounded_sum, lost = 0
    cdef uint32_t index
    cdef Value item
    for index in range(first, items.count):
        item = items.at[index]
        converted(item, &number)
        rounded_sum = so_far + number
        if PY_VERSION_HEX >= (0x030C0000 if item.kind == FLOAT else 0x030E0000):
            if fabs(so_far) >= fabs(number):
                lost += (so_far - rounded_sum) + number
            else:
                lost += (number - rounded_sum) + so_far
        elif item.kind != FLOAT:
            require(item.integer == <long>item.integer)
        so_far = rounded_sum
    return give_real(so_far + lost if lost != 0 and isfinite(lost) else so_far, out)


cdef int add_exactly(Exact* sum, double number) except -1 nogil:
    cdef int index, kept = 0
    cdef double rounded, part, lost
    for index in range(sum.count):
        part = sum.parts[index]
        rounded = number + part
        if fabs(number) < fabs(part):
            number, part = part, number
        lost = part - (rounded - number)
        if lost != 0:
            sum.parts[kept] = lost
            kept += 1
        number = rounded
    require(isfinite(number) and kept < MOST_PARTS)
    sum.parts[kept] = number
    sum.count = kept + (number != 0)
    return 0


cdef double nearest(Exact* sum) noexcept nogil:
    cdef double rounded = 0, before, lost = 0
    cdef int index = sum.count
    while index and lost == 0:
        index -= 1
        before, rounded = rounded, rounded + sum.parts[index]
        lost = sum.parts[index] - (rounded - before)
    # What looked like a tie is none if the smaller parts lean the same way.
    if index and (lost < 0) == (sum.parts[index - 1] < 0):
        if (rounded + 2 * lost) - rounded == 2 * lost:
            return rounded + 2 * lost
    return rounded


cdef int add_all(Exact* sum, Items* items) except -1 nogil:
    cdef uint32_t index
    cdef double number
    sum.count = 0
    for index in range(items.count):
        exactly(items.at[index], &number)
        require(number != 0 or not signbit(number))  # Pythons differ on the sum of minus zeros.
        add_exactly(sum, number)
    return 0


cdef int exact_total(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`math.fsum`."""
    cdef Exact sum
    add_all(&sum, iterated(frame, given[0]))
    return give_real(nearest(&sum), out)


cdef int mean(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """`statistics.mean`, which rounds only once, and gives an integer for integers if it can."""
    cdef Items* items = iterated(frame, given[0])
    cdef double count = items.count
    cdef bint has_float = False
    cdef uint32_t index
    cdef Exact sum
    require(items.count)
    for index in range(items.count):
        require(items.at[index].kind != LONG)
        has_float |= items.at[index].kind == FLOAT
    add_all(&sum, items)
    cdef double guess = nearest(&sum) / count
    require(not sum.count or 1e-200 < fabs(guess) < (1e200 if has_float else 2.0 ** 52 / count))
    cdef volatile double product = guess * count  # Or the C compiler may fuse it with what follows.
    add_exactly(&sum, -product)
    add_exactly(&sum, -fma(guess, count, -product))
    if not sum.count:
        has_float = has_float or guess != <int64_t>guess
        out[0] = real(guess) if has_float else made(INTEGER, <int64_t>guess)
        return 0
    cdef double step = nearest(&sum) / count
    if items.count & (items.count - 1) == 0:  # Dividing by a power of two has lost nothing.
        return give_real(guess, out)
    # The step is itself rounded, so a slightly different one must lead to the same double.
    require(guess + step * 0.999999 == guess + step * 1.000001)
    return give_real(guess + step, out)


OPERATIONS = {
    "sum": function(total, 1, 2),
    "fsum": function(exact_total, 1, 1),
    "mean": function(mean, 1, 1),
}
