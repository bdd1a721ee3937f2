"""Update, replace or delete the documents that match a filter."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bson.errors import InvalidDocument
from pymongo.errors import OperationFailure, WriteError

from docstore.backends.seams import Selection
from docstore.execution.arguments import (
    query_specification,
    sort_specification,
)
from docstore.execution.scans import LocalSource
from docstore.execution.writes.inserts import insert, new_document
from docstore.language.query import Query
from docstore.language.updates import Update, compile_replacement, compile_update
from docstore.language.values import MISSING, Doc
from docstore.store.indexes import write_error
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level
from docstore.store.writer import Writer, writer_for
from mapreduce.data.encoding import as_document, encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson


@dataclass
class Outcome:
    """What a change has done so far. As on a server, that stays if a later document fails."""

    matched: int = 0
    modified: int = 0
    upserted_id: Any = MISSING
    before: bytes = b""
    after: bytes = b""


@dataclass(frozen=True)
class Change:
    """One request, as its caller wrote it. With neither an update nor a replacement, it deletes."""

    filter: Any
    is_many: bool = False
    update: Any = MISSING
    replacement: Any = MISSING
    upsert: bool = False
    array_filters: Any = None
    sort: Any = None
    let: Any = None
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        """The mistakes that PyMongo catches before it asks a server."""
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


def _has_operators(spec: Mapping[str, Any]) -> bool:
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
        if isinstance(error, WriteError) or error.__cause__:  # The store's own failures have one.
            raise
        raise write_error(str(error), error.code or codes.BAD_VALUE) from None
