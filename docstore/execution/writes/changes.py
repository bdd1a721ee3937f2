"""One request to change a collection's documents, by a server's rules."""

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from bson import ObjectId
from bson.errors import InvalidDocument
from bson.raw_bson import RawBSONDocument
from pymongo.errors import ExecutionTimeout, OperationFailure, WriteError
from pymongo.results import DeleteResult, InsertOneResult, UpdateResult

from docstore.backends.seams import Selection
from docstore.execution.arguments import (
    ProjectionSpec,
    SortSpec,
    Spec,
    projection_specification,
    query_specification,
    sort_specification,
)
from docstore.execution.codecs import USUAL_CODEC, Codec
from docstore.execution.scans import LocalSource
from docstore.language.expressions.javascript import Permit
from docstore.language.projections import compile_projection
from docstore.language.query import Query
from docstore.language.updates import Update, compile_replacement, compile_update
from docstore.language.values import MISSING, Doc, id_fault
from docstore.store.indexes import write_error
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level
from docstore.store.writer import Writer, writer_for
from mapreduce.data.encoding import as_document, encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson


class NewDocument(NamedTuple):
    id: object
    body: bytes


def new_document(document: Spec, codec: Codec = USUAL_CODEC) -> NewDocument:
    """Check and encode a document. If it has no `_id`, one is added to it."""
    if type(document) is not dict:  # Testing for an abstract class is slow.
        if isinstance(document, RawBSONDocument):
            read_bson(bytes(document.raw))  # Nothing has checked these bytes yet.
            document = document if "_id" in document else dict(document)
        elif not isinstance(document, MutableMapping):
            raise TypeError(f"a document must be a dict, not {brief(document)}")
    if "_id" not in document:
        document["_id"] = ObjectId()  # type: ignore[index]
    return NewDocument(codec.sent(document["_id"]), encode(document, codec.options))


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
    update: object = MISSING
    upsert: bool = False
    array_filters: Sequence[Spec] | None = None
    sort: SortSpec | None = None
    let: Spec | None = None
    replacement: Any = MISSING
    is_many: bool = False
    permit: Permit | None = None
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

    def sent(self, codec: Codec) -> Self:
        if codec is USUAL_CODEC:
            return self
        parts = "filter", "update", "array_filters", "let", "replacement"
        given = {name: part for name in parts if (part := getattr(self, name)) is not MISSING}
        return replace(self, **codec.sent(given))

    @cached_property
    def query(self) -> Query:
        return query_specification(self.filter, self.let, self.permit)

    @property
    def deletes(self) -> bool:
        return self.update is MISSING and self.replacement is MISSING

    def apply(self, stored: Stored, level: Level) -> WriteError | None:
        """The error is returned, so that the caller's transaction can commit what came before."""
        try:
            self.query.compiled()
            update = self._compiled()
        except OperationFailure as error:
            return _as_write_error(error)
        if self.upsert or stored.exists():
            with writer_for(level, stored.name) as writer:
                try:
                    self._apply(stored, writer, update)
                except OperationFailure as error:
                    return _as_write_error(error)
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
            document = plain(update.upserted(query))
            insert(writer, inserted := new_document(document))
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


def _as_write_error(error: OperationFailure) -> WriteError:
    if isinstance(error, WriteError):
        return error
    if error.__cause__ or isinstance(error, ExecutionTimeout):
        raise error  # An error with a cause is a failure of the store, and not of this request.
    return write_error(str(error), error.code or codes.BAD_VALUE)


def insert_one(stored: Stored, document: Spec, codec: Codec) -> InsertOneResult:
    new = new_document(document, codec)
    with stored.changing() as writer:
        insert(writer, new)
    return InsertOneResult(document.get("_id", new.id), acknowledged=True)


def update(stored: Stored, change: Change, codec: Codec) -> UpdateResult:
    outcome = _committed(stored, change.sent(codec))
    reply: Doc = {"n": outcome.matched, "nModified": outcome.modified, "ok": 1.0}
    if outcome.upserted_id is not MISSING:
        reply |= {"n": 1, "upserted": codec.received(outcome.upserted_id)}
    return UpdateResult(reply | {"updatedExisting": bool(outcome.matched)}, acknowledged=True)


def delete(stored: Stored, change: Change, codec: Codec) -> DeleteResult:
    outcome = _committed(stored, change.sent(codec))
    return DeleteResult({"n": outcome.matched, "ok": 1.0}, acknowledged=True)


def _committed(stored: Stored, change: Change) -> Outcome:
    with stored.writing() as level:
        error = change.apply(stored, level)
    if error:  # As on a server, the documents before the one at fault have been committed.
        raise error
    return change.outcome


def find_and_modify(
    stored: Stored, change: Change, codec: Codec, projected: ProjectionSpec | None, is_after: bool
) -> Doc | None:
    if not isinstance(is_after, bool):
        raise ValueError("return_document must be ReturnDocument.BEFORE or ReturnDocument.AFTER")
    change = change.sent(codec)
    projection = compile_projection(projection_specification(projected, codec), change.query)
    with stored.writing() as level:  # A projection that fails undoes the change.
        if error := change.apply(stored, level):
            raise error
        found = read_bson(change.outcome.after if is_after else change.outcome.before)
        return codec.received(plain(projection.apply(found[0]))) if found else None
