"""One index's rows, within one transaction: each a key, and the position of a document."""

import sqlite3
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import NamedTuple

from docstore.language.bounds import Range


class Entries(NamedTuple):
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
