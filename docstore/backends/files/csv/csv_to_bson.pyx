"""Write some columns of a table as BSON documents, with no Python object between.

It takes only cells that are plainly valid and usual. For any other, `cells.py` decides what it
means, or says what is wrong.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from mapreduce.native cimport elements as bson
from mapreduce.native.memory cimport (
    Buffer, Cursor, drain, extend, over, put_byte, put_span, release,
)

from ..iso_dates cimport read_date
from ..json_tokens cimport Number, read_number
from .scanner cimport Scanner, spells

cdef enum:
    LONGEST_PATH = 20

cdef dict KINDS = {
    "text": bson.STRING, "int": bson.INT32, "float": bson.DOUBLE, "bool": bson.BOOLEAN,
    "date": bson.DATE,
}

cdef struct Column:
    Py_ssize_t index
    uint8_t kind
    int parents
    int shared  # How many of its parents the column before it has too.
    Cursor[LONGEST_PATH] names  # Each with the zero that ends it.


def csv_to_bson(Scanner rows not None, columns, bint has_decimal_comma):
    """Return the documents end to end, or None. Each column is its index, its path and its type."""
    cdef list paths = [[f"{name}\0".encode() for name in path] for _, path, _ in columns]
    cdef Py_ssize_t count = len(paths)
    cdef Column* table = <Column*>PyMem_Calloc(count + 1, sizeof(Column))
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef bint is_usual = True
    cdef Column* column
    try:
        if table == NULL:
            raise MemoryError()
        for number, (index, path, kind) in enumerate(columns):
            if not (0 <= index < rows.width and 0 < len(path) <= LONGEST_PATH):
                raise ValueError(f"no column can have the index {index} and the path {path}")
            column = table + <Py_ssize_t>number
            column.index, column.kind, column.parents = index, KINDS.get(kind, 0), len(path) - 1
            for level, name in enumerate(paths[number]):
                column.names[level] = over(name)
            for own, other in zip(path[:-1], columns[number - 1][1][:-1] if number else ()):
                if own != other:
                    break
                column.shared += 1
        with nogil:
            while is_usual and rows.next_row():
                is_usual = write_row(&out, rows.cells, table, count, has_decimal_comma)
        return drain(&out) if is_usual and not rows.has_given_up else None
    finally:
        release(&out)
        PyMem_Free(table)


cdef bint write_row(
    Buffer* out, Cursor* cells, Column* table, Py_ssize_t count, bint has_decimal_comma
) except -1 nogil:
    cdef Py_ssize_t[LONGEST_PATH] openings
    cdef Py_ssize_t number, start
    cdef int level = 0
    cdef uint8_t kind
    cdef Column* column
    openings[0] = bson.open_document(out)
    for number in range(count + 1):  # The blank column at the table's end closes the parents.
        column = table + number
        while level > column.shared:
            bson.close_document(out, openings[level])
            level -= 1
        if number == count or cells[column.index].at == cells[column.index].end:
            continue
        while level < column.parents:
            put_byte(out, bson.DOCUMENT)
            put_span(out, column.names[level])
            level += 1
            openings[level] = bson.open_document(out)
        start = out.size
        put_byte(out, 0)
        put_span(out, column.names[level])
        kind = write_value(out, cells[column.index], column.kind, has_decimal_comma)
        if not kind:
            return False
        out.data[start] = kind
    bson.close_document(out, openings[0])
    return True


cdef inline int write_value(
    Buffer* out, Cursor cell, uint8_t kind, bint has_decimal_comma
) except -1 nogil:
    """Return its BSON type, or 0."""
    cdef Number number
    cdef int64_t bits
    if kind == bson.STRING:
        bson.set_uint32(extend(out, 4), cell.end - cell.at + 1)
        put_span(out, cell)
        put_byte(out, 0)
        return kind
    if kind == bson.BOOLEAN:
        put_byte(out, spells(cell, b"true"))
        return kind if spells(cell, b"true") or spells(cell, b"false") else 0
    if kind == bson.DATE:
        if not read_date(cell, &bits):
            return 0
    elif not kind or read_number(cell.at, &number) != cell.end:
        return 0
    elif kind == bson.DOUBLE:
        # A float may change a long integer, and beside a decimal comma a point groups thousands.
        if cell.end - cell.at > 15 if number.is_whole else has_decimal_comma:
            return 0
        if number.is_whole:
            number.real = -<double>-number.whole if cell.at[0] == c"-" else <double>number.whole
        memcpy(&bits, &number.real, 8)
    elif not number.is_whole:
        return 0
    elif number.whole == <int32_t>number.whole:
        bson.set_uint32(extend(out, 4), <uint32_t>number.whole)
        return kind
    else:
        bits, kind = number.whole, bson.PLAIN_INT64
    bson.put_int64(out, bits)
    return kind
