"""Find the rows and cells of CSV as Python's `csv` does, with no Python object for each."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memchr, memcmp

from mapreduce.native.machine.characters cimport (
    character_at, continues, is_ascii, is_valid, width_of,
)
from mapreduce.native.memory cimport Cursor, over, same

from mapreduce.data.encoding import MAX_DOCUMENT_BYTES

cdef extern from "Python.h":
    bint Py_UNICODE_ISSPACE(uint32_t character) noexcept nogil


@cython.final
cdef class Scanner:
    """Goes once through some rows. It gives up on what `csv` would refuse, and on what is rare."""

    def __cinit__(self, bytes text not None, str delimiter not None, Py_ssize_t width, missing):
        cdef Cursor whole = over(text)
        cdef bint is_plain
        self.text = bytearray(text)  # A quoted cell is rewritten where it stands.
        self.start = self.at = self.text
        self.end, self.width = self.start + len(text), width
        self.missing_texts = [each.encode(errors="surrogatepass") for each in missing]
        self.missing_count = len(self.missing_texts)
        self.cells = <Cursor*>PyMem_Calloc(width + self.missing_count + 1, sizeof(Cursor))
        if self.cells == NULL:
            raise MemoryError()
        self.missing = self.cells + width
        for index, each in enumerate(self.missing_texts):
            self.missing[index] = over(each)
        with nogil:
            is_plain = not memchr(whole.at, 0, whole.end - whole.at)
            is_plain = is_plain and (is_ascii(whole) or is_valid(whole))
        self.delimiter = ord(delimiter) & 0x7F
        is_plain &= delimiter.isascii() and delimiter not in ' "\0'
        self.has_given_up = not is_plain or len(text) > MAX_DOCUMENT_BYTES

    def __dealloc__(self):
        PyMem_Free(self.cells)

    cdef bint next_row(self) noexcept nogil:
        """Go to the next row that is not blank. Its cells are stripped, and empty if missing."""
        cdef Py_ssize_t count, index
        cdef Cursor cell
        cdef bint is_filled = False, has_more
        while self.at < self.end and not is_filled and not self.has_given_up:
            self.offset, count, has_more = self.at - self.start, 0, True
            while has_more:
                if not self.read_cell(&cell) or count >= self.width and cell.at < cell.end:
                    self.has_given_up = True
                    return False
                is_filled |= cell.at < cell.end
                for index in range(self.missing_count):
                    if same(cell, self.missing[index]):
                        cell.end = cell.at
                if count < self.width:
                    self.cells[count] = cell
                count, has_more = count + 1, self.at[0] == self.delimiter
                self.at += self.at < self.end  # The \n of \r\n then makes a blank row.
            for index in range(count, self.width):
                self.cells[index] = Cursor(self.at, self.at)
        return is_filled

    cdef bint read_cell(self, Cursor* cell) noexcept nogil:
        """Stop at the delimiter or the line's end. The only zero is the one that ends the text."""
        cdef uint8_t* at = self.at
        cdef uint8_t* written
        cdef uint8_t delimiter = self.delimiter
        while at[0] == c" ":
            at += 1
        if at[0] == c'"':
            cell.at = written = at = at + 1
            while at[0] != c'"' or at[1] == c'"':
                if not at[0]:
                    return False
                written[0] = at[0]
                written, at = written + 1, at + 1 + (at[0] == c'"')
            cell.end, at = written, at + 1
        else:
            cell.at = at
            while not ends_cell(at[0], delimiter):
                at += 1
            cell.end = at
        strip(cell)
        self.at = at
        return ends_cell(at[0], delimiter)


cdef inline bint ends_cell(uint8_t byte, uint8_t delimiter) noexcept nogil:
    return byte == delimiter or byte <= c"\r" and (byte == c"\n" or byte == c"\r" or not byte)


cdef inline void strip(Cursor* cell) noexcept nogil:
    cdef const uint8_t* last
    while cell.at < cell.end and Py_UNICODE_ISSPACE(character_at(cell.at)):
        cell.at += width_of(cell.at[0])
    while cell.at < cell.end:
        last = cell.end - 1
        while continues(last[0]):
            last -= 1
        if not Py_UNICODE_ISSPACE(character_at(last)):
            return
        cell.end = last


def after_last_quoted_row(bytes data not None, bytes delimiter not None):
    """Where the last whole row ends, or 0. A last \\r may be half of \\r\\n, and so ends none."""
    cdef Cursor text = over(data), mark = over(delimiter)
    cdef const uint8_t* at = text.at
    cdef const uint8_t* whole = at
    with nogil:
        while True:
            at = past_cell(at, text.end, mark)
            if not at:  # A row whose quotes are wrong is one line.
                at = whole
                while at < text.end and at[0] != c"\r" and at[0] != c"\n":
                    at += 1
            if at == text.end:
                break
            if at[0] != c"\r" and at[0] != c"\n":
                at += mark.end - mark.at
                continue
            at += 1
            if at[-1] == c"\n" or at < text.end:
                whole = at
    return whole - text.at


cdef inline const uint8_t* past_cell(
    const uint8_t* at, const uint8_t* end, Cursor mark
) noexcept nogil:
    """Or NULL, if there is more after its closing quote."""
    cdef const uint8_t* first = at
    cdef const uint8_t* closed = NULL
    cdef Py_ssize_t size = mark.end - mark.at
    while first[0] == c" ":
        first += 1
    while first[0] == c'"':  # A quote that is written twice closes the cell and opens it again.
        at = <const uint8_t*>memchr(first + 1, c'"', end - first - 1)
        if not at:
            return end
        closed = first = at = at + 1
    while at < end and at[0] != c"\r" and at[0] != c"\n":
        if at[0] == mark.at[0] and end - at >= size and not memcmp(at, mark.at, size):
            break
        at += 1
    if closed and closed < at < end:
        return NULL
    return at
