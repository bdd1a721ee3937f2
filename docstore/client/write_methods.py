"""PyMongo's methods that write documents."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pymongo.errors import InvalidOperation
from pymongo.results import (
    BulkWriteResult,
    DeleteResult,
    InsertManyResult,
    InsertOneResult,
    UpdateResult,
)

from docstore.execution.arguments import (
    SortSpec,
    Spec,
    outermost_scope,
    projection_specification,
    query_specification,
    refuse_others,
)
from docstore.execution.writes.bulk import Bulk, Requests
from docstore.execution.writes.changes import Change, Outcome
from docstore.execution.writes.held_back import insert_all
from docstore.execution.writes.inserts import insert, new_document
from docstore.language.projections import compile_projection
from docstore.language.values import MISSING, Doc
from docstore.store.stored_collection import Stored
from mapreduce.native import plain, read_bson

UpdateSpec = Spec | Sequence[Spec]
Projected = Spec | Iterable[str] | None


class WriteMethods:
    as_target: Stored

    def insert_one(self, document: Spec, **options: Any) -> InsertOneResult:
        refuse_others("insert_one", options)
        new = new_document(document)
        with self.as_target.changing() as writer:
            insert(writer, new)
        return InsertOneResult(new.id, acknowledged=True)

    def insert_many(
        self, documents: Iterable[Spec], ordered: bool = True, **options: Any
    ) -> InsertManyResult:
        """Draw the documents from any iterable, and write them as one transaction."""
        refuse_others("insert_many", options, ["ordered"])
        if isinstance(documents, Mapping) or (
            isinstance(documents, list | tuple) and not documents
        ):
            raise TypeError("documents must be a non-empty list, or another iterable of dicts")
        insert_all(self.as_target, bulk := Bulk(self.as_target, ordered), documents)
        bulk.finish()
        return InsertManyResult(bulk.inserted_ids, acknowledged=True)

    def bulk_write(
        self, requests: Iterable[Any], ordered: bool = True, *, let: Any = None, **options: Any
    ) -> BulkWriteResult:
        refuse_others("bulk_write", options, ["ordered", "let"])
        if not (checked := Requests(requests, let)):
            raise InvalidOperation("No operations to execute")
        with self.as_target.writing() as level:
            (bulk := Bulk(self.as_target, ordered)).run(level, checked)
        bulk.finish()
        return BulkWriteResult(bulk.account, acknowledged=True)

    def update_one(
        self, filter: Spec, update: UpdateSpec, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        known = _taken("update_one", options, "array_filters", "sort")
        return self._update(Change(filter, update=update, upsert=upsert, **known))

    def update_many(
        self,
        filter: Spec,
        update: UpdateSpec,
        upsert: bool = False,
        array_filters: Any = None,
        **options: Any,
    ) -> UpdateResult:
        known = _taken("update_many", options) | {"array_filters": array_filters}
        return self._update(Change(filter, True, update, upsert=upsert, **known))

    def replace_one(
        self, filter: Spec, replacement: Spec, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        known = _taken("replace_one", options, "sort")
        return self._update(Change(filter, replacement=replacement, upsert=upsert, **known))

    def delete_one(self, filter: Spec, **options: Any) -> DeleteResult:
        outcome = self._apply(Change(filter, **_taken("delete_one", options)))
        return DeleteResult({"n": outcome.matched, "ok": 1.0}, acknowledged=True)

    def delete_many(self, filter: Spec, **options: Any) -> DeleteResult:
        outcome = self._apply(Change(filter, True, **_taken("delete_many", options)))
        return DeleteResult({"n": outcome.matched, "ok": 1.0}, acknowledged=True)

    def find_one_and_update(
        self,
        filter: Spec,
        update: UpdateSpec,
        projection: Projected = None,
        sort: SortSpec | None = None,
        upsert: bool = False,
        return_document: bool = False,
        **options: Any,
    ) -> Doc | None:
        known = _taken("find_one_and_update", options, "array_filters")
        change = Change(filter, update=update, upsert=upsert, sort=sort, **known)
        return self._found(change, projection, return_document)

    def find_one_and_replace(
        self,
        filter: Spec,
        replacement: Spec,
        projection: Projected = None,
        sort: SortSpec | None = None,
        upsert: bool = False,
        return_document: bool = False,
        **options: Any,
    ) -> Doc | None:
        known = _taken("find_one_and_replace", options)
        change = Change(filter, replacement=replacement, upsert=upsert, sort=sort, **known)
        return self._found(change, projection, return_document)

    def find_one_and_delete(
        self,
        filter: Spec,
        projection: Projected = None,
        sort: SortSpec | None = None,
        **options: Any,
    ) -> Doc | None:
        change = Change(filter, sort=sort, **_taken("find_one_and_delete", options))
        return self._found(change, projection, is_after=False)

    def _apply(self, change: Change) -> Outcome:
        with self.as_target.writing() as level:
            error = change.apply(self.as_target, level)
        if error:
            raise error
        return change.outcome

    def _update(self, change: Change) -> UpdateResult:
        outcome = self._apply(change)
        reply = {"n": outcome.matched, "nModified": outcome.modified, "ok": 1.0}
        if outcome.upserted_id is not MISSING:
            reply |= {"n": 1, "upserted": outcome.upserted_id}
        return UpdateResult(reply | {"updatedExisting": bool(outcome.matched)}, acknowledged=True)

    def _found(self, change: Change, projected: Projected, is_after: bool) -> Doc | None:
        if not isinstance(is_after, bool):
            raise ValueError(
                "return_document must be ReturnDocument.BEFORE or ReturnDocument.AFTER"
            )
        query, scope = query_specification(change.filter, change.let), outermost_scope(change.let)
        projection = compile_projection(projection_specification(projected), query, scope)
        with self.as_target.writing() as level:  # A projection that fails undoes the change.
            if error := change.apply(self.as_target, level):
                raise error
            found = read_bson(change.outcome.after if is_after else change.outcome.before)
            return plain(projection.apply(found[0])) if found else None


def _taken(call: str, options: Doc, *names: str) -> Doc:
    known = {name: options.pop(name) for name in (*names, "let") if name in options}
    refuse_others(call, options, [*names, "let", "upsert"])
    return known
