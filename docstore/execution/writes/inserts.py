"""Insert documents, with a server's rules and errors."""

from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from bson import ObjectId
from bson.raw_bson import RawBSONDocument

from docstore.language.ids import id_fault
from docstore.store.indexes import write_error
from docstore.store.writer import Writer
from mapreduce.data.encoding import STRICT, encode
from mapreduce.errors import brief, codes
from mapreduce.native import key_bytes, read_bson


class NewDocument(NamedTuple):
    id: Any
    body: bytes


def new_document(document: Mapping[str, Any]) -> NewDocument:
    """Check and encode a document. If it has no `_id`, one is added to it."""
    if type(document) is not dict:  # Testing for an abstract class is slow.
        if isinstance(document, RawBSONDocument):
            read_bson(bytes(document.raw))  # Nothing has checked these bytes yet.
            document = document if "_id" in document else dict(document)
        elif not isinstance(document, MutableMapping):
            raise TypeError(f"a document must be a dict, not {brief(document)}")
    if "_id" not in document:
        document["_id"] = ObjectId()  # type: ignore[index]
    return NewDocument(document["_id"], encode(document, STRICT))


def insert(writer: Writer, *documents: NewDocument) -> None:
    """Insert all of them, or none."""
    for each in documents:
        if fault := id_fault(each.id):
            raise write_error(fault, codes.INVALID_ID_FIELD)
    writer.insert([key_bytes(each.id) for each in documents], [each.body for each in documents])
