cimport cython
from libc.stdint cimport uint64_t

from .memory cimport Buffer, Cursor

# A run in the heap, with the first sixteen bytes of the key that it stands on.
cdef struct Head:
    uint64_t prefix, rest
    void* reader


@cython.final
cdef class Groups:
    cdef list readers
    cdef Head* heap
    cdef Py_ssize_t live, capacity
    cdef bytes high
    cdef object pickler, spool
    cdef Cursor end
    # The group that has been gathered, and whether all of its values fitted.
    cdef Buffer key_bytes, spelling, values
    cdef Py_ssize_t count
    cdef bint is_whole

    cdef bint gather(self) except -1 nogil
    cdef int sink(self, Py_ssize_t index) noexcept nogil
    cdef bint on_current_key(self) noexcept nogil
    cdef Py_ssize_t take_record(self) except -1 nogil
    cdef object spelt_key(self)
