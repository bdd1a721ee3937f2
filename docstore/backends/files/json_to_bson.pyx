"""Rewrite JSON documents as BSON with only the wanted fields, and with no Python object between.

It takes only what is plainly valid and usual. For anything else, the other readers of JSON decide
what it means, or say what is wrong.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from mapreduce.native cimport elements as bson
from mapreduce.native.dates cimport fits_datetime
from mapreduce.native.machine.characters cimport put_character
from mapreduce.native.memory cimport (
    Buffer, Cursor, drain, end_at, extend, hash_of, over, put, put_byte, put_span, release, same,
    set_span,
)

from .iso_dates cimport read_date
from .json_tokens cimport *
from .usual_bson cimport is_utf8

cdef enum:
    MOST_FIELDS = 256  # Looking for a repeated name takes longer with each.

cdef struct Job:
    Buffer out
    Text end
    Cursor* wanted
    Py_ssize_t wanted_count  # Or -1 for every field.


def json_to_bson(bytes text not None, names, bint in_array):
    """Return the documents end to end, or None. In an array, a comma may come before the first."""
    cdef list encoded = [name.encode(errors="surrogatepass") for name in names or ()]
    cdef Text at = over(text).at
    cdef Job job
    job.out, job.end = Buffer(NULL, 0, 0), over(text).end
    job.wanted = <Cursor*>PyMem_Calloc(len(encoded) + 1, sizeof(Cursor))
    job.wanted_count = -1 if names is None else len(encoded)
    try:
        if job.wanted == NULL:
            raise MemoryError()
        for index, name in enumerate(encoded):
            job.wanted[index] = over(name)
        with nogil:
            at = write_documents(&job, at, in_array)
        return drain(&job.out) if at else None
    finally:
        release(&job.out)
        PyMem_Free(job.wanted)


cdef Text write_documents(Job* job, Text at, bint in_array) except? NULL nogil:
    cdef uint8_t kind
    at = past_spaces(at)
    while at < job.end:
        if in_array and (at[0] == c"," or job.out.size):
            if at[0] != c",":
                return NULL
            at = past_spaces(at + 1)
        at = write_object(job, at, 0, &kind) if at[0] == c"{" else NULL
        if not at:
            return NULL
        at = past_spaces(at)
    return at


cdef Text write_object(Job* job, Text at, int depth, uint8_t* kind) except? NULL nogil:
    cdef Py_ssize_t opening = bson.open_document(&job.out)
    cdef uint64_t hashes = 0, bit
    cdef int count = 0
    cdef bint is_tagged = False
    cdef Cursor name
    at = past_spaces(at + 1)
    while at[0] != c"}":
        at = read_name(job, at, &name)
        if not at:
            return NULL
        if depth or is_wanted(job, name):
            count, bit = count + 1, 1ULL << (hash_of(name) & 63)
            if count > MOST_FIELDS or hashes & bit and has_name(job, opening, name):
                return NULL  # In JSON the last of two such fields counts, and in BSON the first.
            hashes |= bit
            is_tagged |= name.at[0] == c"$"
            at = write_element(job, at, name, depth) if is_utf8(name) else NULL
        else:
            at = past_value(at, job.end, 1)
        at = past_comma(at, c"}") if at else NULL
        if not at:
            return NULL
    bson.close_document(&job.out, opening)
    kind[0] = revived(&job.out, opening) if is_tagged and depth else bson.DOCUMENT
    return at + 1 if kind[0] else NULL


cdef inline Text past_comma(Text at, uint8_t closing) noexcept nogil:
    """To the next item, or to the bracket that closes them."""
    at = past_spaces(at)
    if at[0] != c",":
        return at if at[0] == closing else NULL
    at = past_spaces(at + 1)
    return at if at[0] != closing else NULL


cdef inline Text read_name(Job* job, Text at, Cursor* name) except? NULL nogil:
    """Up to the start of the value. A name with escapes is kept past the end of the output."""
    cdef Py_ssize_t start = job.out.size
    if at[0] != c'"':
        return NULL
    name.at, name.end = at + 1, past_plain_text(at + 1, job.end)
    if name.end[0] == c'"':
        return past_colon(name.end + 1)
    put_byte(&job.out, 0)  # So the name stands just where `write_element` will want it.
    at = write_characters(job, at + 1)
    put_byte(&job.out, 0)
    name.at, name.end = job.out.data + start + 1, job.out.data + job.out.size - 1
    job.out.size = start
    return past_colon(at) if at and not memchr(name.at, 0, name.end - name.at) else NULL


cdef inline bint is_wanted(Job* job, Cursor name) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(job.wanted_count):
        if same(job.wanted[index], name):
            return True
    return job.wanted_count < 0


cdef bint has_name(Job* job, Py_ssize_t opening, Cursor name) except -1 nogil:
    cdef Cursor written = Cursor(job.out.data + opening + 4, job.out.data + job.out.size)
    cdef bson.Element element
    while bson.next_element(&written, &element):
        if same(element.name, name):
            return True
    return False


cdef Text write_array(Job* job, Text at, int depth) except? NULL nogil:
    cdef Py_ssize_t opening = bson.open_document(&job.out)
    cdef uint8_t[10] digits
    cdef uint32_t index = 0
    at = past_spaces(at + 1)
    while at[0] != c"]":
        at = write_element(job, at, bson.index_name(digits, index), depth)
        at = past_comma(at, c"]") if at else NULL
        if not at:
            return NULL
        index += 1
    bson.close_document(&job.out, opening)
    return at + 1


cdef Text write_element(Job* job, Text at, Cursor name, int depth) except? NULL nogil:
    cdef Py_ssize_t start = job.out.size, size = name.end - name.at
    cdef uint8_t* header = extend(&job.out, size + 2)
    cdef uint8_t kind = bson.STRING
    cdef Number number
    if name.at != header + 1:
        set_span(header + 1, name)
    header[size + 1] = 0
    if at[0] == c'"':
        at = write_string(job, at + 1)
    elif at[0] == c"{" or at[0] == c"[":
        if depth >= DEEPEST:
            return NULL
        if at[0] == c"[":
            at, kind = write_array(job, at, depth + 1), bson.ARRAY
        else:
            at = write_object(job, at, depth + 1, &kind)
    elif at[0] > c"9":
        kind = bson.NULL_ if at[0] == c"n" else bson.BOOLEAN
        if kind == bson.BOOLEAN:
            put_byte(&job.out, at[0] == c"t")
        at = past_value(at, job.end, depth)
    else:
        at = read_number(at, &number)
        kind = write_number(&job.out, number) if at else 0
    job.out.data[start] = kind
    return at


cdef inline int write_number(Buffer* out, Number number) except -1 nogil:
    """Return its BSON type."""
    if not number.is_whole:
        memcpy(&number.whole, &number.real, 8)
    elif number.whole == <int32_t>number.whole:
        bson.set_uint32(extend(out, 4), <uint32_t>number.whole)
        return bson.INT32
    bson.put_int64(out, number.whole)
    return bson.PLAIN_INT64 if number.is_whole else bson.DOUBLE


cdef inline Text write_string(Job* job, Text at) except? NULL nogil:
    cdef Py_ssize_t opening = bson.open_document(&job.out)
    at = write_characters(job, at)
    put_byte(&job.out, 0)
    cdef Cursor text = Cursor(job.out.data + opening + 4, job.out.data + job.out.size)
    bson.set_uint32(job.out.data + opening, text.end - text.at)
    return at if is_utf8(text) else NULL


cdef inline Text write_characters(Job* job, Text at) except? NULL nogil:
    """From just after the opening quote."""
    cdef Text plain_end
    cdef uint32_t character
    while True:
        plain_end = past_plain_text(at, job.end)
        put_span(&job.out, Cursor(at, plain_end))
        if plain_end[0] == c'"':
            return plain_end + 1
        at = read_escape(plain_end, &character)
        if not at:
            return NULL
        end_at(&job.out, put_character(extend(&job.out, 4), character))


cdef int revived(Buffer* out, Py_ssize_t opening) except -1 nogil:
    """Replace the last document by its meaning in Extended JSON. Return that type, or 0."""
    cdef Cursor body = bson.body_of(Cursor(out.data + opening, out.data + out.size))
    cdef bson.Element only
    cdef Number number
    bson.next_element(&body, &only)
    cdef Cursor text = Cursor(only.value.at + 4, only.value.end - 1)
    out.size = opening  # Each of the cases reads the text before it writes over it.
    if body.at != body.end:
        return 0
    if is_named(only.name, b"$date") and only.kind == bson.INT64:
        number.whole = bson.uint64_at(only.value.at)
        bson.put_int64(out, number.whole)
        return bson.DATE if fits_datetime(number.whole) else 0
    if only.kind != bson.STRING:
        return 0
    if is_named(only.name, b"$oid"):
        return write_object_id(out, text)
    if is_named(only.name, b"$date"):
        return write_date(out, text)
    if read_number(text.at, &number) != text.end:
        return 0
    if is_named(only.name, b"$numberLong") and number.is_whole:
        bson.put_int64(out, number.whole)
        return bson.INT64
    if is_named(only.name, b"$numberInt" if number.is_whole else b"$numberDouble"):
        return write_number(out, number)
    return 0


cdef inline bint is_named(Cursor name, const char* word) noexcept nogil:
    return past_word(name.at, word) == name.end


cdef int write_object_id(Buffer* out, Cursor text) except -1 nogil:
    cdef uint8_t[12] identity
    cdef uint32_t byte
    cdef int index
    for index in range(12):
        if text.end - text.at != 24 or not read_hex(text.at + 2 * index, 2, &byte):
            return 0
        identity[index] = byte
    put(out, identity, 12)
    return bson.OBJECT_ID


cdef int write_date(Buffer* out, Cursor text) except -1 nogil:
    """Only as mongoexport writes it: 2020-03-01T12:00:00Z, perhaps with a fraction of a second."""
    cdef int64_t millis
    if not read_date(text, &millis) or text.end[-1] != c"Z" or text.at[10] != c"T":
        return 0
    bson.put_int64(out, millis)
    return bson.DATE
