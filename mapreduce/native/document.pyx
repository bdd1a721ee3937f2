"""`Document`: a dict whose fields are also attributes."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError, PyDict_SetItem
from cpython.object cimport PyObject, PyObject_GenericGetAttr, PyTypeObject
from libc.stdint cimport uint8_t, uint64_t

from .memory cimport (
    Cursor, PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_IS_COMPACT_ASCII, hash_of, same,
    text_of, utf8_of,
)

from sys import intern

from mapreduce.native.bytecode import attribute_reads

cdef extern from "caller.h":
    object running_code(int* offset)
    void Py_SET_TYPE(object instance, PyTypeObject* kind)

cdef frozenset DICT_NAMES = frozenset(dir(dict))
# A bit for each length and first letter that one of those names has: most fields need no lookup.
cdef uint64_t[32] dict_name_shapes
for own in DICT_NAMES:
    dict_name_shapes[len(own) % 32] |= 1ULL << (ord(own[0]) % 64)

cdef enum:
    CACHE_SLOTS = 1024
    LONGEST_CACHED_NAME = 64
    USES_TO_INTERN = 64  # Some Pythons never free an interned string.

cdef tuple NO_ARGUMENTS = ()
cdef list recent_reads = [(None, None)] * CACHE_SLOTS
cdef list recent_names = [""] * CACHE_SLOTS
cdef uint8_t[CACHE_SLOTS] name_uses


cdef class Document(dict):
    """A dict whose fields are also attributes.

    Written `document.name`, a missing field is None, while `hasattr` and `getattr` see that it is
    absent. A name that dict uses too is the field when read, and the method when called.
    """

    def __getattribute__(self, name):
        cdef PyObject* value = PyDict_GetItemWithError(self, name)
        if value != NULL and not is_dicts_own(name):
            return <object>value
        if not caller_reads(name):
            return PyObject_GenericGetAttr(self, name)
        # `caller_reads` may run Python code, during which another thread can free the value.
        return None if value == NULL else (<dict>self).get(name)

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


# A Document adds nothing to a dict's layout, so it can skip Cython's wrappers around these.
(<PyTypeObject*>Document).tp_dealloc = (<PyTypeObject*>dict).tp_dealloc


cdef Document new_document():
    return <Document>(<PyTypeObject*>dict).tp_new(Document, <PyObject*>NO_ARGUMENTS, NULL)


cdef void adopt(object fresh) noexcept:
    """Turn a plain dict that nobody else holds into a Document, which spares a copy."""
    Py_SET_TYPE(fresh, <PyTypeObject*>Document)


cdef inline bint is_dicts_own(name) except -1:
    if PyUnicode_IS_COMPACT_ASCII(name):
        if not dict_name_shapes[PyUnicode_GET_LENGTH(name) % 32] >> (
            (<uint8_t*>PyUnicode_DATA(name))[0] % 64
        ) & 1:
            return False
    return name in DICT_NAMES


cdef bint caller_reads(name) except -1:
    """Whether the running Python instruction is `x.name`, and not `x.name(...)` or `getattr`."""
    cdef int offset
    code = running_code(&offset)
    if code is None:
        return False
    # By address, because hashing a code object walks all of its constants.
    cdef size_t slot = (<size_t><PyObject*>code >> 4) % CACHE_SLOTS
    cdef tuple entry = <tuple>recent_reads[slot]
    if entry[0] is not code:
        reads = attribute_reads(code)
        entry = recent_reads[slot] = code, [reads.get(each) for each in range(len(code.co_code))]
    read = (<list>entry[1])[offset]
    return read is name or (read is not None and read == name)


@cython.boundscheck(False)
cdef str field_name(Cursor text):
    """Decode a field's name. Names repeat, and a kept one has its hash already."""
    cdef size_t slot = hash_of(text) % CACHE_SLOTS
    cdef str name = <str>recent_names[slot]
    cdef Cursor known
    utf8_of(name, &known)
    if not same(known, text):
        name = text_of(text)
        if len(name) <= LONGEST_CACHED_NAME:
            recent_names[slot], name_uses[slot] = name, 0
    elif name_uses[slot] < USES_TO_INTERN:
        name_uses[slot] += 1
        if name_uses[slot] == USES_TO_INTERN:
            recent_names[slot] = intern(name)  # The very object that `this.name` looks up.
    return name
