"""Several writes in one transaction, with a server's account of them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from pymongo.errors import BulkWriteError, WriteError

from docstore.arguments import refuse_others
from docstore.backends.embedded.stored import Stored
from docstore.backends.embedded.writer import changing
from docstore.language.values import MISSING, Doc
from docstore.writes.changes import Change
from docstore.writes.inserts import NewDocument, insert, new_document
from mapreduce.errors import brief

_DRAWN_BYTES = 128 * 1024

Request = Change | Mapping[str, Any]
"""A document is one to insert."""
_Drawn = tuple[int, Mapping[str, Any], NewDocument]
"""A document's index among the requests, the document, and what is to be stored."""


class Requests(list[Request]):
    """PyMongo's `InsertOne` and the rest describe themselves by calling these methods."""

    def __init__(self, operations: Iterable[Any], let: Any) -> None:
        self._let = let
        for operation in operations:
            if not hasattr(type(operation), "_add_to_bulk"):
                raise TypeError(f"{brief(operation)} is no request, such as InsertOne or UpdateOne")
            operation._add_to_bulk(self)

    def add_insert(self, document: Mapping[str, Any]) -> None:
        self.append(document)

    def add_update(
        self, filter: Any, update: Any, multi: bool, upsert: Any, **options: Any
    ) -> None:
        self._add(filter, options, update=update, is_many=multi, upsert=bool(upsert))

    def add_replace(self, filter: Any, replacement: Any, upsert: Any, **options: Any) -> None:
        self._add(filter, options, replacement=replacement, upsert=bool(upsert))

    def add_delete(self, filter: Any, limit: int, **options: Any) -> None:
        self._add(filter, options, is_many=not limit)

    def _add(self, filter: Any, options: Doc, **known: Any) -> None:
        known |= {name: options.pop(name, None) for name in ("array_filters", "sort")}
        refuse_others("bulk_write", options)
        self.append(Change(filter, let=self._let, **known))


class Bulk:
    def __init__(self, stored: Stored, ordered: bool) -> None:
        self._stored, self._ordered = stored, ordered
        self.inserted_ids: list[Any] = []
        self.account: Doc = {"writeErrors": [], "writeConcernErrors": [], "upserted": []}
        self.account |= dict.fromkeys(["nUpserted", "nMatched", "nModified", "nRemoved"], 0)

    def run(self, requests: Iterable[Request]) -> None:
        """As on a server, what succeeded stays, though the call raises."""
        with self._stored.store.writing():
            for are_changes, some in groupby(
                enumerate(requests), lambda each: type(each[1]) is Change
            ):
                if not (self._change if are_changes else self._insert)(some):
                    break
        self.account["nInserted"] = len(self.inserted_ids)
        if self.account["writeErrors"]:
            raise BulkWriteError(self.account)

    def _insert(self, documents: Iterator[tuple[int, Any]]) -> bool:
        """Draw documents between writes, since a generator may itself use the collection."""
        drawn: list[_Drawn] = []
        size, goes_on = 0, True

        def write_drawn() -> None:
            nonlocal drawn, size, goes_on
            some, drawn, size = drawn, [], 0
            goes_on = goes_on and (not some or self._insert_all(some))

        level = self._stored.store.level()
        assert level
        outer, level.catch_up = level.catch_up, write_drawn
        try:
            for index, document in documents:
                try:
                    drawn.append((index, document, new := new_document(document)))
                    size += len(new.body)
                except WriteError as error:
                    write_drawn()
                    goes_on = goes_on and self._goes_on(index, error, document)
                if size >= _DRAWN_BYTES:
                    write_drawn()
                if not goes_on:
                    break
            write_drawn()
        finally:
            level.catch_up = outer
        return goes_on

    def _insert_all(self, drawn: list[_Drawn]) -> bool:
        with changing(self._stored.store, self._stored.name) as writer:
            # All at once is quickest. If that fails, one at a time finds those at fault.
            with suppress(WriteError):
                insert(writer, *[new for _, _, new in drawn])
                self.inserted_ids += [new.id for _, _, new in drawn]
                return True
            for index, document, new in drawn:
                try:
                    insert(writer, new)
                    self.inserted_ids.append(new.id)
                except WriteError as error:
                    if not self._goes_on(index, error, document):
                        return False
        return True

    def _change(self, changes: Iterator[tuple[int, Any]]) -> bool:
        for index, change in changes:
            error, outcome = change.apply(self._stored), change.outcome
            self.account["nRemoved" if change.deletes else "nMatched"] += outcome.matched
            self.account["nModified"] += 0 if change.deletes else outcome.modified
            if outcome.upserted_id is not MISSING:
                self.account["upserted"].append({"index": index, "_id": outcome.upserted_id})
                self.account["nUpserted"] += 1
            if error and not self._goes_on(index, error, _as_sent(change)):
                return False
        return True

    def _goes_on(self, index: int, error: WriteError, operation: Any) -> bool:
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
