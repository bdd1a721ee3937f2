"""A collection's rows and its indexes' rows, within one transaction.

SQL names a table by number, never by name.
"""

import secrets
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Final, NamedTuple, Self

from docstore.language.bounds import Range
from docstore.store.indexes import ID_INDEX, Index, decoded
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES

Positions = range | Sequence[int]
RowChange = tuple[int, bytes, bytes]
"""A position, the document that was there, and the one that is to be. b'' means no document."""

CHUNK_BITS: Final = 34
"""The ids of a collection's chunks have its own id above this many bits."""

_MOST_PARAMETERS: Final = 999  # SQLite's limit before 3.32.
_JOINS_BLOBS: Final = sqlite3.sqlite_version_info >= (3, 37)  # Earlier ones stop at a NUL.


@dataclass
class Table:
    """Its fields are a row of `collections`. Those with defaults came with a later format."""

    connection: sqlite3.Connection
    id: int
    name: str
    version: int
    """Each write draws a random version, so not even a copy or a rollback repeats one."""
    count: int
    size: int
    definitions: bytes = b""
    last_position: int = 0
    """The highest position that any document has had. None is given out twice."""
    revision: int = 0
    """Rises with each write of documents. A row has the revision that last wrote it."""
    chunks: int = 0
    """How many chunks, from the first, have been given a column copy."""
    last_marked: int = 0
    """The highest position that an incremental job has seen. Changes up to it are logged."""
    has_job: bool = False
    """Whether it is the target of an incremental job, and has that job's state."""

    @classmethod
    def find(cls, connection: sqlite3.Connection, name: str) -> Self | None:
        row = connection.execute("SELECT * FROM collections WHERE name = ?", [name]).fetchone()
        return None if row is None else cls(connection, *row)

    @classmethod
    def create(cls, connection: sqlite3.Connection, name: str) -> Self:
        added = connection.execute(
            "INSERT INTO collections (name, version, count, size) VALUES (?, 0, 0, 0)", [name]
        )
        table = cls(connection, added.lastrowid or 0, name, 0, 0, 0)
        connection.execute(
            f"CREATE TABLE documents_{table.id} (position INTEGER PRIMARY KEY,"
            " key BLOB NOT NULL UNIQUE, body BLOB NOT NULL, revision INTEGER NOT NULL DEFAULT 0)"
        )
        return table

    def save(self) -> None:
        """Store the fields that a write has changed, under a new version."""
        self.connection.execute(
            "UPDATE collections SET version = :version, count = :count, size = :size, indexes ="
            " :definitions, last_position = :last_position, revision = :revision,"
            " chunks = :chunks WHERE id = :id",
            vars(self) | {"version": secrets.randbits(63)},
        )

    def drop(self) -> None:
        for index in self.indexes:
            self.entries(index).drop()
        chunks = self.id << CHUNK_BITS, (self.id + 1 << CHUNK_BITS) - 1
        self.connection.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", chunks)
        self.connection.execute("DELETE FROM columns WHERE chunk BETWEEN ? AND ?", chunks)
        self.connection.execute(f"DROP TABLE documents_{self.id}")
        self.connection.execute("DELETE FROM collections WHERE id = ?", [self.id])

    def positions(self) -> range:
        """From the first document to the last."""
        first, last = self.connection.execute(
            f"SELECT (SELECT min(position) FROM documents_{self.id}),"
            f" (SELECT max(position) FROM documents_{self.id})"
        ).fetchone()
        return range(0) if first is None else range(first, last + 1)

    def taken(self, positions: Positions) -> Positions:
        """Those of the positions that hold a document."""
        if not isinstance(positions, range):
            query = f"SELECT 1 FROM documents_{self.id} WHERE position = ?"
            return [x for x in positions if self.connection.execute(query, [x]).fetchone()]
        rows = f"FROM documents_{self.id} WHERE position >= ? AND position < ?"
        run, bounds = self.connection.execute, [positions.start, positions.stop]
        if run(f"SELECT count(*) {rows}", bounds).fetchone()[0] == len(positions):
            return positions
        return [each for (each,) in run(f"SELECT position {rows} ORDER BY position", bounds)]

    def read(self, positions: Positions) -> Iterator[bytes]:
        """Yield the documents end to end, in as few pieces as the size of one allows."""
        if len(positions) == 1:
            return iter([body] if (body := self.body(positions[0])) else [])
        data = self._joined(positions)
        if data is None:
            halves = positions[: len(positions) // 2], positions[len(positions) // 2 :]
            return (piece for half in halves for piece in self.read(half))
        return iter([data] if data else [])

    def _joined(self, positions: Positions) -> bytes | None:
        """The documents end to end, or None if they are too many or too large to take at once."""
        values: Sequence[int]
        if isinstance(positions, range):
            where, values = "position >= ? AND position < ?", [positions.start, positions.stop]
        elif len(positions) <= _MOST_PARAMETERS:
            where, values = f"position IN ({','.join('?' * len(positions))})", positions
        else:
            return None
        return joined(self.connection, "body", f"documents_{self.id} WHERE {where}", values)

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

    @property
    def indexes(self) -> tuple[Index, ...]:
        """All but the one on `_id`."""
        return decoded(self.definitions)

    def entries(self, index: Index) -> "Entries":
        name = f"documents_{self.id}" if index is ID_INDEX else f"entries_{self.id}_{index.number}"
        return Entries(self.connection, name)


def joined(
    connection: sqlite3.Connection, column: str, rows: str, values: Sequence[int]
) -> bytes | None:
    """A column of some rows end to end, or None if that is too large to take at once."""
    run = connection.execute
    if not _JOINS_BLOBS:
        [size] = run(f"SELECT total(length({column})) FROM {rows}", values).fetchone()
        query = f"SELECT CAST({column} AS BLOB) FROM {rows}"
        if size > MAX_DOCUMENT_BYTES:
            return None
        return b"".join([blob or b"" for (blob,) in run(query, values)])
    # Joining in SQLite spares a Python call for each row.
    usual = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DOCUMENT_BYTES + 1024)
    try:
        query = f"SELECT CAST(group_concat({column}, '') AS BLOB) FROM {rows}"
        return run(query, values).fetchone()[0] or b""
    except sqlite3.DataError:
        return None
    finally:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)


class Entries(NamedTuple):
    """One index's rows: each is a key, and the position of a document."""

    connection: sqlite3.Connection
    table: str
    """The table's name, which holds no text of the user's and so is safe in SQL."""

    def create(self) -> None:
        self.connection.execute(
            f"CREATE TABLE {self.table} (key BLOB, position INTEGER, PRIMARY KEY (key, position))"
            " WITHOUT ROWID"
        )

    def drop(self) -> None:
        self.connection.execute(f"DROP TABLE {self.table}")

    def add(self, rows: Iterable[tuple[bytes, int]]) -> None:
        self.connection.executemany(f"INSERT INTO {self.table} VALUES (?, ?)", rows)

    def remove(self, rows: Iterable[tuple[bytes, int]]) -> None:
        self.connection.executemany(
            f"DELETE FROM {self.table} WHERE key = ? AND position = ?", rows
        )

    def within(self, ranges: Iterable[Range], most: int) -> list[int] | None:
        """The positions under some keys, in order, unless there are over `most` entries."""
        found: list[int] = []
        for low, high in ranges:
            count, positions = self.connection.execute(
                "SELECT count(*), group_concat(position) FROM"
                f" (SELECT position FROM {self.table} WHERE key >= ?1 AND key < ?2 LIMIT ?3)",
                (low, high, most + 1 - len(found)),
            ).fetchone()
            if len(found) + count > most:
                return None
            found += map(int, positions.split(",")) if count else ()
        return sorted(set(found))

    def in_key_order(self, ranges: list[Range], is_descending: bool) -> Generator[int]:
        order = "DESC" if is_descending else "ASC"
        for bounds in reversed(ranges) if is_descending else ranges:
            query = f"SELECT position FROM {self.table} WHERE key >= ? AND key < ?"
            query += f" ORDER BY key {order}, position {order}"
            with closing(self.connection.execute(query, bounds)) as rows:
                yield from (position for (position,) in rows)

    def repeated(self) -> tuple[bytes, int] | None:
        """A key that several documents have, and one of those."""
        row: tuple[bytes, int] | None = self.connection.execute(
            f"SELECT key, position FROM {self.table} GROUP BY key HAVING count(*) > 1 LIMIT 1"
        ).fetchone()
        return row
