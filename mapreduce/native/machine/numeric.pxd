from libc.stdint cimport int64_t

from .model cimport Value

cdef double power_of_ten(int64_t exponent) except -1 nogil
cdef int scaled(Value number, int64_t places, double* out) except -1 nogil
