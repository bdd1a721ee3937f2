from libc.stdint cimport uint8_t, uint32_t

# The log that `emit` writes is a row of entries: this header, the key bytes, the key's spelling
# (none for a string, which its key bytes spell), the value, and padding.
cdef struct Entry:
    uint32_t key_size
    uint32_t spelling_size
    uint32_t value_size
    uint32_t record  # Filled in when the log is sorted.


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept:
    return (size + 3) & ~3


cdef list sorted_blocks(uint8_t* log, Py_ssize_t size, Py_ssize_t entries)
