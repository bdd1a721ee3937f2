from .memory cimport Buffer, Cursor

cdef int put_value(Buffer* out, object value, object pickler) except -1
cdef object take_value(Cursor* cursor, object pickler, bint plain, int depth)
cdef int put_spelling(Buffer* out, object key, object pickler) except -1
