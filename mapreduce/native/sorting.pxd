cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .memory cimport Buffer, Cursor

cdef enum:
    BLOCK_BYTES = 16384

# The log that `emit` writes is a row of entries: this header, the key bytes, the key's spelling
# (none for a string, which its key bytes spell), the value, and padding.
cdef struct Entry:
    uint32_t key_size
    uint32_t spelling_size
    uint32_t value_size

# In a run that is being built, this header is followed by the first entry of its key.
cdef struct Record:
    uint32_t repeats  # How many values in a row equal that entry's, its own included.
    uint32_t count  # How many values follow those,
    uint32_t size  # and their size. Once the run is laid out, this is where the next one goes.


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + 3) & ~3


@cython.final
cdef class RunBuilder:
    cdef Buffer records, others
    cdef uint64_t* slots  # Each is 32 bits of a key's hash, and one more than its record's offset.
    cdef size_t slot_count, record_count, unfolded_size

    cdef int add(self, uint8_t* log, Py_ssize_t size) except -1 nogil
    cdef int add_entry(self, Entry* entry, uint64_t code) except -1 nogil
    cdef int widen(self) except -1 nogil
    cdef list take_blocks(self)
    cdef int lay_out(self, Buffer* out, Buffer* starts) except -1 nogil
    cdef int fill_in(self, uint8_t* out) except -1 nogil
    cdef void clear(self) noexcept nogil

    cdef inline Py_ssize_t size(self) noexcept nogil:
        return self.records.size + self.others.size + 8 * self.slot_count
