from .elements cimport Element
from .memory cimport Buffer, Cursor

cdef int put_key(Buffer* out, object value, int depth) except -1
cdef str string_of_key(Cursor key)
cdef bint put_key_of_element(Buffer* out, Element* element) except -1
