from .memory cimport Cursor


cdef class Document(dict):
    pass


cdef Document new_document()
cdef str field_name(Cursor text)
