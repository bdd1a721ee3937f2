from .model cimport Frame, Items, Value

cdef enum:
    UNORDERED = 2  # What `order` gives for a NaN.

cdef bint equal(Frame* frame, Value left, Value right, int depth) except -1 nogil
cdef int order(Frame* frame, Value left, Value right, int depth) except -2 nogil
cdef Py_ssize_t find(Frame* frame, Items* entries, Value key) except -1 nogil
cdef int insert(Frame* frame, Items* entries, Value key, Value value) except -1 nogil
cdef bint look_up(Frame* frame, Value mapping, Value key, Value* out) except -1 nogil
cdef Items* entries_of(Frame* frame, Value mapping) except NULL nogil
cdef Items* iterated(Frame* frame, Value value) except NULL nogil
cdef Items* every_other(Frame* frame, Items* entries, int first) except NULL nogil
cdef int extend_by(Frame* frame, Items* items, Items* more) except -1 nogil
