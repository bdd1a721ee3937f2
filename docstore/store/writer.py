"""The one path by which documents are written, and which everything derived from them observes."""

import secrets
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, repeat

from pymongo.errors import WriteError

from docstore.store.index_upkeep import build_index, observe
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.interrupts import contextmanager
from docstore.store.table import RowChange, Table
from docstore.store.transactions import Level
from mapreduce.native import read_bson

Observer = Callable[[Table, Sequence[RowChange]], Callable[[], None]]
"""Sees changes before they are made, and may refuse them. What it returns is called after."""


class Writer:
    """Writes to one collection. A call that raises `WriteError` has changed nothing."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._rows = f"documents_{table.id}"

    def insert(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        """Add documents at new positions, each under the key of its `_id`."""
        table, last = self.table, self.table.last_position

        def store(revision: int) -> None:
            rows = zip(count(last + 1), keys, bodies, repeat(revision))
            table.connection.executemany(f"INSERT INTO {self._rows} VALUES (?, ?, ?, ?)", rows)

        try:
            self._write(list(zip(count(last + 1), repeat(b""), bodies)), store)
        except (WriteError, sqlite3.IntegrityError):
            table.connection.execute(f"DELETE FROM {self._rows} WHERE position > ?", [last])
            self._refuse_taken_id(keys, bodies)  # A server names _id before any other index.
            raise
        table.last_position += len(bodies)

    def replace(self, position: int, old: bytes, new: bytes) -> None:
        query = f"UPDATE {self._rows} SET body = ?, revision = ? WHERE position = ?"
        run = self.table.connection.execute
        self._write([(position, old, new)], lambda revision: run(query, [new, revision, position]))

    def delete(self, position: int, old: bytes) -> None:
        query, run = f"DELETE FROM {self._rows} WHERE position = ?", self.table.connection.execute
        self._write([(position, old, b"")], lambda revision: run(query, [position]))

    def _write(self, changes: Sequence[RowChange], store: Callable[[int], object]) -> None:
        table = self.table
        afterwards = [observer(table, changes) for observer in self._observers()]
        store(table.revision + 1)
        table.revision += 1
        for _, old, new in changes:
            table.count += bool(new) - bool(old)
            table.size += len(new) - len(old)
        for finish in afterwards:
            finish()

    def _observers(self) -> list[Observer]:
        return [partial(observe, index) for index in self.table.indexes]

    def _refuse_taken_id(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        earlier: set[bytes] = set()
        for key, body in zip(keys, bodies, strict=True):
            if key in earlier or self.table.get(key):
                raise ID_INDEX.duplicate(self.table.name, [read_bson(body)[0]["_id"]]) from None
            earlier.add(key)


@contextmanager
def writer_for(level: Level, name: str, emptied: bool = False) -> Iterator[Writer]:
    """The collection is created if need be. If the block raises, `level` must be undone."""
    connection = level.connection
    old = Table.find(connection, name)
    if old and emptied:
        old.drop()  # The new table has a new number, so an open cursor cannot mix old and new.
    table = old if old and not emptied else Table.create(connection, name)
    for index in old.indexes if old and emptied else ():
        build_index(table, Index(index.number, index.spec))
    yield Writer(table)
    connection.execute(
        "UPDATE collections SET version = ?, count = ?, size = ?, indexes = ?,"
        " last_position = ?, revision = ? WHERE id = ?",
        [
            secrets.randbits(63),
            table.count,
            table.size,
            table.definitions,
            table.last_position,
            table.revision,
            table.id,
        ],
    )
