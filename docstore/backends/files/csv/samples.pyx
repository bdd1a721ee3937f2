"""Boil a table down for the survey: of the cells that plainly have one shape, the first will do."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t

from mapreduce.native.memory cimport Buffer, Cursor, extend, release, text_of

from ..iso_dates cimport read_date
from ..json_tokens cimport MOST_DIGITS, Text, is_digit
from .scanner cimport Scanner, spells

cdef enum Shape:
    UNCLEAR, WORD, BOOLEAN, DATE, CODE, INTEGER, FLOAT, FLOAT_OR_THOUSANDS, SHAPES

cdef struct Sample:
    Cursor cell
    Py_ssize_t column, offset, count


def samples_of(Scanner rows not None):
    """For each column, its samples' counts and their first rows' offsets, both by cell. Or None."""
    # For each column and shape, one more than the number of its sample.
    cdef Py_ssize_t* known = <Py_ssize_t*>PyMem_Calloc(rows.width * SHAPES + 1, sizeof(Py_ssize_t))
    cdef Buffer found = Buffer(NULL, 0, 0)
    cdef Py_ssize_t number
    cdef Sample sample
    cdef dict counts, offsets
    try:
        if known == NULL:
            raise MemoryError()
        with nogil:
            while rows.next_row():
                for number in range(rows.width):
                    sample = Sample(rows.cells[number], number, rows.offset, 1)
                    if sample.cell.at < sample.cell.end:
                        add(&found, known + number * SHAPES, sample)
        if rows.has_given_up:
            return None
        columns = [({}, {}) for _ in range(rows.width)]
        for number in range(found.size // sizeof(Sample)):
            sample = (<Sample*>found.data)[number]
            cell, (counts, offsets) = text_of(sample.cell), columns[sample.column]
            counts[cell] = counts.get(cell, 0) + sample.count
            offsets.setdefault(cell, sample.offset)
        return columns
    finally:
        release(&found)
        PyMem_Free(known)


cdef inline int add(Buffer* found, Py_ssize_t* known, Sample sample) except -1 nogil:
    cdef Shape shape = shape_of(sample.cell)
    if shape != UNCLEAR and known[<int>shape]:
        (<Sample*>found.data)[known[<int>shape] - 1].count += 1
    else:
        (<Sample*>extend(found, sizeof(Sample)))[0] = sample
        known[<int>shape] = found.size // sizeof(Sample)
    return 0


cdef inline Shape shape_of(Cursor cell) noexcept nogil:
    """Cells that get one answer here, other than `UNCLEAR`, get one in `cells.shape_of` too."""
    cdef int64_t millis
    cdef Shape shape
    if is_letter(cell.at[0]):
        return shape_of_word(cell)
    if cell.at[0] >= 0x80:
        return UNCLEAR if may_start_a_sign(cell.at[0]) else WORD
    shape = shape_of_number(cell)
    if shape != UNCLEAR:
        return shape
    return DATE if read_date(cell, &millis) else WORD if is_identifier(cell) else UNCLEAR


cdef inline Shape shape_of_word(Cursor cell) noexcept nogil:
    cdef Text at = cell.at
    if spells(cell, b"true") or spells(cell, b"false"):
        return BOOLEAN
    while at < cell.end and is_letter(at[0]):
        at += 1
    if at < cell.end and at[0] == 0xC5:  # That byte starts the long s, which is a case of s.
        return UNCLEAR
    # A month, a weekday or a currency is followed by one of these, and later by a digit.
    if at < cell.end and (at[0] in b" .,$" or may_start_a_sign(at[0])):
        while at < cell.end and not is_digit(at[0]):
            at += 1
        return UNCLEAR if at < cell.end else WORD
    return WORD


cdef inline Shape shape_of_number(Cursor cell) noexcept nogil:
    cdef Text first = cell.at + (cell.at[0] == c"-")
    cdef Text point = past_digits(first, cell.end)
    cdef Py_ssize_t digits = point - first, places = cell.end - point - 1
    if not digits:
        return UNCLEAR
    if digits > 1 and first[0] == c"0":
        return CODE if point == cell.end else UNCLEAR
    if point == cell.end:
        return INTEGER if digits <= MOST_DIGITS else UNCLEAR
    if point[0] != c"." or not places or past_digits(point + 1, cell.end) != cell.end:
        return UNCLEAR
    return FLOAT_OR_THOUSANDS if digits <= 3 and places == 3 and first[0] != c"0" else FLOAT


cdef inline bint is_identifier(Cursor cell) noexcept nogil:
    """Whether it starts as a hash does, with letters among digits, or is a hexadecimal id.

    Neither holds for 500kg or 1e10.
    """
    cdef Text at = cell.at
    cdef bint is_mixed = False, is_hex = True
    while at < cell.end and (is_digit(at[0]) or is_letter(at[0])):
        is_mixed |= is_digit(at[0]) and at > cell.at and is_letter(at[-1])
        is_hex &= is_digit(at[0]) or c"a" <= at[0] <= c"f"
        at += 1
    return at - cell.at > 4 and (is_mixed or (is_hex and at == cell.end and is_letter(at[-1])))


cdef inline bint may_start_a_sign(uint8_t byte) noexcept nogil:
    """In UTF-8, these start the minus sign, the signs of currencies and the no-break spaces."""
    return byte == 0xC2 or byte == 0xE2


cdef inline Text past_digits(Text at, Text end) noexcept nogil:
    while at < end and is_digit(at[0]):
        at += 1
    return at


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c"a" <= byte | 0x20 <= c"z"
