"""Several writes in one transaction, with a server's account of them."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import count, groupby
from typing import IO, Any

from pymongo import DeleteMany, DeleteOne, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.errors import BulkWriteError, InvalidOperation, WriteError
from pymongo.results import BulkWriteResult, InsertManyResult

from docstore.execution.arguments import Spec, refuse_others
from docstore.execution.codecs import Codec
from docstore.execution.queries import hinted_order
from docstore.execution.writes.changes import Change, NewDocument, insert, new_document
from docstore.language.expressions.javascript import Permit
from docstore.language.values import MISSING, Doc
from docstore.store.interrupts import contextmanager
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level
from docstore.store.writer import writer_for
from mapreduce.data.cutting import gathered
from mapreduce.errors import brief
from mapreduce.native import plain, read_bson

_BATCH_BYTES = 128 * 1024
_BYTES_IN_MEMORY = 32 * 1024 * 1024
_OPERATIONS = (InsertOne, UpdateOne, UpdateMany, ReplaceOne, DeleteOne, DeleteMany)

Request = Change | NewDocument


class Requests(list[Request]):
    """PyMongo's `InsertOne` and the rest describe themselves by calling these methods."""

    def __init__(
        self, operations: Iterable[Any], let: Spec | None, codec: Codec, permit: Permit | None
    ) -> None:
        self._let, self._codec, self._permit = let, codec, permit
        self.hints: list[object] = []
        for operation in operations:
            if not isinstance(operation, _OPERATIONS):
                raise TypeError(f"{brief(operation)} is no request, such as InsertOne or UpdateOne")
            operation._add_to_bulk(self)  # type: ignore[arg-type]

    def add_insert(self, document: Spec) -> None:
        self.append(new_document(document, self._codec))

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
        if (hint := options.pop("hint", None)) is not None:
            self.hints.append(hint)
        refuse_others("bulk_write", options)
        self.append(Change(filter, let=self._let, permit=self._permit, **known).sent(self._codec))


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
            for batch in gathered(documents, _BATCH_BYTES, lambda each: len(each[0].body)):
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


def _as_sent(change: Change) -> Doc:
    if change.deletes:
        return {"q": change.filter, "limit": int(not change.is_many)}
    new = change.replacement if change.update is MISSING else change.update
    sent = {"q": change.filter, "u": new, "multi": change.is_many}
    return sent | {"upsert": True} if change.upsert else sent


def bulk_write(
    stored: Stored,
    requests: Iterable[object],
    ordered: bool,
    let: Spec | None,
    codec: Codec,
    permit: Permit | None,
) -> BulkWriteResult:
    if not (checked := Requests(requests, let, codec, permit)):
        raise InvalidOperation("No operations to execute")
    for hint in checked.hints:
        hinted_order(stored, hint)
    with stored.writing() as level:
        (bulk := Bulk(stored, ordered)).run(level, checked)
    bulk.finish()
    return BulkWriteResult(codec.result(bulk.account), acknowledged=True)


def insert_many(
    stored: Stored, documents: Iterable[Spec], ordered: bool, codec: Codec
) -> InsertManyResult:
    if isinstance(documents, Mapping) or (isinstance(documents, list | tuple) and not documents):
        raise TypeError("documents must be a non-empty list, or another iterable of dicts")
    bulk = Bulk(stored, ordered)
    held = _HeldBack(stored, bulk)
    with held.committing():
        with stored.store.before_each_use(stored.name, held.write_early):
            for document in documents:
                held.add(new_document(document, codec))
        held.write()
    bulk.finish()
    return InsertManyResult(codec.result(bulk.inserted_ids), acknowledged=True)


class _HeldBack:
    """Takes all of `insert_many`'s documents from their iterable before writing any of them.

    The iterable is the user's code. It may be slow, start processes or make writes of its own, and
    none of that should happen under the file's lock, or be undone with the insert.
    """

    def __init__(self, stored: Stored, bulk: Bulk) -> None:
        self._store, self._bulk = stored.store, bulk
        self._held: list[NewDocument] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._ids_in_file: list[list[object]] = []
        """For each list of bodies in the file, their ids as the caller gave them."""
        self._callers_level = self._store.level()
        self._transaction: AbstractContextManager[Level] | None = None
        self._written_in: list[Level] = []

    def add(self, document: NewDocument) -> None:
        if self._size >= _BYTES_IN_MEMORY:
            self._move_to_file()
        self._held.append(document)
        self._size += len(document.body)

    def _move_to_file(self) -> None:
        if self._file is None:
            # The file lies beside the database, whose disk must have room for the documents anyway.
            self._file = tempfile.TemporaryFile(dir=self._store.path.parent)  # noqa: SIM115
        pickle.dump([each.body for each in self._held], self._file)
        self._ids_in_file.append([each.id for each in self._held])
        self._held, self._size = [], 0

    def write_early(self) -> None:
        """Write the held documents now, since the iterable is about to use the collection."""
        if self._held and self._transaction is None and self._store.level() is self._callers_level:
            transaction = self._store.writing(is_joinable=True)
            transaction.__enter__()
            self._transaction = transaction
        self.write()

    def write(self) -> None:
        if not self._held:
            return
        held, self._held, self._size = self._held, [], 0
        earlier, self._ids_in_file = self._ids_in_file, []
        with self._store.writing() as level:
            if self._file and earlier:
                self._file.seek(0)
                for ids in earlier:
                    self._bulk.run(level, map(NewDocument, ids, pickle.load(self._file)))
                self._file.seek(0)
            self._bulk.run(level, held)
        if level.outer and level.outer not in self._written_in[-1:]:
            self._written_in.append(level.outer)

    @contextmanager
    def committing(self) -> Iterator[None]:
        """End the transaction of `write_early`. With an ExitStack, Ctrl-C could skip that."""
        try:
            yield
            if any(level.is_undone for level in self._written_in):
                raise InvalidOperation(
                    "the iterable undid a transaction in which some of its documents had been "
                    "inserted; pass list(documents)"
                )
        except BaseException as error:
            if self._transaction is not None:
                self._transaction.__exit__(type(error), error, error.__traceback__)
            raise
        else:
            if self._transaction is not None:
                self._transaction.__exit__(None, None, None)
        finally:
            if self._file:
                self._file.close()
