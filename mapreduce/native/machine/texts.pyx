"""The methods of `str`. Past ASCII, those whose rules are subtle give up."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, memset

from ..memory cimport Cursor, copy, same
from .characters cimport character_at, continues, length_of, part_of, put_character, width_of
from .containers cimport iterated
from .model cimport *

cdef extern from "Python.h" nogil:  # These read constant tables.
    bint Py_UNICODE_ISSPACE(uint32_t character)
    bint Py_UNICODE_ISDIGIT(uint32_t character)
    bint Py_UNICODE_ISALPHA(uint32_t character)
    bint Py_UNICODE_ISALNUM(uint32_t character)
    uint32_t Py_UNICODE_TOLOWER(uint32_t character)
    uint32_t Py_UNICODE_TOUPPER(uint32_t character)

cdef enum:
    LEFT = 1
    RIGHT = 2
    LOWER, UPPER, TITLE, CAPITALIZED, FOLDED
    SPACE, DIGIT, LETTER, LETTER_OR_DIGIT


cdef inline int require_text(Value* given, int count) except -1 nogil:
    cdef int index
    for index in range(count):
        require(given[index].kind == TEXT)
    return 0


cdef Py_ssize_t search(Frame* frame, Cursor text, Value wanted) except -2 nogil:
    """The offset in bytes of the first match, or -1."""
    cdef const uint8_t* at = text.at
    require(wanted.kind == TEXT)
    if not wanted.size:
        return 0
    while text.end - at >= wanted.size:
        at = <const uint8_t*>memchr(at, wanted.data[0], text.end - at - wanted.size + 1)
        if at == NULL:
            break
        spend(frame, wanted.size + 8)
        if wanted.size == 1 or memcmp(at, wanted.data, wanted.size) == 0:
            frame.work += at - text.at
            return at - text.at
        at += 1
    spend(frame, text.end - text.at)
    return -1


cdef int concatenated(
    Frame* frame, Value* parts, size_t count, Value* between, Value* out
) except -1 nogil:
    cdef size_t index, size = between.size * (count - 1) if between and count else 0
    cdef bint is_ascii = not size or between.is_ascii
    for index in range(count):
        require(parts[index].kind == TEXT)
        size += parts[index].size
        is_ascii &= parts[index].is_ascii
    cdef uint8_t* at = <uint8_t*>allocate(frame, size)
    out[0] = spanning(TEXT, Cursor(at, at + size), is_ascii)
    for index in range(count):
        if index and between:
            copy(at, between.data, between.size)
            at += between.size
        copy(at, parts[index].data, parts[index].size)
        at += parts[index].size
    return 0


cdef int join(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require_text(given, 1)
    cdef Items* parts = iterated(frame, given[1])
    return concatenated(frame, parts.at, parts.count, given, out)


cdef int split(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef int64_t most = -1 if given[2].kind == UNSET else whole_of(given[2])
    require_text(given, 1)
    if given[1].kind == UNSET or given[1].kind == NONE:
        out[0] = holding(LIST, words_of(frame, given[0], most))
    else:
        out[0] = holding(LIST, parts_of(frame, given[0], given[1], most))
    return 0


cdef Items* words_of(Frame* frame, Value text, int64_t most) except NULL nogil:
    cdef Items* words = new_items(frame, text.size // 4 + 1)
    cdef const uint8_t* end = text.data + text.size
    cdef const uint8_t* at = past(text.data, end, True)
    cdef const uint8_t* word_end
    while at < end:
        word_end = end if words.count == most else past(at, end, False)
        append(frame, words, part_of(text, at, word_end))
        at = past(word_end, end, True)
    return words


cdef inline const uint8_t* past(const uint8_t* at, const uint8_t* end, bint spaces) noexcept nogil:
    """Step over spaces, or over what is not a space."""
    while at < end:
        if 32 < at[0] < 128:
            if spaces:
                break
            at += 1
        elif (Py_UNICODE_ISSPACE(character_at(at)) != 0) == spaces:
            at += width_of(at[0])
        else:
            break
    return at


cdef Items* parts_of(Frame* frame, Value text, Value between, int64_t most) except NULL nogil:
    cdef Items* parts = new_items(frame, 8)
    cdef Cursor rest = span_of(text)
    cdef Py_ssize_t found
    require(between.kind == TEXT and between.size)
    while parts.count != most:
        found = search(frame, rest, between)
        if found < 0:
            break
        append(frame, parts, part_of(text, rest.at, rest.at + found))
        rest.at += found + between.size
    append(frame, parts, part_of(text, rest.at, rest.end))
    return parts


cdef int split_from_the_right(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    """Only at one byte, since a longer separator may overlap itself."""
    require_text(given, 2)
    require(given[1].size == 1)
    cdef Items* parts = parts_of(frame, given[0], given[1], -1)
    cdef int64_t most = -1 if given[2].kind == UNSET else whole_of(given[2])
    cdef int64_t joined = parts.count - 1 - most
    if most >= 0 and joined > 0:
        parts.at, parts.count = parts.at + joined, parts.count - joined
        parts.capacity -= joined
        parts.at[0] = part_of(given[0], given[0].data, span_of(parts.at[0]).end)
    out[0] = holding(LIST, parts)
    return 0


cdef int split_lines(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require_text(given, 1)
    cdef Cursor rest = span_of(given[0])
    cdef const uint8_t* start = rest.at
    cdef uint32_t character
    out[0] = holding(LIST, new_items(frame, 8))
    spend(frame, given[0].size)
    while rest.at < rest.end:
        character = character_at(rest.at)
        if 10 <= character <= 13 or 28 <= character <= 30 or character in (0x85, 0x2028, 0x2029):
            append(frame, out.items, part_of(given[0], start, rest.at))
            rest.at += character == 13 and rest.at + 1 < rest.end and rest.at[1] == 10
            start = rest.at + width_of(rest.at[0])
        rest.at += width_of(rest.at[0])
    return append(frame, out.items, part_of(given[0], start, rest.end)) if start < rest.end else 0


cdef int replace(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require_text(given, 3)
    cdef int64_t most = -1 if given[3].kind == UNSET else whole_of(given[3])
    cdef Items* parts = parts_of(frame, given[0], given[1], most)
    return concatenated(frame, parts.at, parts.count, given + 2, out)


cdef int partition(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require_text(given, 2)
    cdef Items* parts = parts_of(frame, given[0], given[1], 1)
    cdef Value empty = part_of(given[0], given[0].data, given[0].data)
    out[0] = holding(TUPLE, new_items(frame, 3))
    append(frame, out.items, parts.at[0])
    append(frame, out.items, given[1] if parts.count == 2 else empty)
    return append(frame, out.items, parts.at[1] if parts.count == 2 else empty)


cdef int find(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    require_text(given, 2)
    cdef Py_ssize_t found = search(frame, span_of(given[0]), given[1])
    if found > 0:
        found = length_of(part_of(given[0], given[0].data, given[0].data + found))
    out[0] = made(INTEGER, found)
    return 0


cdef int strip(Value* given, int sides, Frame* frame, Value* out) except -1 nogil:
    cdef Cursor rest = span_of(given[0])
    cdef const uint8_t* last
    require_text(given, 1 if given[1].kind == UNSET or given[1].kind == NONE else 2)
    while sides & LEFT and rest.at < rest.end and is_stripped(frame, rest.at, given[1]):
        rest.at += width_of(rest.at[0])
    while sides & RIGHT and rest.at < rest.end:
        last = rest.end - 1
        while continues(last[0]):
            last -= 1
        if not is_stripped(frame, last, given[1]):
            break
        rest.end = last
    out[0] = part_of(given[0], rest.at, rest.end)
    return 0


cdef inline bint is_stripped(Frame* frame, const uint8_t* at, Value characters) except -1 nogil:
    if characters.kind != TEXT:
        return Py_UNICODE_ISSPACE(character_at(at)) != 0
    cdef Value character = spanning(TEXT, Cursor(at, at + width_of(at[0])), False)
    return search(frame, span_of(characters), character) >= 0


cdef bint has_affix(Value text, Value affix, int side) except -1 nogil:
    require(text.kind == TEXT and affix.kind == TEXT)
    if affix.size > text.size:
        return False
    cdef const uint8_t* at = text.data if side == LEFT else text.data + text.size - affix.size
    return same(Cursor(at, at + affix.size), span_of(affix))


cdef int begins_or_ends(Value* given, int side, Frame* frame, Value* out) except -1 nogil:
    cdef bint is_many = given[1].kind == TUPLE
    cdef Value* affixes = given[1].items.at if is_many else given + 1
    cdef uint32_t index
    require_text(given, 1)
    out[0] = boolean(False)
    for index in range(given[1].items.count if is_many else 1):
        if has_affix(given[0], affixes[index], side):
            out[0] = boolean(True)
            break
    return 0


cdef int remove_affix(Value* given, int side, Frame* frame, Value* out) except -1 nogil:
    cdef Cursor rest = span_of(given[0])
    cdef uint32_t size = given[1].size if has_affix(given[0], given[1], side) else 0
    out[0] = part_of(given[0], rest.at + size * (side == LEFT), rest.end - size * (side == RIGHT))
    return 0


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c"a" <= (byte | 0x20) <= c"z"


cdef int recased(Value* given, int how, Frame* frame, Value* out) except -1 nogil:
    cdef Value text = given[0]
    cdef uint32_t index
    cdef bint is_upper
    require_text(given, 1)
    if not text.is_ascii:
        require(how == LOWER or how == UPPER)
        return recased_widely(frame, text, how, out)
    cdef uint8_t* at = <uint8_t*>allocate(frame, text.size)
    for index in range(text.size):
        is_upper = how == UPPER or (how == TITLE or how == CAPITALIZED) and (
            not index or how == TITLE and not is_letter(text.data[index - 1])
        )
        at[index] = text.data[index]
        if is_letter(at[index]):
            at[index] = at[index] & ~0x20 if is_upper else at[index] | 0x20
    out[0] = spanning(TEXT, Cursor(at, at + text.size), True)
    return 0


cdef inline bint has_subtle_case(uint32_t character, int how) noexcept nogil:
    """Whether its other case may be several characters, or may depend on its neighbours."""
    if how == LOWER:
        return character in (0x130, 0x3A3)
    return character in (0xDF, 0x149, 0x1F0, 0x390, 0x3B0, 0x587) or (
        0x1E96 <= character <= 0x1FFF or 0xFB00 <= character <= 0xFB17
    )


cdef int recased_widely(Frame* frame, Value text, int how, Value* out) except -1 nogil:
    cdef uint8_t* start = <uint8_t*>allocate(frame, 2 * <size_t>text.size)
    cdef uint8_t* at = start
    cdef Cursor rest = span_of(text)
    cdef uint32_t character
    while rest.at < rest.end:
        character = character_at(rest.at)
        require(not has_subtle_case(character, how))
        character = Py_UNICODE_TOLOWER(character) if how == LOWER else Py_UNICODE_TOUPPER(character)
        at = put_character(at, character)
        rest.at += width_of(rest.at[0])
    out[0] = part_of(text, start, at)
    return 0


cdef int consists_of(Value* given, int kind, Frame* frame, Value* out) except -1 nogil:
    cdef Cursor rest = span_of(given[0])
    cdef uint32_t character
    require_text(given, 1)
    spend(frame, given[0].size)
    out[0] = boolean(rest.at < rest.end)
    while out.integer and rest.at < rest.end:
        character = character_at(rest.at)
        rest.at += width_of(rest.at[0])
        out[0] = boolean(
            Py_UNICODE_ISSPACE(character) if kind == SPACE
            else Py_UNICODE_ISDIGIT(character) if kind == DIGIT
            else Py_UNICODE_ISALPHA(character) if kind == LETTER
            else Py_UNICODE_ISALNUM(character)
        )
    return 0


cdef int is_all_ascii(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    out[0] = boolean(given[0].is_ascii)
    return require_text(given, 1)


cdef int has_case(Value* given, int case, Frame* frame, Value* out) except -1 nogil:
    cdef uint32_t index, letters = 0, lower = 0
    require(given[0].kind == TEXT and given[0].is_ascii)
    spend(frame, given[0].size)
    for index in range(given[0].size):
        letters += is_letter(given[0].data[index])
        lower += c"a" <= given[0].data[index] <= c"z"
    out[0] = boolean(letters and lower == (letters if case == LOWER else 0))
    return 0


cdef int justified(Value* given, int side, Frame* frame, Value* out) except -1 nogil:
    cdef Value fill = given[2]
    require(given[0].kind == TEXT and (fill.kind == UNSET or fill.kind == TEXT and fill.size == 1))
    cdef size_t count = max(0, whole_of(given[1]) - length_of(given[0]))
    cdef uint8_t* at = <uint8_t*>allocate(frame, count + given[0].size)
    memset(at, c" " if fill.kind == UNSET else fill.data[0], count + given[0].size)
    copy(at if side == LEFT else at + count, given[0].data, given[0].size)
    out[0] = part_of(given[0], at, at + count + given[0].size)
    return 0


cdef int zero_filled(Value* given, int _, Frame* frame, Value* out) except -1 nogil:
    cdef const uint8_t* zero = <const uint8_t*>b"0"
    cdef Value[3] operands = [given[0], given[1], spanning(TEXT, Cursor(zero, zero + 1), True)]
    justified(operands, RIGHT, frame, out)
    cdef uint8_t* at = <uint8_t*>out.data
    cdef size_t count = out.size - given[0].size
    if given[0].size and (at[count] == c"-" or at[count] == c"+"):
        at[0], at[count] = at[count], at[0]
    return 0


OPERATIONS = {
    ".join": function(join, 2, 2),
    ".split": function(split, 1, 3),
    ".rsplit": function(split_from_the_right, 2, 3),
    ".splitlines": function(split_lines, 1, 1),
    ".replace": function(replace, 3, 4),
    ".partition": function(partition, 2, 2),
    ".find": function(find, 2, 2),
    ".strip": function(strip, 1, 2, LEFT | RIGHT),
    ".lstrip": function(strip, 1, 2, LEFT),
    ".rstrip": function(strip, 1, 2, RIGHT),
    ".startswith": function(begins_or_ends, 2, 2, LEFT),
    ".endswith": function(begins_or_ends, 2, 2, RIGHT),
    ".removeprefix": function(remove_affix, 2, 2, LEFT),
    ".removesuffix": function(remove_affix, 2, 2, RIGHT),
    ".lower": function(recased, 1, 1, LOWER),
    ".casefold": function(recased, 1, 1, FOLDED),
    ".upper": function(recased, 1, 1, UPPER),
    ".title": function(recased, 1, 1, TITLE),
    ".capitalize": function(recased, 1, 1, CAPITALIZED),
    ".isspace": function(consists_of, 1, 1, SPACE),
    ".isdigit": function(consists_of, 1, 1, DIGIT),
    ".isalpha": function(consists_of, 1, 1, LETTER),
    ".isalnum": function(consists_of, 1, 1, LETTER_OR_DIGIT),
    ".isascii": function(is_all_ascii, 1, 1),
    ".islower": function(has_case, 1, 1, LOWER),
    ".isupper": function(has_case, 1, 1, UPPER),
    ".ljust": function(justified, 2, 3, LEFT),
    ".rjust": function(justified, 2, 3, RIGHT),
    ".zfill": function(zero_filled, 2, 2),
}
