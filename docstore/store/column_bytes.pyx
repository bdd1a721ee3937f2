"""Take a chunk's documents apart into a column for each top-level field, and put them together.

A column is its field's values end to end, each a type byte and then BSON's own bytes. Two other
codes can stand before a value, each with a number: `SKIP`, for documents that lack the field, and
`PLACE`, when the field's place in its document is not what it was in the last.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint8_t, uint64_t

from mapreduce.native.elements cimport (
    Element, body_of, next_document, next_element, set_uint32, skip_value,
)
from mapreduce.native.memory cimport (
    Buffer, Cursor, copy_of, drain, hash_of, over, put_byte, put_span, put_varint, release, same,
    set_span, take, take_varint,
)

cdef extern from "Python.h":  # Filling bytes in place, and then shortening them, spares a copy.
    PyObject* new_bytes "PyBytes_FromStringAndSize"(const char* data, Py_ssize_t size) except NULL
    int _PyBytes_Resize(PyObject** data, Py_ssize_t size) except -1

cpdef enum:  # Where the document at a position is.
    DELETED, IN_COLUMNS, IN_ITS_ROW

cdef enum:
    SKIP = 0
    PLACE = 0x80
    MOST_COLUMNS = 128  # Some collections keep data in their fields' names.
    LONGEST_NAME = 128
    HALF_A_PAGE = 8192  # The end of a longer column can leave this much of a page unused.
    SLOTS = 8 * MOST_COLUMNS  # In the hash table of names, which is thus never near full.


cdef struct Column:
    Buffer values
    uint64_t next_offset, place
    bint is_left_out
    Py_ssize_t name_size
    uint8_t[LONGEST_NAME] name


@cython.final
cdef class ColumnWriter:
    cdef Column[MOST_COLUMNS] columns
    cdef Column* by_name[SLOTS]
    cdef Py_ssize_t count
    cdef readonly bytearray states
    cdef readonly bint has_every_name

    def __cinit__(self, Py_ssize_t positions):
        self.states, self.has_every_name = bytearray(positions), True

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.count):
            release(&self.columns[index].values)

    def add(self, bytes data not None, offsets):
        """Add documents laid end to end, taking each one's place in the chunk from `offsets`."""
        cdef Cursor rest = over(data), document
        cdef Py_ssize_t offset
        while rest.at < rest.end:
            next_document(&rest, &document)
            offset = next(offsets)
            self.states[offset] = self.add_fields(body_of(document), offset)

    def shrink(self, Py_ssize_t size):
        """Leave the largest columns out, until the others take at most `size` bytes of the file."""
        cdef Py_ssize_t index
        sizes = [self.columns[index].values.size for index in range(self.count)]
        sizes = [each + HALF_A_PAGE if each > HALF_A_PAGE else each for each in sizes]
        while sum(sizes) > size:
            index = sizes.index(max(sizes))
            release(&self.columns[index].values)
            self.columns[index].is_left_out, sizes[index] = True, 0

    def take(self):
        """Return the columns by name. One that was left out is empty."""
        cdef Py_ssize_t index
        return {
            copy_of(name_of(self.columns + index)).decode(): drain(&self.columns[index].values)
            for index in range(self.count)
        }

    cdef int add_fields(self, Cursor body, uint64_t offset) except -1:
        cdef Element element
        cdef Column* column
        cdef uint64_t place = 0
        cdef int state = IN_COLUMNS
        while next_element(&body, &element):
            column = self.named(element.name)
            place += 1
            if column == NULL or column.is_left_out:
                continue
            if offset < column.next_offset:  # The document has two fields of one name.
                state = IN_ITS_ROW
                continue
            if offset > column.next_offset:
                put_byte(&column.values, SKIP)
                put_varint(&column.values, offset - column.next_offset)
            if place != column.place:
                put_byte(&column.values, PLACE)
                put_varint(&column.values, place)
            column.next_offset, column.place = offset + 1, place
            put_byte(&column.values, element.kind)
            put_span(&column.values, element.value)
        return state

    cdef Column* named(self, Cursor name) noexcept:
        cdef Py_ssize_t index, size = name.end - name.at, slot = hash_of(name) % SLOTS
        while self.by_name[slot] != NULL:
            if same(name_of(self.by_name[slot]), name):
                return self.by_name[slot]
            slot = (slot + 1) % SLOTS
        if self.count == MOST_COLUMNS or size > LONGEST_NAME:
            self.has_every_name = False
            return NULL
        for index in range(size):
            self.columns[self.count].name[index] = name.at[index]
        self.columns[self.count].name_size = size
        self.by_name[slot] = self.columns + self.count
        self.count += 1
        return self.by_name[slot]


cdef inline Cursor name_of(Column* column) noexcept:
    cdef uint8_t* name = &column.name[0]
    return Cursor(name, name + column.name_size)


cdef struct Reader:
    Cursor name, rest  # The name is given with the zero that ends it.
    uint64_t offset, place  # Of the next value.


def assembled(dict columns not None, bytes states not None, Py_ssize_t start, bytes rows not None):
    """The documents from offset `start` to the end of `states`, with the fields in `columns`.

    `rows` has those among them that are `IN_ITS_ROW`. Raises ValueError for a damaged column.
    """
    cdef list names = [f"{name}\0".encode() for name in columns]
    cdef Py_ssize_t index, count = len(names)
    cdef Cursor all_states = over(states), whole = over(rows)
    # Each name is written at most once for each document, and every other byte at most once.
    cdef Py_ssize_t size = len(states) * (5 + len(b"".join(names))) + len(rows)
    size += sum([len(values) for values in columns.values()])
    cdef PyObject* documents = new_bytes(NULL, size + 1)
    cdef Reader* readers = <Reader*>PyMem_Calloc(count + 1, sizeof(Reader))
    cdef uint8_t* out = <uint8_t*>over(<bytes>documents).at
    try:
        if readers == NULL:
            raise MemoryError()
        for index, values in enumerate(columns.values()):
            readers[index].name, readers[index].rest = over(names[index]), over(<bytes?>values)
            reach_a_value(readers + index)
        with nogil:
            size = assemble(readers, count, all_states, start, whole, out) - out
        _PyBytes_Resize(&documents, size)
        return <bytes>documents
    finally:
        Py_XDECREF(documents)
        PyMem_Free(readers)


cdef uint8_t* assemble(
    Reader* readers, Py_ssize_t count, Cursor states, uint64_t start, Cursor rows, uint8_t* out
) except NULL nogil:
    """Return the end of what was written."""
    cdef uint64_t offset
    cdef Py_ssize_t index
    cdef bint has_moved = True
    cdef uint8_t* at
    cdef Cursor row
    for offset in range(<uint64_t>(states.end - states.at)):
        if has_moved:
            order_by_place(readers, count)
        has_moved, at = False, out + 4
        for index in range(count):
            if readers[index].offset == offset:
                at = put_element(readers + index, at)
                # The zero that follows the bytes of a column reads as SKIP.
                if readers[index].rest.at[0] == SKIP or readers[index].rest.at[0] == PLACE:
                    has_moved |= reach_a_value(readers + index)
        if offset >= start and states.at[offset] == IN_COLUMNS:
            at[0] = 0
            set_uint32(out, at + 1 - out)
            out = at + 1
        elif offset >= start and states.at[offset] == IN_ITS_ROW:
            next_document(&rows, &row)
            out = set_span(out, row)
    return out


cdef inline uint8_t* put_element(Reader* reader, uint8_t* at) except NULL nogil:
    cdef Cursor rest = reader.rest
    cdef uint8_t kind = take(&rest, 1)[0]
    cdef const uint8_t* value = rest.at
    skip_value(&rest, kind)
    reader.rest.at, reader.offset = rest.at, reader.offset + 1
    at[0] = kind
    return set_span(set_span(at + 1, reader.name), Cursor(value, rest.at))


cdef bint reach_a_value(Reader* reader) except -1 nogil:
    """Follow the codes up to the next value, and say whether one of them was `PLACE`."""
    cdef uint64_t skipped, place = reader.place
    while reader.rest.at < reader.rest.end:
        if reader.rest.at[0] != SKIP and reader.rest.at[0] != PLACE:
            return reader.place != place
        if take(&reader.rest, 1)[0] == PLACE:
            take_varint(&reader.rest, &reader.place)
        else:
            take_varint(&reader.rest, &skipped)
            reader.offset += skipped
    reader.offset = <uint64_t>-1
    return reader.place != place


cdef void order_by_place(Reader* readers, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, at
    for index in range(1, count):
        at = index
        while at and readers[at].place < readers[at - 1].place:
            readers[at], readers[at - 1] = readers[at - 1], readers[at]
            at -= 1
