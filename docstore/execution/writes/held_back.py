"""Take all of `insert_many`'s documents from their iterable before writing any of them.

The iterable is the user's code. It may be slow, start processes or make writes of its own, and
none of that should happen under the file's lock, or be undone with the insert.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import IO, Final

from pymongo.errors import InvalidOperation

from docstore.execution.writes.bulk import Bulk
from docstore.execution.writes.changes import NewDocument, new_document
from docstore.store.interrupts import contextmanager
from docstore.store.stored_collection import Stored
from docstore.store.transactions import Level

_BYTES_IN_MEMORY: Final = 32 * 1024 * 1024


def insert_all(stored: Stored, bulk: Bulk, documents: Iterable[Mapping[str, object]]) -> None:
    held = _HeldBack(stored, bulk)
    with held.committing():
        with stored.store.before_each_use(stored.name, held.show):
            for document in documents:
                held.add(new_document(document))
        held.write()


class _HeldBack:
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

    def show(self) -> None:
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
        """End the transaction that `show` began. With an ExitStack, Ctrl-C could skip that."""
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
