cimport cython

from .memory cimport Buffer, Cursor


@cython.final
cdef class Groups:
    cdef list readers
    cdef void** heap
    cdef Py_ssize_t live, capacity
    cdef bytes high
    cdef object pickler, spool
    cdef Buffer key_bytes, spelling, values

    cdef int sink(self, Py_ssize_t index) noexcept
    cdef object take_values(self)
    cdef bint on_current_key(self) noexcept
    cdef Py_ssize_t take_record(self) except -1
    cdef object spelt_key(self)
