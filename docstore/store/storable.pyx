"""Make rows of BSON from outside, without decoding it.

It takes only documents that decoding and encoding would accept, and would leave as they are. For
any others, those two decide what is stored, or say what is wrong.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from docstore.backends.files.usual_bson cimport is_usual, is_utf8
from mapreduce.native cimport elements as bson
from mapreduce.native.memory cimport (
    Buffer, Cursor, copy_of, drain, hash_of, over, put, put_span, release, same, set_span,
)

from bson import ObjectId

from mapreduce.data.encoding import MAX_DOCUMENT_BYTES, MAX_LEVELS

cdef enum:
    MOST_FIELDS = 256  # Looking for a repeated name takes longer with each.
    NEW_ID_BYTES = 17

cdef Py_ssize_t LARGEST = MAX_DOCUMENT_BYTES - NEW_ID_BYTES
cdef int DEEPEST = MAX_LEVELS


def storable(bytes data not None, bint is_from_text):
    """The documents end to end, with each `PLAIN_INT64` made an `INT64`; or None."""
    cdef bytes own = PyBytes_FromStringAndSize(NULL, len(data))
    cdef Cursor source = over(data), rest = over(own), document
    cdef bint is_storable = True
    try:
        with nogil:
            set_span(<uint8_t*>rest.at, source)
            while is_storable and rest.at < rest.end:
                bson.next_document(&rest, &document)
                is_storable = document.end - document.at <= LARGEST and settle(
                    document, bson.DOCUMENT, 1, is_from_text
                )
    except ValueError:
        return None
    return own if is_storable else None


def with_ids_first(bytes data not None):
    """Split what `storable` gave into documents that start with `_id`, which is made if need be."""
    cdef Cursor rest = over(data), document, body, own
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef list bodies = []
    try:
        while rest.at < rest.end:
            bson.next_document(&rest, &document)
            body = bson.body_of(document)
            own = id_element(body)
            if own.at == body.at != own.end:
                bodies.append(copy_of(document))
                continue
            bson.open_document(&out)
            if own.at == own.end:
                put(&out, <const char*>b"\x07_id\0", 5)
                put_span(&out, over(ObjectId().binary))
            put_span(&out, own)
            put_span(&out, Cursor(body.at, own.at))
            put_span(&out, Cursor(own.end, body.end))
            bson.close_document(&out, 0)
            bodies.append(drain(&out))
        return bodies
    finally:
        release(&out)


cdef Cursor id_element(Cursor body) except *:
    """It is empty if there is none."""
    cdef bson.Element element
    while bson.next_element(&body, &element):
        if is_id(element.name):
            return Cursor(element.name.at - 1, element.value.end)
    return body


cdef inline bint is_id(Cursor name) noexcept nogil:
    cdef const uint8_t* word = <const uint8_t*>b"_id"
    return same(name, Cursor(word, word + 3))


cdef bint settle(Cursor document, uint8_t kind, int level, bint is_from_text) except -1 nogil:
    """Check a document or an array, and say whether it can be stored."""
    cdef Cursor body = bson.body_of(document)
    cdef bson.Element element
    cdef uint8_t[10] digits
    cdef uint64_t hashes = 0, bit
    cdef uint32_t count = 0
    while bson.next_element(&body, &element):
        if kind == bson.ARRAY:
            if not same(element.name, bson.index_name(digits, count)):
                return False
        else:
            bit = 1ULL << (hash_of(element.name) & 63)
            if count == MOST_FIELDS or hashes & bit and is_repeated(document, element.name):
                return False
            hashes |= bit
            # Names with $ may make a DBRef, whose fields are put in order, or a bad _id.
            if element.name.at[0] == c"$" or not is_utf8(element.name):
                return False
        count += 1
        if element.kind == bson.DOCUMENT or element.kind == bson.ARRAY:
            if level == DEEPEST or element.kind == bson.ARRAY and is_id(element.name):
                return False
            if not settle(element.value, element.kind, level + 1, is_from_text):
                return False
        elif element.kind == bson.PLAIN_INT64 and is_from_text:
            (<uint8_t*>element.name.at)[-1] = bson.INT64
        elif not is_usual(element.kind, element.value):
            return False
    return True


cdef bint is_repeated(Cursor document, Cursor name) except -1 nogil:
    cdef Cursor earlier = Cursor(document.at + 4, name.at - 1)
    cdef bson.Element element
    while bson.next_element(&earlier, &element):
        if same(element.name, name):
            return True
    return False
