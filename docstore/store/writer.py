"""The one path by which documents are written, and which everything derived from them observes."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, count, repeat
from typing import Final

from pymongo.errors import WriteError

from docstore.store.change_log import note_change
from docstore.store.columns import ColumnUpkeep
from docstore.store.index_upkeep import build_index, observe
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.interrupts import contextmanager
from docstore.store.job_state import drop_table
from docstore.store.table import RowChange, Table
from docstore.store.transactions import Level
from mapreduce.native import read_bson

_ROWS_TO_A_STATEMENT: Final = 64

Observer = Callable[[Table, Sequence[RowChange]], Callable[[], None]]
"""Sees changes before they are made, and may refuse them. What it returns is called after."""


class Writer:
    """Writes to one collection. A call that raises `WriteError` has changed nothing."""

    def __init__(self, table: Table) -> None:
        self.table, self._columns = table, ColumnUpkeep(table)
        self._rows, self._run = f"documents_{table.id}", table.connection.execute

    def insert(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        """Add documents at new positions, each under the key of its `_id`."""
        table, last = self.table, self.table.last_position
        changes = list(zip(count(last + 1), repeat(b""), bodies))
        try:
            self._write(changes, partial(self._add_rows, keys, bodies))
        except (WriteError, sqlite3.IntegrityError):
            self._run(f"DELETE FROM {self._rows} WHERE position > ?", [last])
            self._refuse_taken_id(keys, bodies)  # A server names _id before any other index.
            raise
        table.last_position += len(bodies)
        table.count += len(bodies)
        table.size += sum(map(len, bodies))

    def replace(self, position: int, old: bytes, new: bytes) -> None:
        statement = f"UPDATE {self._rows} SET body = ?, revision = ? WHERE position = ?"
        values = new, self.table.revision + 1, position
        self._write([(position, old, new)], partial(self._run, statement, values))
        note_change(self.table, position)
        self.table.size += len(new) - len(old)

    def delete(self, position: int, old: bytes) -> None:
        statement = f"DELETE FROM {self._rows} WHERE position = ?"
        self._write([(position, old, b"")], partial(self._run, statement, [position]))
        note_change(self.table, position)
        self.table.count -= 1
        self.table.size -= len(old)

    def copy_columns(self) -> None:
        """A long write calls this as it goes, while its latest rows are still in SQLite's cache."""
        self._columns.copy_added()

    def finish(self) -> None:
        self._columns.finish()
        self.table.save()

    def _write(self, changes: Sequence[RowChange], change_rows: Callable[[], object]) -> None:
        afterwards = [observer(self.table, changes) for observer in self._observers()]
        change_rows()
        self.table.revision += 1
        for finish in afterwards:
            finish()

    def _add_rows(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        first, revision, start = self.table.last_position + 1, self.table.revision + 1, 0
        while left := len(bodies) - start:
            stop = start + (_ROWS_TO_A_STATEMENT if left >= _ROWS_TO_A_STATEMENT else 1)
            # sqlite3 binds a bytearray at once, but looks for an adapter for each bytes object.
            blobs = map(bytearray, chain(keys[start:stop], bodies[start:stop]))
            self._run(_insertion(self._rows, stop - start), (first + start, revision, *blobs))
            start = stop

    def _observers(self) -> list[Observer]:
        return [*(partial(observe, index) for index in self.table.indexes), self._columns.observe]

    def _refuse_taken_id(self, keys: Sequence[bytes], bodies: Sequence[bytes]) -> None:
        earlier: set[bytes] = set()
        for key, body in zip(keys, bodies, strict=True):
            if key in earlier or self.table.get(key):
                raise ID_INDEX.duplicate(self.table.name, [read_bson(body)[0]["_id"]]) from None
            earlier.add(key)


@lru_cache
def _insertion(table: str, rows: int) -> str:
    """A statement that takes the first position, the revision, every key, and then every body.

    A NULL position is the next one. OR FAIL spares SQLite a journal by which to undo the statement.
    """
    values = (f"({'NULL' if n else '?1'}, ?{3 + n}, ?{3 + rows + n}, ?2)" for n in range(rows))
    return f"INSERT OR FAIL INTO {table} VALUES {', '.join(values)}"


@contextmanager
def writer_for(level: Level, name: str, emptied: bool = False) -> Iterator[Writer]:
    """The collection is created if need be. If the block raises, `level` must be undone."""
    old = Table.find(level.connection, name)
    if old and emptied:
        drop_table(old)  # The new table has a new number, so an open cursor cannot mix old and new.
    table = old if old and not emptied else Table.create(level.connection, name)
    for index in old.indexes if old and emptied else ():
        build_index(table, Index(index.number, index.spec))
    yield (writer := Writer(table))
    writer.finish()
