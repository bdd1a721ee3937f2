"""Each kind of write to an embedded collection, as one transaction with PyMongo's result."""

from collections.abc import Iterable, Mapping, Sequence

from pymongo import IndexModel
from pymongo.errors import InvalidOperation
from pymongo.results import (
    BulkWriteResult,
    DeleteResult,
    InsertManyResult,
    InsertOneResult,
    UpdateResult,
)

from docstore.execution.arguments import (
    ProjectionSpec,
    SortSpec,
    Spec,
    projection_specification,
    sort_specification,
    specification,
)
from docstore.execution.writes.bulk import Bulk, Requests
from docstore.execution.writes.changes import Change, Outcome, insert, new_document
from docstore.execution.writes.held_back import insert_all
from docstore.language.projections import compile_projection
from docstore.language.values import MISSING, Doc
from docstore.store.index_definitions import checked_definition, create_index, drop_index
from docstore.store.stored_collection import Stored
from docstore.store.writer import writer_for
from mapreduce.native import plain, read_bson


def insert_one(stored: Stored, document: Spec) -> InsertOneResult:
    new = new_document(document)
    with stored.changing() as writer:
        insert(writer, new)
    return InsertOneResult(new.id, acknowledged=True)


def insert_many(stored: Stored, documents: Iterable[Spec], ordered: bool) -> InsertManyResult:
    if isinstance(documents, Mapping) or (isinstance(documents, list | tuple) and not documents):
        raise TypeError("documents must be a non-empty list, or another iterable of dicts")
    insert_all(stored, bulk := Bulk(stored, ordered), documents)
    bulk.finish()
    return InsertManyResult(bulk.inserted_ids, acknowledged=True)


def bulk_write(
    stored: Stored, requests: Iterable[object], ordered: bool, let: Spec | None
) -> BulkWriteResult:
    if not (checked := Requests(requests, let)):
        raise InvalidOperation("No operations to execute")
    with stored.writing() as level:
        (bulk := Bulk(stored, ordered)).run(level, checked)
    bulk.finish()
    return BulkWriteResult(bulk.account, acknowledged=True)


def update(stored: Stored, change: Change) -> UpdateResult:
    outcome = _apply(stored, change)
    reply: Doc = {"n": outcome.matched, "nModified": outcome.modified, "ok": 1.0}
    if outcome.upserted_id is not MISSING:
        reply |= {"n": 1, "upserted": outcome.upserted_id}
    return UpdateResult(reply | {"updatedExisting": bool(outcome.matched)}, acknowledged=True)


def delete(stored: Stored, change: Change) -> DeleteResult:
    return DeleteResult({"n": _apply(stored, change).matched, "ok": 1.0}, acknowledged=True)


def _apply(stored: Stored, change: Change) -> Outcome:
    with stored.writing() as level:
        error = change.apply(stored, level)
    if error:  # As on a server, the documents before the one at fault have been committed.
        raise error
    return change.outcome


def find_and_modify(
    stored: Stored, change: Change, projected: ProjectionSpec | None, is_after: bool
) -> Doc | None:
    if not isinstance(is_after, bool):
        raise ValueError("return_document must be ReturnDocument.BEFORE or ReturnDocument.AFTER")
    projection = compile_projection(projection_specification(projected), change.query)
    with stored.writing() as level:  # A projection that fails undoes the change.
        if error := change.apply(stored, level):
            raise error
        found = read_bson(change.outcome.after if is_after else change.outcome.before)
        return plain(projection.apply(found[0])) if found else None


def create_indexes(stored: Stored, models: Sequence[IndexModel]) -> list[str]:
    if not isinstance(models, list | tuple) or not all(isinstance(x, IndexModel) for x in models):
        raise TypeError("indexes must be a list of pymongo.IndexModel")
    specs = [checked_definition(specification("index", each.document)) for each in models]
    with stored.changing() as writer:
        for spec in specs:
            create_index(writer.table, spec)
    return [spec["name"] for spec in specs]


def drop_indexes(stored: Stored, which: SortSpec) -> None:
    """Drop the index that has this name or these keys. The name "*" stands for all of them."""
    name_or_keys = which if isinstance(which, str) else sort_specification(which)
    with stored.writing() as level:
        if stored.exists():
            with writer_for(level, stored.name) as writer:
                drop_index(writer.table, name_or_keys)
