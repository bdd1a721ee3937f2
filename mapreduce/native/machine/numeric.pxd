from libc.stdint cimport int64_t

from .model cimport FLOAT, Value, is_number, real, require

cdef double power_of_ten(int64_t exponent) except -1 nogil
cdef int scaled(Value number, int64_t places, double* out) except -1 nogil


cdef inline int converted(Value value, double* number) except -1 nogil:
    """A number as the nearest double."""
    number[0] = value.number if value.kind == FLOAT else <double>value.integer
    return require(is_number(value))


cdef inline int give_real(double number, Value* out) except -1 nogil:
    out[0] = real(number)
    return require(number == number)  # A NaN's bits depend on how the C compiler orders operands.
