from .memory cimport Cursor


cdef class Document(dict):
    pass


cdef str field_name(Cursor text)
