"""JSON's tokens. Each function returns where its token ends, or NULL if it is not plainly valid.

The text must be followed by a zero, as that of `bytes` is, since no token can hold one.
"""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

from mapreduce.native.elements cimport first_flagged, uint64_at, zeros_in

ctypedef const uint8_t* Text

cdef enum:
    DEEPEST = 64
    MOST_DIGITS = 18  # These always fit 64 bits.

cdef struct Number:
    bint is_whole
    int64_t whole
    double real


cdef inline Text past_spaces(Text at) noexcept nogil:
    while at[0] <= c" " and (at[0] == c" " or at[0] == c"\n" or at[0] == c"\r" or at[0] == c"\t"):
        at += 1
    return at


cdef inline Text past_plain_text(Text at, Text end) noexcept nogil:
    """Up to a quote, a backslash or a control character. It never fails."""
    cdef uint64_t word, flags, each = 0x0101010101010101ULL
    while end - at >= 8:
        word = uint64_at(at)
        flags = zeros_in(word ^ each * c'"') | zeros_in(word ^ each * c"\\")
        flags |= zeros_in(word & each * 0xE0)
        if flags:
            return at + first_flagged(flags)
        at += 8
    while at[0] >= c" " and at[0] != c'"' and at[0] != c"\\":
        at += 1
    return at


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c"0" <= byte <= c"9"


cdef inline Text read_hex(Text at, int count, uint32_t* number) noexcept nogil:
    cdef int index
    number[0] = 0
    for index in range(count):
        if not is_digit(at[index]) and not c"a" <= at[index] | 0x20 <= c"f":
            return NULL
        number[0] = number[0] << 4 | (at[index] & 15) + 9 * (at[index] >> 6)
    return at + count


cdef inline Text read_escape(Text at, uint32_t* character) noexcept nogil:
    """From a backslash. Half of a surrogate pair fails, since UTF-8 cannot hold it."""
    cdef const char* letters = b'"\\/bfnrt'
    cdef const char* meanings = b'"\\/\b\f\n\r\t'
    cdef uint32_t low
    cdef int index
    if at[0] != c"\\":
        return NULL
    for index in range(8):
        if at[1] == letters[index]:
            character[0] = meanings[index]
            return at + 2
    if at[1] != c"u" or not read_hex(at + 2, 4, character):
        return NULL
    if not 0xD800 <= character[0] < 0xE000:
        return at + 6
    if character[0] >= 0xDC00 or at[6] != c"\\" or at[7] != c"u" or not read_hex(at + 8, 4, &low):
        return NULL
    character[0] = 0x10000 + (character[0] - 0xD800 << 10) + (low - 0xDC00)
    return at + 12 if 0xDC00 <= low < 0xE000 else NULL


cdef inline Text past_string(Text at, Text end) noexcept nogil:
    """From just after the opening quote."""
    cdef uint32_t character
    while True:
        at = past_plain_text(at, end)
        if at[0] == c'"':
            return at + 1
        at = read_escape(at, &character)
        if not at:
            return NULL


cdef inline Text past_digits(Text at) noexcept nogil:
    if not is_digit(at[0]):
        return NULL
    while is_digit(at[0]):
        at += 1
    return at


cdef inline Text past_number(Text at) noexcept nogil:
    at += at[0] == c"-"
    at = at + 1 if at[0] == c"0" else past_digits(at)
    if at and at[0] == c".":
        at = past_digits(at + 1)
    if at and at[0] | 0x20 == c"e":
        at = past_digits(at + 1 + (at[1] == c"+" or at[1] == c"-"))
    return at


cdef inline Text read_number(Text at, Number* number) noexcept nogil:
    cdef Text end = past_number(at)
    cdef bint is_negative = at[0] == c"-"
    cdef int64_t digits = 0
    cdef int count = 0, places = -1
    at += is_negative
    while at < end and at[0] | 0x20 != c"e":
        if at[0] == c".":
            places = 0
        elif count == MOST_DIGITS:
            return NULL
        else:
            digits = 10 * digits + (at[0] - c"0")
            count, places = count + (digits != 0), places + (places >= 0)
        at += 1
    number.is_whole, number.whole = at == end and places < 0, -digits if is_negative else digits
    if number.is_whole or not end or end - at > 5:
        return end if number.is_whole else NULL
    number.real = nearest_double(digits, exponent_at(at, end) - max(places, 0))
    number.real = -number.real if is_negative else number.real
    return end if isfinite(number.real) else NULL


cdef inline int exponent_at(Text at, Text end) noexcept nogil:
    cdef int exponent = 0, sign = 1
    while at < end:
        sign = -1 if at[0] == c"-" else sign
        exponent = 10 * exponent + (at[0] - c"0") if is_digit(at[0]) else exponent
        at += 1
    return sign * exponent


cdef inline double nearest_double(int64_t digits, int exponent) noexcept nogil:
    cdef char[48] text
    cdef double power = 1
    cdef int count
    if digits >> 53 or not -22 <= exponent <= 22:
        # With no decimal point in the text, the locale cannot matter.
        snprintf(text, sizeof(text), "%llde%d", <long long>digits, exponent)
        return strtod(text, NULL)
    for count in range(-exponent if exponent < 0 else exponent):
        power *= 10
    return digits / power if exponent < 0 else digits * power  # Both are exact.


cdef inline Text past_word(Text at, const char* word) noexcept nogil:
    while word[0] and at[0] == word[0]:
        at, word = at + 1, word + 1
    return at if not word[0] else NULL


cdef inline Text past_colon(Text at) noexcept nogil:
    """From the end of a name to the start of its value."""
    at = past_spaces(at)
    return past_spaces(at + 1) if at[0] == c":" else NULL


cdef inline Text past_value(Text at, Text end, int depth) noexcept nogil:
    if at[0] == c'"':
        return past_string(at + 1, end)
    if at[0] == c"{" or at[0] == c"[":
        return past_container(at, end, depth + 1)
    if at[0] > c"9":
        return past_word(at, b"true" if at[0] == c"t" else b"null" if at[0] == c"n" else b"false")
    return past_number(at)


cdef inline Text past_container(Text at, Text end, int depth) noexcept nogil:
    cdef uint8_t closing = at[0] + 2
    at = past_spaces(at + 1)
    if at[0] == closing or depth > DEEPEST:
        return at + 1 if at[0] == closing else NULL
    while True:
        if closing == c"}":
            at = past_string(at + 1, end) if at[0] == c'"' else NULL
            at = past_colon(at) if at else NULL
        at = past_value(at, end, depth) if at else NULL
        if not at:
            return NULL
        at = past_spaces(at)
        if at[0] != c",":
            return at + 1 if at[0] == closing else NULL
        at = past_spaces(at + 1)
