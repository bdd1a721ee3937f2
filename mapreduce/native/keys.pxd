from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .memory cimport Buffer, Cursor, extend, put_byte

cdef enum:
    END = 0
    MIN_KEY = 10
    NULL_ = 20
    NUMBER = 30
    STRING = 40
    DOCUMENT = 50
    ARRAY = 60
    BINARY = 70
    OBJECT_ID = 80
    BOOLEAN = 90
    DATE = 100
    TIMESTAMP = 110
    REGEX = 120
    CODE = 130
    CODE_WITH_SCOPE = 140
    MAX_KEY = 240

cdef int put_key(Buffer* out, object value, int depth) except -1
cdef str string_of_key(Cursor key)


cdef inline int put_big_endian(Buffer* out, uint64_t number) except -1 nogil:
    cdef uint8_t* at = extend(out, 8)
    cdef int index
    for index in range(8):
        at[index] = <uint8_t>(number >> (56 - 8 * index))
    return 0


cdef inline int put_date(Buffer* out, int64_t millis) except -1 nogil:
    return put_big_endian(out, <uint64_t>millis ^ 1ULL << 63)


cdef inline int put_utf8(Buffer* out, Cursor source) except -1 nogil:
    # UTF-8 never uses 0xFF, so adding one to each byte frees zero to end the text.
    cdef Py_ssize_t index, size = source.end - source.at
    cdef uint8_t* at = extend(out, size + 1)
    cdef uint32_t word
    if size < 4:
        for index in range(size):
            at[index] = source.at[index] + 1
    else:
        for index in range(0, size, 4):  # The last four bytes may overlap those before them.
            memcpy(&word, source.at + min(index, size - 4), 4)
            word += 0x01010101
            memcpy(at + min(index, size - 4), &word, 4)
    at[size] = END
    return 0


cdef inline int put_double(Buffer* out, double number, bint exact) except -1 nogil:
    cdef uint64_t bits = 0  # NaN is below every number.
    if not isnan(number):
        number += 0.0  # Negative zero is zero.
        memcpy(&bits, &number, 8)
        bits = ~bits if bits >> 63 else bits | 1ULL << 63
    put_big_endian(out, bits)
    return put_byte(out, not exact)
