"""The keys of encoded documents' `_id`s. Text and ObjectIds, the usual ones, need no decoding."""

from mapreduce.native cimport keys
from mapreduce.native.elements cimport (
    OBJECT_ID, STRING, Element, body_of, next_document, next_element,
)
from mapreduce.native.memory cimport Buffer, Cursor, drain, over, put_byte, put_span, release, same

from mapreduce.native import key_bytes, read_bson

cdef bytes ID = b"_id"


def id_keys(bytes data not None):
    """The key of each `_id`, for documents laid end to end."""
    cdef Cursor rest = over(data), body
    cdef Element first
    cdef Buffer key = Buffer(NULL, 0, 0)
    cdef list found = []
    try:
        while rest.at < rest.end:
            next_document(&rest, &body)
            body = body_of(body)
            if not (
                next_element(&body, &first)
                and first.kind in (STRING, OBJECT_ID)
                and same(first.name, over(ID))
            ):
                return [key_bytes(each["_id"]) for each in read_bson(data, {"_id": None})]
            if first.kind == STRING:
                put_byte(&key, keys.STRING)
                keys.put_utf8(&key, Cursor(first.value.at + 4, first.value.end - 1))
            else:
                put_byte(&key, keys.OBJECT_ID)
                put_span(&key, first.value)
            found.append(drain(&key))
        return found
    finally:
        release(&key)
