cimport cython
from libc.stdint cimport uint8_t

from mapreduce.native.memory cimport Cursor


@cython.final
cdef class Scanner:
    cdef bytearray text
    cdef list missing_texts
    cdef Cursor* missing
    cdef Cursor* cells  # Of the current row. They last as long as the scanner does.
    cdef Py_ssize_t width, missing_count
    cdef Py_ssize_t offset  # Of the current row.
    cdef uint8_t* start
    cdef uint8_t* at
    cdef uint8_t* end
    cdef uint8_t delimiter
    cdef bint has_given_up

    cdef bint next_row(self) noexcept nogil
    cdef bint read_cell(self, Cursor* cell) noexcept nogil


cdef inline bint spells(Cursor cell, const char* word) noexcept nogil:
    """Whether a cell is a word of small letters, in any case."""
    while word[0] and cell.at < cell.end and cell.at[0] | 0x20 == word[0]:
        cell.at, word = cell.at + 1, word + 1
    return not word[0] and cell.at == cell.end
