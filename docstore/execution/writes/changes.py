"""Insert documents, or update, replace or delete those that match, by a server's rules."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from bson import ObjectId
from bson.errors import InvalidDocument
from bson.raw_bson import RawBSONDocument
from pymongo.errors import OperationFailure, WriteError

from docstore.backends.seams import Selection
from docstore.execution.arguments import (
    SortSpec,
    Spec,
    query_specification,
    sort_specification,
)
from docstore.execution.scans import LocalSource
from docstore.language.query import Query
from docstore.language.updates import Update, compile_replacement, compile_update
from docstore.language.values import MISSING, Doc, id_fault
from docstore.store.indexes import write_error
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level
from docstore.store.writer import Writer, writer_for
from mapreduce.data.encoding import STRICT, as_document, encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson


class NewDocument(NamedTuple):
    id: object
    body: bytes


def new_document(document: Spec) -> NewDocument:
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


@dataclass
class Outcome:
    """What a change has done so far. As on a server, it is kept if a later document fails."""

    matched: int = 0
    modified: int = 0
    upserted_id: object = MISSING
    before: bytes = b""
    after: bytes = b""


@dataclass(frozen=True)
class Change:
    """One request, as its caller wrote it. With neither an update nor a replacement, it deletes."""

    filter: Spec
    is_many: bool = False
    update: object = MISSING
    replacement: Any = MISSING
    upsert: bool = False
    array_filters: Sequence[Spec] | None = None
    sort: SortSpec | None = None
    let: Spec | None = None
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        """Refuse the mistakes that PyMongo catches before it asks a server."""
        if not isinstance(self.filter, Mapping):
            raise TypeError(f"filter must be a dict, not {brief(self.filter)}; {{}} matches all")
        if not isinstance(self.upsert, bool):
            raise TypeError(f"upsert must be True or False, not {brief(self.upsert)}")
        if not isinstance(self.array_filters, list | None):
            raise TypeError(f"array_filters must be a list, not {brief(self.array_filters)}")
        if self.update is not MISSING:
            if not isinstance(self.update, Mapping | list):
                raise TypeError(f"update must be a dict or a list, not {brief(self.update)}")
            if not self.update or (
                isinstance(self.update, Mapping) and not _has_operators(self.update)
            ):
                raise ValueError("update only works with $ operators; use $set, or replace_one")
        if self.replacement is not MISSING:
            if not isinstance(self.replacement, Mapping):
                raise TypeError(f"replacement must be a dict, not {brief(self.replacement)}")
            if _has_operators(self.replacement):
                raise ValueError("replacement can not include $ operators; use update_one")

    @cached_property
    def query(self) -> Query:
        return query_specification(self.filter, self.let)

    @property
    def deletes(self) -> bool:
        return self.update is MISSING and self.replacement is MISSING

    def apply(self, stored: Stored, level: Level) -> WriteError | None:
        """The error is returned, so that the caller's transaction can commit what came before."""
        try:
            with _as_write_errors():
                self.query.compiled()
                update = self._compiled()
        except WriteError as error:
            return error
        if not self.upsert and not stored.exists():
            return None
        with writer_for(level, stored.name) as writer:
            try:
                with _as_write_errors():
                    self._apply(stored, writer, update)
            except WriteError as error:
                return error
        return None

    def _compiled(self) -> Update | None:
        if self.replacement is not MISSING:
            return compile_replacement(read_bson(encode(self.replacement))[0])
        if self.update is MISSING:
            return None
        spec = as_document({"update": self.update, "filters": self.array_filters or []})
        return compile_update(spec["update"], self.query, spec["filters"])

    def _apply(self, stored: Stored, writer: Writer, update: Update | None) -> None:
        outcome, query = self.outcome, self.query
        # A server counts a replacement that leaves _id out as a change.
        omits_id = self.replacement is not MISSING and "_id" not in self.replacement
        selection = Selection(query, sort_specification(self.sort), None if self.is_many else 1)
        for found in LocalSource(stored).find(selection, {"_id": None}):
            position, old = writer.table.get(key_bytes(found["_id"])) or (0, b"")
            new = _body(update.applied(read_bson(old)[0])) if update else b""
            if not new:
                writer.delete(position, old)
            elif new != old:
                writer.replace(position, old, new)
            outcome.matched += 1
            outcome.modified += new != old or omits_id
            outcome.before, outcome.after = old, new
        if update and self.upsert and not outcome.matched:
            insert(writer, inserted := new_document(document := plain(update.upserted(query))))
            outcome.upserted_id = inserted.id
            outcome.after = _body(document)


def _has_operators(spec: Spec) -> bool:
    return str(next(iter(spec), "")).startswith("$")


def _body(document: Doc) -> bytes:
    try:
        return encode(plain(document))
    except (InvalidDocument, ValueError) as error:
        raise refusal(
            f"the updated document cannot be stored: {error}", codes.UPDATE_TOO_LARGE
        ) from None


@contextmanager
def _as_write_errors() -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if isinstance(error, WriteError) or error.__cause__:
            raise  # An error with a cause is a failure of the store, and not of this request.
        raise write_error(str(error), error.code or codes.BAD_VALUE) from None
