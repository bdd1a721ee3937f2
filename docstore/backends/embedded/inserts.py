"""Insert documents, with a server's rules and errors."""

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from bson import ObjectId
from bson.raw_bson import RawBSONDocument
from pymongo.errors import BulkWriteError, DuplicateKeyError, WriteError

from docstore.backends.embedded.table import Table
from docstore.language.ids import id_fault
from mapreduce.encoding import STRICT, encode
from mapreduce.errors import brief
from mapreduce.native import key_bytes, read_bson

_INVALID_ID = 53
_DUPLICATE_KEY = 11000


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
        raise WriteError(fault, _INVALID_ID, {"code": _INVALID_ID, "errmsg": fault})
    if not table.insert(key_bytes(identity), body):
        message = (
            f"E11000 duplicate key error collection: {table.name} index: _id_ "
            f"dup key: {{ _id: {brief(identity)} }}"
        )
        details = {"keyPattern": {"_id": 1}, "keyValue": {"_id": identity}}
        raise DuplicateKeyError(
            message, _DUPLICATE_KEY, {"code": _DUPLICATE_KEY, "errmsg": message, **details}
        )
    return identity


def insert_all(
    table: Table, documents: Iterable[Mapping[str, Any]], ordered: bool
) -> list[Any] | BulkWriteError:
    """The error is returned, since the documents before it stay inserted, as on a server."""
    inserted, errors = [], []
    for index, document in enumerate(documents):
        try:
            inserted.append(insert(table, document))
        except WriteError as error:
            errors.append({"index": index, **(error.details or {}), "op": document})
            if ordered:
                break
    if not errors:
        return inserted
    untouched = dict.fromkeys(["nUpserted", "nMatched", "nModified", "nRemoved"], 0)
    return BulkWriteError(
        {"writeErrors": errors, "writeConcernErrors": [], "nInserted": len(inserted)}
        | {**untouched, "upserted": []}
    )
