"""Several writes in one transaction, with a server's account of them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, groupby
from typing import Any

from pymongo.errors import BulkWriteError, WriteError

from docstore.execution.arguments import Spec, refuse_others
from docstore.execution.writes.changes import Change, NewDocument, insert, new_document
from docstore.language.values import MISSING, Doc
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level
from docstore.store.writer import writer_for
from mapreduce.errors import brief
from mapreduce.native import plain, read_bson

_BATCH_BYTES = 128 * 1024

Request = Change | NewDocument


class Requests(list[Request]):
    """PyMongo's `InsertOne` and the rest describe themselves by calling these methods."""

    def __init__(self, operations: Iterable[Any], let: Spec | None) -> None:
        self._let = let
        for operation in operations:
            if not hasattr(type(operation), "_add_to_bulk"):
                raise TypeError(f"{brief(operation)} is no request, such as InsertOne or UpdateOne")
            operation._add_to_bulk(self)

    def add_insert(self, document: Spec) -> None:
        self.append(new_document(document))

    def add_update(
        self, filter: Spec, update: object, multi: bool, upsert: object, **options: object
    ) -> None:
        self._add(filter, options, update=update, is_many=multi, upsert=bool(upsert))

    def add_replace(
        self, filter: Spec, replacement: Spec, upsert: object, **options: object
    ) -> None:
        self._add(filter, options, replacement=replacement, upsert=bool(upsert))

    def add_delete(self, filter: Spec, limit: int, **options: object) -> None:
        self._add(filter, options, is_many=not limit)

    def _add(self, filter: Spec, options: Doc, **known: Any) -> None:
        known |= {name: options.pop(name, None) for name in ("array_filters", "sort")}
        refuse_others("bulk_write", options)
        self.append(Change(filter, let=self._let, **known))


class Bulk:
    def __init__(self, stored: Stored, ordered: bool) -> None:
        self._stored, self._ordered = stored, ordered
        self._indexes = count()
        self.inserted_ids: list[object] = []
        self.account: Doc = {"writeErrors": [], "writeConcernErrors": [], "upserted": []}
        self.account |= dict.fromkeys(["nUpserted", "nMatched", "nModified", "nRemoved"], 0)

    def run(self, level: Level, requests: Iterable[Request]) -> None:
        """Apply the requests. This may be called again with more, whose numbers then go on."""
        numbered = zip(requests, self._indexes, strict=False)
        for are_changes, some in groupby(numbered, lambda each: type(each[0]) is Change):
            if self._ordered and self.account["writeErrors"]:
                return
            (self._change if are_changes else self._insert)(level, some)

    def finish(self) -> None:
        """Call this after the commit. As on a server, what succeeded stays, though this raises."""
        self.account["nInserted"] = len(self.inserted_ids)
        if self.account["writeErrors"]:
            raise BulkWriteError(self.account)

    def _insert(self, level: Level, documents: Iterator[tuple[Any, int]]) -> None:
        with writer_for(level, self._stored.name) as writer:
            for batch in _batches(documents):
                # A whole batch is quickest. If it fails, single inserts find the ones at fault.
                with suppress(WriteError):
                    insert(writer, *[document for document, _ in batch])
                    self.inserted_ids += [document.id for document, _ in batch]
                    continue
                for document, index in batch:
                    try:
                        insert(writer, document)
                        self.inserted_ids.append(document.id)
                    except WriteError as error:
                        if not self._goes_on(index, error, plain(read_bson(document.body)[0])):
                            return

    def _change(self, level: Level, changes: Iterator[tuple[Any, int]]) -> None:
        for change, index in changes:
            error, outcome = change.apply(self._stored, level), change.outcome
            self.account["nRemoved" if change.deletes else "nMatched"] += outcome.matched
            self.account["nModified"] += 0 if change.deletes else outcome.modified
            if outcome.upserted_id is not MISSING:
                self.account["upserted"].append({"index": index, "_id": outcome.upserted_id})
                self.account["nUpserted"] += 1
            if error and not self._goes_on(index, error, _as_sent(change)):
                return

    def _goes_on(self, index: int, error: WriteError, operation: object) -> bool:
        self.account["writeErrors"].append(
            {"index": index, **(error.details or {}), "op": operation}
        )
        return not self._ordered


def _batches(
    documents: Iterable[tuple[NewDocument, int]],
) -> Iterator[list[tuple[NewDocument, int]]]:
    batch, size = [], 0
    for each in documents:
        batch.append(each)
        size += len(each[0].body)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _as_sent(change: Change) -> Doc:
    if change.deletes:
        return {"q": change.filter, "limit": int(not change.is_many)}
    new = change.replacement if change.update is MISSING else change.update
    sent = {"q": change.filter, "u": new, "multi": change.is_many}
    return sent | {"upsert": True} if change.upsert else sent
