"""One collection's rows, within one transaction. SQL names a table by number, never by name."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from docstore.backends.embedded.store import Store
from mapreduce.encoding import MAX_DOCUMENT_BYTES


@dataclass
class Table:
    connection: sqlite3.Connection
    id: int
    name: str
    version: int
    """Drawn at random by each write, so not even a copy of the file or a rollback repeats one."""
    count: int
    size: int

    @classmethod
    def find(cls, connection: sqlite3.Connection, name: str) -> Self | None:
        row = connection.execute("SELECT * FROM collections WHERE name = ?", [name]).fetchone()
        return None if row is None else cls(connection, *row)

    @classmethod
    def create(cls, connection: sqlite3.Connection, name: str) -> Self:
        added = connection.execute("INSERT INTO collections VALUES (NULL, ?, 0, 0, 0)", [name])
        table = cls(connection, added.lastrowid or 0, name, 0, 0, 0)
        connection.execute(
            f"CREATE TABLE documents_{table.id}"
            " (position INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, body BLOB NOT NULL)"
        )
        return table

    def drop(self) -> None:
        self.connection.execute(f"DROP TABLE documents_{self.id}")
        self.connection.execute("DELETE FROM collections WHERE id = ?", [self.id])

    def positions(self) -> range:
        """From the first document to the last."""
        first, last = self.connection.execute(
            f"SELECT (SELECT min(position) FROM documents_{self.id}),"
            f" (SELECT max(position) FROM documents_{self.id})"
        ).fetchone()
        return range(0) if first is None else range(first, last + 1)

    def read(self, positions: range) -> Iterator[bytes]:
        """Yield the documents end to end, in as few pieces as the size of one allows."""
        # Joining in SQLite spares a Python call for each row.
        usual = self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DOCUMENT_BYTES + 1024)
        try:
            (joined,) = self.connection.execute(
                f"SELECT CAST(group_concat(body, '') AS BLOB) FROM documents_{self.id}"
                " WHERE position >= ? AND position < ?",
                [positions.start, positions.stop],
            ).fetchone()
        except sqlite3.DataError:
            if len(positions) == 1:
                raise
        else:
            return iter([joined] if joined else [])
        finally:
            self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)
        halves = positions[: len(positions) // 2], positions[len(positions) // 2 :]
        return (piece for half in halves for piece in self.read(half))

    def get(self, key: bytes) -> tuple[int, bytes] | None:
        """The position and body of the document whose `_id` has these key bytes."""
        row: tuple[int, bytes] | None = self.connection.execute(
            f"SELECT position, body FROM documents_{self.id} WHERE key = ?", [key]
        ).fetchone()
        return row

    def insert(self, key: bytes, body: bytes) -> bool:
        """Add a document, unless its `_id` is taken."""
        added = self.connection.execute(
            f"INSERT OR IGNORE INTO documents_{self.id} VALUES (NULL, ?, ?)", [key, body]
        ).rowcount
        self.count += added
        self.size += added * len(body)
        return bool(added)

    def replace(self, position: int, old: bytes, new: bytes) -> None:
        self.connection.execute(
            f"UPDATE documents_{self.id} SET body = ? WHERE position = ?", [new, position]
        )
        self.size += len(new) - len(old)


@contextmanager
def changing(store: Store, name: str, emptied: bool = False) -> Iterator[Table]:
    """A collection's table for one write, created if need be."""
    with store.writing() as connection:
        table = Table.find(connection, name)
        if table and emptied:
            table.drop()  # Under a new number, so that an open cursor cannot mix old and new.
            table = None
        table = table or Table.create(connection, name)
        count, size = table.count, table.size
        yield table
        connection.execute(
            "UPDATE collections SET version = ?, count = count + ?, size = size + ? WHERE id = ?",
            [secrets.randbits(63), table.count - count, table.size - size, table.id],
        )


def collection_names(store: Store) -> list[str]:
    with store.reading() as connection:
        return [name for (name,) in connection.execute("SELECT name FROM collections ORDER BY 1")]
