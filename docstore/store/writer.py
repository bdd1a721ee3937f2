"""The one path by which documents are written, and which everything derived from them observes."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, repeat

from pymongo.errors import WriteError

from docstore.store.columns import ColumnUpkeep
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
        self.table, self._columns = table, ColumnUpkeep(table)
        self._rows = f"documents_{table.id}"

    def insert(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        """Add documents at new positions, each under the key of its `_id`."""
        table, last = self.table, self.table.last_position
        changes = list(zip(count(last + 1), repeat(b""), bodies))
        rows = zip(count(last + 1), keys, bodies, repeat(table.revision + 1))
        try:
            self._write(changes, f"INSERT INTO {self._rows} VALUES (?, ?, ?, ?)", rows)
        except (WriteError, sqlite3.IntegrityError):
            table.connection.execute(f"DELETE FROM {self._rows} WHERE position > ?", [last])
            self._refuse_taken_id(keys, bodies)  # A server names _id before any other index.
            raise
        table.last_position += len(bodies)

    def replace(self, position: int, old: bytes, new: bytes) -> None:
        statement = f"UPDATE {self._rows} SET body = ?, revision = ? WHERE position = ?"
        self._write([(position, old, new)], statement, [(new, self.table.revision + 1, position)])

    def delete(self, position: int, old: bytes) -> None:
        statement = f"DELETE FROM {self._rows} WHERE position = ?"
        self._write([(position, old, b"")], statement, [(position,)])

    def finish(self) -> None:
        self._columns.finish()
        self.table.save()

    def _write(
        self, changes: Sequence[RowChange], statement: str, rows: Iterable[Sequence[object]]
    ) -> None:
        table = self.table
        afterwards = [observer(table, changes) for observer in self._observers()]
        table.connection.executemany(statement, rows)
        table.revision += 1
        for _, old, new in changes:
            table.count += bool(new) - bool(old)
            table.size += len(new) - len(old)
        for finish in afterwards:
            finish()

    def _observers(self) -> list[Observer]:
        return [*(partial(observe, index) for index in self.table.indexes), self._columns.observe]

    def _refuse_taken_id(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        earlier: set[bytes] = set()
        for key, body in zip(keys, bodies, strict=True):
            if key in earlier or self.table.get(key):
                raise ID_INDEX.duplicate(self.table.name, [read_bson(body)[0]["_id"]]) from None
            earlier.add(key)


@contextmanager
def writer_for(level: Level, name: str, emptied: bool = False) -> Iterator[Writer]:
    """The collection is created if need be. If the block raises, `level` must be undone."""
    old = Table.find(level.connection, name)
    if old and emptied:
        old.drop()  # The new table has a new number, so an open cursor cannot mix old and new.
    table = old if old and not emptied else Table.create(level.connection, name)
    for index in old.indexes if old and emptied else ():
        build_index(table, Index(index.number, index.spec))
    yield (writer := Writer(table))
    writer.finish()
