from .memory cimport Cursor


cdef class Document(dict):
    pass


cdef Document new_document()
cdef void adopt(object fresh) noexcept
cdef str field_name(Cursor text)
