"""The commonest accumulator states, and the loops that bring a group's rows to its states.

A row holds one document's inputs: a list, or the bare input if there is one accumulator. A row
that is a tuple, which no BSON value is, holds states that were saved before the shuffle. Each state
lists its fields in `__match_args__`, as a dataclass does, and can be made anew from them.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow

import math
from decimal import Decimal
from functools import reduce

from bson import Int64

from docstore.language.numbers import EXACT
from docstore.language.values import INT64, MISSING
from mapreduce.native import key_bytes
from mapreduce.native.scalars import DECIMAL128

cdef enum:
    ROWS_AT_A_TIME = 4096
    MOST_FLOATS = 16


cdef class Sum:
    """Each kind of number has an exact sum of its own, and only the result is rounded."""

    __match_args__ = ("count", "integer", "has_long", "floats", "decimal")
    cdef readonly Py_ssize_t count
    cdef readonly object integer, decimal
    cdef readonly bint has_long
    cdef readonly list floats

    def __cinit__(self, count=0, integer=0, has_long=False, floats=(), decimal=None):
        self.count, self.integer, self.has_long = count, integer, has_long
        self.floats, self.decimal = list(floats), decimal

    cpdef add(self, list values):
        cdef long long small = 0
        for value in values:
            kind = type(value)
            if kind is float:
                self.floats.append(value)
            elif kind is int and fits_32_bits(value):
                small += <long long>value
            elif kind is int or kind is Int64:
                self.integer, self.has_long = self.integer + value, True
            elif kind is Decimal:
                self.add_decimal(value)
            else:
                continue  # MongoDB skips the rest, booleans included.
            self.count += 1
        self.integer += small
        if len(self.floats) > MOST_FLOATS:
            self.floats = exact_parts(self.floats)

    def merge(self, Sum later not None):
        self.add(later.floats)
        self.count += later.count - len(later.floats)
        self.integer += later.integer
        self.has_long = self.has_long or later.has_long
        if later.decimal is not None:
            self.add_decimal(later.decimal)

    cdef add_decimal(self, value):
        self.decimal = value if self.decimal is None else EXACT.add(self.decimal, value)

    def result(self):
        return self.total()

    cdef total(self):
        if self.decimal is not None:
            parts = [self.integer, *exact_parts(self.floats), self.decimal]
            return DECIMAL128.plus(reduce(EXACT.add, map(Decimal, parts)))
        if self.floats and self.integer:
            nearest = float(self.integer)
            return rounded_sum([nearest, float(self.integer - int(nearest)), *self.floats])
        if self.floats:
            return rounded_sum(self.floats)
        if not self.has_long and fits_32_bits(self.integer):
            return self.integer
        return Int64(self.integer) if self.integer in INT64 else float(self.integer)


cdef class Average(Sum):
    def result(self):
        if not self.count:
            return None
        if self.decimal is not None:
            return DECIMAL128.divide(self.total(), self.count)
        return float(self.total()) / self.count


cdef inline bint fits_32_bits(integer) except -1:
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(integer, &overflow)
    return not overflow and number == <int>number


cdef rounded_sum(list floats):
    try:
        return math.fsum(floats)
    except (OverflowError, ValueError):  # The sum is infinite, or not a number.
        return sum(floats)


cdef list exact_parts(list floats):
    """A few floats with the same exact sum: the rounded sum, then what each rounding lost."""
    cdef list parts = [rounded_sum(floats)] if floats else []
    while parts and parts[-1] and math.isfinite(parts[-1]):
        parts.append(rounded_sum(floats + [-part for part in parts]))
    return parts


cdef class Extreme:
    """The least or the greatest value other than null. Of equal values, the first is kept."""

    __match_args__ = ("is_greatest", "value")
    cdef readonly bint is_greatest
    cdef readonly object value

    def __cinit__(self, is_greatest, value=None):
        self.is_greatest, self.value = is_greatest, value

    def add(self, list values not None):
        for value in values:
            if value is None or value is MISSING:
                continue
            if self.value is None or (
                is_less(self.value, value) if self.is_greatest else is_less(value, self.value)
            ):
                self.value = value

    def merge(self, Extreme later not None):
        self.add([later.value])

    def result(self):
        return self.value


cdef bint is_less(left, right) except -1:
    if type(left) is type(right) and (type(left) is int or type(left) is str):
        return left < right
    return key_bytes(left) < key_bytes(right)


cdef class First:
    __match_args__ = ("has_value", "value")
    cdef readonly bint has_value
    cdef readonly object value

    def __cinit__(self, has_value=False, value=None):
        self.has_value, self.value = has_value, value

    def add(self, list values not None):
        if values and not self.has_value:
            self.has_value, self.value = True, values[0]

    def merge(self, First later not None):
        if later.has_value:
            self.add([later.value])

    def result(self):
        return self.value


cdef class Last(First):
    def add(self, list values not None):
        if values:
            self.has_value, self.value = True, values[-1]


cdef class Pushed:
    """Each input is a list of one value, or an empty list for a value that is missing."""

    __match_args__ = ("values",)
    cdef readonly list values

    def __cinit__(self, values=()):
        self.values = list(values)

    def add(self, list values not None):
        for listed in values:
            self.values.extend(listed)

    def merge(self, Pushed later not None):
        self.values.extend(later.values)

    def result(self):
        return self.values


def result_of(start, values):
    state = start()
    state.add(values)
    return state.result()


def saved_states(tuple starts, rows):
    """One row that stands for all of these. It holds plain values, which are quick to encode."""
    return tuple([
        tuple([getattr(state, name) for name in state.__match_args__])
        for state in states_of(starts, rows)
    ])


def group_documents(tuple names, tuple starts, groups):
    cdef Py_ssize_t index
    cdef list states
    cdef dict document
    for key, rows in groups:
        document, states = {"_id": key}, states_of(starts, rows)
        for index in range(len(names)):
            document[names[index]] = states[index].result()
        yield document


cdef list states_of(tuple starts, rows):
    cdef list states = [start() for start in starts], batch = []
    cdef Py_ssize_t index
    for row in rows:
        if type(row) is not tuple:
            batch.append(row)
        if batch and (type(row) is tuple or len(batch) == ROWS_AT_A_TIME):
            add_rows(states, batch)
            batch = []
        if type(row) is tuple:
            for index in range(len(states)):
                states[index].merge(type(states[index])(*row[index]))
    if batch:
        add_rows(states, batch)
    return states


cdef add_rows(list states, list rows):
    cdef Py_ssize_t index
    for index in range(len(states)):
        states[index].add(rows if len(states) == 1 else [row[index] for row in rows])
