"""`Document`: a dict whose fields are also attributes."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError, PyDict_SetItem
from cpython.object cimport PyObject, PyObject_GenericGetAttr
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.string cimport memcmp

from .memory cimport Cursor, hash_of

from mapreduce.bytecode import attribute_reads

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    int PyFrame_GetLasti(PyFrameObject* frame)
    object code_of "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)

cdef frozenset DICT_NAMES = frozenset(dir(dict))
cdef frozenset NEVER_FIELDS = frozenset(
    [name for name in DICT_NAMES if name.startswith("__")] + ["get"]
)

cdef enum:
    CACHE_SLOTS = 1024
    LONGEST_CACHED_NAME = 64

cdef list recent_reads = [(None, None)] * CACHE_SLOTS
cdef list recent_names = [""] * CACHE_SLOTS


cdef class Document(dict):
    """A dict whose fields are also attributes.

    Written `document.name`, a missing field is None, while `hasattr` and `getattr` see that it is
    absent. A name that dict uses too is the field when read, and the method when called.
    """

    def __getattribute__(self, name):
        cdef PyObject* value = PyDict_GetItemWithError(self, name)
        if name in DICT_NAMES:
            if name in NEVER_FIELDS or not caller_reads(name):
                return PyObject_GenericGetAttr(self, name)
        elif value == NULL and (name.startswith("__") or not caller_reads(name)):
            return PyObject_GenericGetAttr(self, name)
        return None if value == NULL else <object>value

    def __setattr__(self, name, value):
        PyDict_SetItem(self, name, value)

    def __delattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        del self[name]

    def __reduce__(self):
        return Document, (), None, None, iter(dict.items(self))

    def copy(self):
        return Document(self)


cdef bint caller_reads(name) except -1:
    """Whether the running Python instruction is `x.name`, and not `x.name(...)` or `getattr`."""
    cdef PyFrameObject* frame = PyEval_GetFrame()
    if frame == NULL:
        return False
    code = code_of(frame)
    # By address, because hashing a code object walks all of its constants.
    cdef size_t slot = (<size_t><PyObject*>code >> 4) % CACHE_SLOTS
    cdef tuple entry = recent_reads[slot]
    if entry[0] is not code:
        entry = recent_reads[slot] = (code, attribute_reads(code))
    return (<dict>entry[1]).get(PyFrame_GetLasti(frame)) == name


@cython.boundscheck(False)
cdef str field_name(Cursor text):
    """Decode a field's name. Names repeat, and a kept one has its hash already."""
    cdef Py_ssize_t size = text.end - text.at, known_size
    cdef size_t slot = hash_of(text) % CACHE_SLOTS
    cdef str name = <str>recent_names[slot]
    cdef const char* known = PyUnicode_AsUTF8AndSize(name, &known_size)
    if known_size != size or memcmp(known, text.at, size):
        name = PyUnicode_DecodeUTF8(<const char*>text.at, size, NULL)
        if size <= LONGEST_CACHED_NAME:
            recent_names[slot] = name
    return name
