from ..memory cimport Cursor
from .model cimport Frame, Value

cdef Py_ssize_t search(Frame* frame, Cursor text, Value wanted) except -2 nogil
cdef int concatenated(
    Frame* frame, Value* parts, size_t count, Value* between, Value* out
) except -1 nogil
