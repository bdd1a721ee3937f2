"""Find where each record of JSON starts and ends, in the shell's spelling too, and past damage.

A record ends where its brackets close. If they cannot, its lines and their indentation tell.
"""

from libc.stdint cimport uint8_t

from mapreduce.native.memory cimport Cursor, over

from .json_tokens cimport Text, is_digit, past_plain_text, past_spaces

cdef enum:
    MOST_BRACKETS = 256
    MOST_HEADLESS_LINES = 1000  # This keeps skipping linear.

cdef enum Outcome:
    CLOSED, BROKEN, CUT_SHORT


def first_json(bytes data not None):
    """Where the first record starts, after spaces and comments."""
    cdef Cursor text = over(data)
    return past_gap(text.at, text.end) - text.at


def after_last_json(bytes data not None, bint in_array=False):
    """Where the last whole record ends, or 0. It does not check the syntax."""
    cdef Cursor text = over(data)
    cdef Text start, end = text.at, whole = text.at
    with nogil:
        while end:
            whole, start = end, past_gap(end, text.end)
            if start == text.end or in_array and start[0] == c"]":
                break
            end = past_record(text, start, in_array, False)
    return whole - text.at


def json_records(bytes data not None, bint in_array):
    """Each record's start and end. The end is None if it cannot be told, and then no more come."""
    cdef Cursor text = over(data)
    cdef Text end, start = past_gap(text.at, text.end)
    cdef list spans = []
    while start < text.end:
        end = past_record(text, start, in_array, True)
        spans.append((start - text.at, end - text.at if end else None))
        start = past_gap(end, text.end) if end else text.end
    return spans


cdef Text past_gap(Text at, Text end) noexcept nogil:
    """Past the spaces, commas, comments and Markdown fences between records."""
    cdef Text after
    while True:
        at = past_spaces(at)
        after = at + 1 if at[0] == c"," else past_comment(at, end)
        if at[0] == c"`" and at[1] == c"`" and at[2] == c"`":
            after = at + 3
            while c"a" <= after[0] | 0x20 <= c"z":
                after += 1
        if after == at:
            return at
        at = after


cdef inline Text past_comment(Text start, Text end) noexcept nogil:
    """Or `start`, if no whole comment is there."""
    cdef Text at = start + 2
    if start[0] != c"/" or start[1] not in b"/*":
        return start
    if start[1] == c"/":
        return line_end(at, end)
    while at < end and (at[0] != c"*" or at[1] != c"/"):
        at += 1
    return at + 2 if at < end else start


cdef Text past_record(Cursor text, Text start, bint in_array, bint is_all) noexcept nogil:
    """Or NULL. Unless `is_all`, more text may follow."""
    cdef Text at = start
    cdef Outcome outcome = BROKEN
    if in_array or start[0] in b"{[":
        outcome = scan(text, &at)
    elif start[0] == c"/" and start[1] == c"*":
        outcome = CUT_SHORT
    if outcome == CLOSED and (in_array or stands_alone(at, text.end)):
        return at
    if outcome == CUT_SHORT and not is_all:
        return NULL
    if outcome == CUT_SHORT and start[0] not in b"{[" and in_array:
        return text.end  # The array's last element is no document, and its ] has been cut off.
    if not in_array and start[0] != c"{" and (at := past_headless(start, text.end)):
        return at
    at = past_lines(text, start, in_array)
    return text.end if not at and is_all and not in_array else at


cdef inline bint stands_alone(Text at, Text end) noexcept nogil:
    """Whether no stray text follows on the line. If some does, the record closed too early."""
    while at[0] in b" \t,":
        at += 1
    return at == end or at[0] in b"\r\n{/"


cdef Outcome scan(Cursor text, Text* place) noexcept nogil:
    """Go to the bracket that closes a record, or to the comma after a value that has none."""
    cdef uint8_t[MOST_BRACKETS] opened
    cdef Text at = place[0], after
    cdef int depth = 0
    cdef uint8_t byte
    while at < text.end:
        byte, after = at[0], at + 1
        if byte == c'"':
            after = past_quoted(at, text.end)
            if after and (is_digit(after[0]) or c"a" <= after[0] | 0x20 <= c"z"):
                return BROKEN  # A quote is missing, so what follows would be read inside out.
        elif byte | 0x20 == c"{":
            if depth == MOST_BRACKETS or depth and starts_anew(text.at, at, opened[depth - 1]):
                return BROKEN
            opened[depth], depth = byte, depth + 1
        elif not depth and byte in b",]":
            place[0], at = at, place[0]
            return CLOSED if at < place[0] else BROKEN
        elif byte | 0x20 == c"}":
            if not depth or opened[depth - 1] + 2 != byte:
                return BROKEN
            depth -= 1
            if not depth:
                place[0] = after
                return CLOSED
        elif byte in b"/'`":
            after = past_shell_token(text, at)
        if not after:
            return CUT_SHORT if line_end(at, text.end) == text.end else BROKEN
        at = after
    return CUT_SHORT


cdef inline bint starts_anew(Text first, Text at, uint8_t within) noexcept nogil:
    """Whether a bracket starts its line, where the record that is open can have no value."""
    cdef bint is_leading = False
    while at > first and at[-1] <= c" ":
        at -= 1
        is_leading |= at[0] in b"\r\n"
    return is_leading and at[-1] not in b":[(" and (at[-1] != c"," or within == c"{")


cdef Text past_shell_token(Cursor text, Text at) noexcept nogil:
    """Past a comment, a regex or a string in other quotes; or NULL if its line ends first."""
    cdef Text before = at, after
    if at[0] == c"/" and at[1] in b"/*":
        after = past_comment(at, line_end(at, text.end))
        return after if after > at else NULL
    while before > text.at and before[-1] <= c" ":
        before -= 1
    return past_quoted(at, text.end) if before == text.at or before[-1] in b":,[({+" else at + 1


cdef inline Text past_quoted(Text at, Text end) noexcept nogil:
    """From a quote or a regex's slash. Or NULL, if its line ends first."""
    cdef uint8_t quote = at[0]
    cdef bint in_set = False
    while True:
        at = past_plain_text(at + 1, end) if quote == c'"' else at + 1
        if at[0] == quote and not in_set:
            return at + 1
        if quote == c"/" and at[0] in b"[]":
            in_set = at[0] == c"["
        at += at[0] == c"\\"
        if at == end or at[0] in b"\r\n":
            return NULL


cdef Text past_headless(Text start, Text end) noexcept nogil:
    """Where a pretty-printed record that has lost its opening ends; or NULL if this is not one."""
    cdef Text first, last, at = start
    for _ in range(MOST_HEADLESS_LINES):
        last = line_end(at, end)
        first = past_spaces(last)
        while last > at and last[-1] in b" \t":
            last -= 1
        if first >= end or last == at or first[0] not in b"}]" and last[-1] not in b",[{":
            return NULL
        if first[-1] in b"\r\n":
            return first + 1 if first[0] == c"}" else NULL
        at = first
    return NULL


cdef Text past_lines(Cursor text, Text start, bint in_array) noexcept nogil:
    """Where a broken record ends, going by its lines; or NULL."""
    cdef Text line = start, first, at = line_end(start, text.end)
    cdef bint is_pretty = start[0] == c"{" and past_blanks(start + 1) == at
    while line > text.at and line[-1] not in b"\r\n":
        line -= 1
    if in_array and not is_pretty and (line == text.at or past_blanks(line) != start):
        return NULL  # Other elements may share its line.
    cdef Py_ssize_t indent = past_blanks(line) - line
    while at < text.end:
        first = past_blanks(at + 1)
        if first < text.end and first[0] not in b"\r\n":
            if first - (at + 1) > indent:
                if first[0] == c"{" and not is_pretty:
                    return at
            elif is_pretty and first[0] == c"}":
                return first + 1
            elif first[0] in b"{/" or not is_pretty and not in_array:
                return at
        at = line_end(first, text.end)
    return NULL


cdef inline Text past_blanks(Text at) noexcept nogil:
    while at[0] in b" \t":
        at += 1
    return at


cdef inline Text line_end(Text at, Text end) noexcept nogil:
    while at < end and at[0] not in b"\r\n":
        at += 1
    return at
