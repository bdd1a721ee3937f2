"""One collection's rows, within one transaction. SQL names a table by number, never by name."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Self

from pymongo.errors import InvalidOperation

from docstore.backends.embedded.entries import Entries
from docstore.backends.embedded.indexes import ID_INDEX, Index, decoded, encoded
from docstore.backends.embedded.store import Store
from mapreduce.encoding import MAX_DOCUMENT_BYTES
from mapreduce.native import read_bson

Positions = range | Sequence[int]


@dataclass
class Table:
    """A write that fails has changed nothing."""

    connection: sqlite3.Connection
    id: int
    name: str
    version: int
    """Drawn at random by each write, so not even a copy of the file or a rollback repeats one."""
    count: int
    size: int
    definitions: bytes = b""

    @classmethod
    def find(cls, connection: sqlite3.Connection, name: str) -> Self | None:
        row = connection.execute("SELECT * FROM collections WHERE name = ?", [name]).fetchone()
        return None if row is None else cls(connection, *row)

    @classmethod
    def create(cls, connection: sqlite3.Connection, name: str) -> Self:
        added = connection.execute("INSERT INTO collections VALUES (NULL, ?, 0, 0, 0, x'')", [name])
        table = cls(connection, added.lastrowid or 0, name, 0, 0, 0)
        connection.execute(
            f"CREATE TABLE documents_{table.id}"
            " (position INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, body BLOB NOT NULL)"
        )
        return table

    def drop(self) -> None:
        for index in self.indexes:
            self.entries(index).drop()
        self.connection.execute(f"DROP TABLE documents_{self.id}")
        self.connection.execute("DELETE FROM collections WHERE id = ?", [self.id])

    def positions(self) -> range:
        """From the first document to the last."""
        first, last = self.connection.execute(
            f"SELECT (SELECT min(position) FROM documents_{self.id}),"
            f" (SELECT max(position) FROM documents_{self.id})"
        ).fetchone()
        return range(0) if first is None else range(first, last + 1)

    def read(self, positions: Positions) -> Iterator[bytes]:
        """Yield the documents end to end, in as few pieces as the size of one allows."""
        if len(positions) == 1:
            return iter([body] if (body := self.body(positions[0])) else [])
        values: list[int | str]
        if isinstance(positions, range):
            where, values = "position >= ? AND position < ?", [positions.start, positions.stop]
        else:
            where, values = "position IN (SELECT value FROM json_each(?))", [json.dumps(positions)]
        # Joining in SQLite spares a Python call for each row.
        usual = self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DOCUMENT_BYTES + 1024)
        try:
            (joined,) = self.connection.execute(
                f"SELECT CAST(group_concat(body, '') AS BLOB) FROM documents_{self.id}"
                f" WHERE {where}",
                values,
            ).fetchone()
        except sqlite3.DataError:
            halves = positions[: len(positions) // 2], positions[len(positions) // 2 :]
            return (piece for half in halves for piece in self.read(half))
        finally:
            self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)
        return iter([joined] if joined else [])

    def body(self, position: int) -> bytes:
        row = self.connection.execute(
            f"SELECT body FROM documents_{self.id} WHERE position = ?", [position]
        ).fetchone()
        return bytes(row[0]) if row else b""

    def get(self, key: bytes, index: Index = ID_INDEX) -> tuple[int, bytes] | None:
        """The position and body of the first document under a key."""
        source = f"documents_{self.id} AS found"
        if index is not ID_INDEX:
            source = (
                f"{self.entries(index).table} AS found JOIN documents_{self.id} USING (position)"
            )
        row: tuple[int, bytes] | None = self.connection.execute(
            f"SELECT position, body FROM {source} WHERE found.key = ? ORDER BY position LIMIT 1",
            [key],
        ).fetchone()
        return row

    def insert(self, key: bytes, body: bytes) -> bool:
        """Add a document, unless its `_id` is taken."""
        if self.definitions and self.get(key):
            return False
        changes = self._index_changes(b"", body) if self.definitions else []
        added = self.connection.execute(
            f"INSERT OR IGNORE INTO documents_{self.id} VALUES (NULL, ?, ?)", [key, body]
        )
        if not added.rowcount:
            return False
        self.count, self.size = self.count + 1, self.size + len(body)
        if changes:
            self._refile(added.lastrowid or 0, changes)
        return True

    def fill(self, keys: list[bytes], bodies: list[bytes]) -> bool:
        """Insert in one statement, unless an index or a taken `_id` calls for one at a time."""
        if self.definitions:
            return False
        last, rows = self.positions().stop - 1, zip(keys, bodies, strict=True)
        query = f"INSERT OR IGNORE INTO documents_{self.id} VALUES (NULL, ?, ?)"
        if self.connection.executemany(query, rows).rowcount < len(keys):
            self.connection.execute(f"DELETE FROM documents_{self.id} WHERE position > ?", [last])
            return False
        self.count += len(bodies)
        self.size += sum(map(len, bodies))
        return True

    def replace(self, position: int, old: bytes, new: bytes) -> None:
        changes = self._index_changes(old, new)
        self.connection.execute(
            f"UPDATE documents_{self.id} SET body = ? WHERE position = ?", [new, position]
        )
        self.size += len(new) - len(old)
        self._refile(position, changes)

    def delete(self, position: int, old: bytes) -> None:
        self.connection.execute(f"DELETE FROM documents_{self.id} WHERE position = ?", [position])
        self.count, self.size = self.count - 1, self.size - len(old)
        self._refile(position, self._index_changes(old, b""))

    @property
    def indexes(self) -> tuple[Index, ...]:
        """All but the one on `_id`."""
        return decoded(self.definitions)

    def entries(self, index: Index) -> Entries:
        name = f"documents_{self.id}" if index is ID_INDEX else f"entries_{self.id}_{index.number}"
        return Entries(self.connection, name)

    def add_index(self, index: Index) -> None:
        def rows() -> Iterator[tuple[bytes, int]]:
            nonlocal index
            for position, body in bodies:
                [document] = read_bson(body, index.fields)
                index = index.having_seen(document)
                yield from ((key, position) for key in index.entries(document))

        (entries := self.entries(index)).create()
        query = f"SELECT position, body FROM documents_{self.id}"
        with closing(self.connection.execute(query)) as bodies:
            entries.add(rows())
        if index.spec.get("unique") and (repeat := entries.repeated()):
            [document] = read_bson(self.body(repeat[1]))
            raise index.duplicate(self.name, index.entries(document)[repeat[0]])
        self.definitions = encoded([*self.indexes, index])

    def drop_index(self, index: Index) -> None:
        self.entries(index).drop()
        self.definitions = encoded([each for each in self.indexes if each.number != index.number])

    def _index_changes(self, old: bytes, new: bytes) -> list["_Change"]:
        changes = []
        for index in self.indexes:
            before, after = (read_bson(body, index.fields) for body in (old, new))
            had, has = (index.entries(each[0]) if each else {} for each in (before, after))
            added = has.keys() - had.keys()
            for key in added if index.spec.get("unique") else ():
                if self.get(key, index):
                    raise index.duplicate(self.name, has[key])
            seen = index.having_seen(after[0]) if after else index
            changes.append((seen, had.keys() - has.keys(), added))
        return changes

    def _refile(self, position: int, changes: list["_Change"]) -> None:
        for index, removed, added in changes:
            self.entries(index).remove((key, position) for key in removed)
            self.entries(index).add((key, position) for key in added)
        if changes and (indexes := tuple(change[0] for change in changes)) != self.indexes:
            self.definitions = encoded(list(indexes))


_Change = tuple[Index, set[bytes], set[bytes]]
"""An index as it will be, the keys that a document leaves, and those that it gains."""


@contextmanager
def changing(store: Store, name: str, emptied: bool = False) -> Iterator[Table]:
    """A collection's table for one write, created if need be."""
    with store.writing() as connection:
        old = Table.find(connection, name)
        if old and emptied:
            old.drop()  # Under a new number, so that an open cursor cannot mix old and new.
        table = old if old and not emptied else Table.create(connection, name)
        count, size, definitions = table.count, table.size, table.definitions
        for index in old.indexes if old and emptied else ():
            table.add_index(Index(index.number, index.spec))
        yield table
        # A reduce that folds results in may itself have written here meanwhile.
        saved = connection.execute(
            "UPDATE collections SET version = ?, count = count + ?, size = size + ?, indexes = ?"
            " WHERE id = ? AND indexes = ?",
            [
                secrets.randbits(63),
                table.count - count,
                table.size - size,
                table.definitions,
                table.id,
                definitions,
            ],
        )
        if not saved.rowcount:
            raise InvalidOperation(
                f"{name} or its indexes changed in the middle of a write to it; nothing was written"
            )


def collection_names(store: Store) -> list[str]:
    with store.reading() as connection:
        return [name for (name,) in connection.execute("SELECT name FROM collections ORDER BY 1")]
