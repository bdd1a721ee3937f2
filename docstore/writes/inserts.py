"""Insert a document, with a server's rules and errors."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from bson import ObjectId
from bson.raw_bson import RawBSONDocument

from docstore.backends.embedded.indexes import ID_INDEX, write_error
from docstore.backends.embedded.table import Table
from docstore.language.ids import id_fault
from mapreduce.encoding import STRICT, encode
from mapreduce.errors import INVALID_ID, brief
from mapreduce.native import key_bytes, read_bson


def insert(table: Table, document: Mapping[str, Any]) -> Any:
    """Return the document's `_id`, which is added to it if it has none."""
    if isinstance(document, RawBSONDocument):
        read_bson(bytes(document.raw))  # Nothing has checked these bytes yet.
        document = document if "_id" in document else dict(document)
    elif not isinstance(document, MutableMapping):
        raise TypeError(f"a document must be a dict, not {brief(document)}")
    if "_id" not in document:
        document["_id"] = ObjectId()  # type: ignore[index]
    identity, body = document["_id"], encode(document, STRICT)
    if fault := id_fault(identity):
        raise write_error(fault, INVALID_ID)
    if not table.insert(key_bytes(identity), body):
        raise ID_INDEX.duplicate(table.name, [identity])
    return identity
