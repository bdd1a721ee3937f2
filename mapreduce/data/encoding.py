"""Python values to BSON, within MongoDB's limits."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import bson
from bson.codec_options import TypeRegistry
from bson.errors import InvalidDocument
from pymongo.errors import DocumentTooLarge

from mapreduce.native import Document, nests_deeper, plain, read_bson
from mapreduce.native.scalars import as_bson_scalar, as_decimal128

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
MAX_LEVELS = 100


def _encodable(value: object) -> object:
    if isinstance(value, Decimal):
        return as_decimal128(value)
    try:
        return as_bson_scalar(value)
    except TypeError as error:
        raise InvalidDocument(str(error)) from None


STRICT: bson.CodecOptions[Any] = bson.CodecOptions()
"""Takes what PyMongo takes."""

LENIENT = STRICT.with_options(type_registry=TypeRegistry(fallback_encoder=_encodable))
"""Also takes a Decimal, a date and a NumPy scalar."""


def encode(document: Mapping[str, object], options: bson.CodecOptions[Any] = LENIENT) -> bytes:
    try:
        data = bson.encode(document, codec_options=options)
    except RecursionError:
        raise _too_deep() from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise DocumentTooLarge(
            f"a document of {len(data):,} bytes is over the limit of 16 MiB; split it up"
        )
    if nests_deeper(data, MAX_LEVELS):
        raise _too_deep()
    return data


def _too_deep() -> InvalidDocument:
    return InvalidDocument(f"a document cannot nest past {MAX_LEVELS} levels; flatten it")


def encode_as_is(document: Mapping[str, object]) -> bytes:
    """Encode with no limits, and with `_id` where it stands: at the top PyMongo would move it."""
    wrapped = bson.encode({"": plain(document)}, codec_options=LENIENT)
    return wrapped[6:-1]  # Without the wrapper's size, the field's type and name, and the last NUL.


def as_document(mapping: Mapping[str, object]) -> Document:
    """Copy a query or another specification, with its values spelt as in a stored document."""
    document: Document = read_bson(encode({"": mapping}))[0][""]
    return document
