from ..memory cimport Buffer, Cursor
from .model cimport Frame, Value

cdef int write_pair(Frame* frame, Value* key, Value* value) except -1 nogil
cdef int write_value(Frame* frame, Buffer* out, Value value, bint is_key, int depth) except -1 nogil
cdef int write_result(Frame* frame, Buffer* out, Value key, Value value) except -1 nogil
cdef int read_key(Frame* frame, Cursor key_bytes, Cursor spelling, Value* out) except -1 nogil
cdef int read_values(
    Frame* frame, Cursor* data, size_t count, int depth, bint is_key, Value* out
) except -1 nogil
cdef int read_object(Frame* frame, object given, int depth, Value* out) except -1
