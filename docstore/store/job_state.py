"""What an incremental job keeps beside its target: a record, and all that its map has emitted."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Final

import bson

from docstore.language.values import Doc
from docstore.store.change_log import remove_mark
from docstore.store.table import Table
from mapreduce.native.entries import SOURCES, cut_rows, first_tag, keys_in, merged, without

Row = tuple[bytes, bytes, bytes]
"""A key, its first tag, and entries."""
_KEYS_AT_A_TIME: Final = 1000


def record_of(table: Table | None) -> Doc | None:
    if table is None or not table.has_job:
        return None
    [(data,)] = table.connection.execute("SELECT record FROM jobs WHERE target = ?", [table.id])
    return bson.decode(data)


def save_record(table: Table, record: Doc) -> None:
    run = table.connection.execute
    run("INSERT OR REPLACE INTO jobs VALUES (?, ?)", [table.id, bson.encode(record)])
    run("UPDATE collections SET has_job = 1 WHERE id = ?", [table.id])


def drop_table(table: Table) -> None:
    """Drop a collection with the marks on it, and with its job's state and mark."""
    run = table.connection.execute
    if record := record_of(table):
        remove_mark(table.connection, record["cursor"].get("mark", b""))
        run(f"DROP TABLE emitted_{table.id}")
        run("DELETE FROM jobs WHERE target = ?", [table.id])
    run("DELETE FROM marks WHERE collection = ?", [table.id])
    run("DELETE FROM changes WHERE collection = ?", [table.id])
    table.drop()


class Emitted:
    """Rows of entries, by key and tag. It notes the keys whose entries it changes."""

    def __init__(self, table: Table) -> None:
        self._connection, self._rows = table.connection, f"emitted_{table.id}"
        self._run = run = table.connection.execute
        columns = "key BLOB, tag BLOB, entries BLOB, PRIMARY KEY (key, tag)"
        run(f"CREATE TABLE IF NOT EXISTS {self._rows} ({columns}) WITHOUT ROWID")
        run("CREATE TEMP TABLE IF NOT EXISTS touched (key BLOB PRIMARY KEY) WITHOUT ROWID")
        run("DELETE FROM touched")

    def fill(self, rows: list[Row]) -> None:
        """Add rows to a state that has none with such keys and tags."""
        self._connection.executemany(f"INSERT INTO {self._rows} VALUES (?, ?, ?)", rows)

    def forget(self, bounds: list[bytes]) -> None:
        """Remove what was emitted by the documents whose tags lie between these pairs of bounds."""
        for low, high in zip(bounds[::2], bounds[1::2], strict=True):
            for value in self._removed(SOURCES, self._row_for(SOURCES, low)[0], high, bounds):
                self._touch(keys_in(value))
        for key in self.touched():
            for _ in self._removed(key, b"", bounds[-1], bounds):
                pass

    def add(self, key: bytes, new: bytes) -> None:
        if key != SOURCES:
            self._touch([key])
        following = f"SELECT min(tag) FROM {self._rows} WHERE key = ? AND tag > ?"
        while new:
            tag, old = self._row_for(key, first := first_tag(new))
            [(end,)] = self._run(following, [key, first])
            entries, new = merged(old, new, end)
            self._rewrite(key, tag, entries)

    def touched(self) -> Iterator[bytes]:
        query = f"SELECT key FROM touched WHERE key > ? ORDER BY key LIMIT {_KEYS_AT_A_TIME}"
        last = b""
        while keys := self._run(query, [last]).fetchall():
            yield from (key for (key,) in keys)
            [last] = keys[-1]

    def emptied(self) -> list[bytes]:
        """The keys that have been left with no values."""
        rest = f"SELECT 1 FROM {self._rows} WHERE key = touched.key"
        return [key for (key,) in self._run(f"SELECT key FROM touched WHERE NOT EXISTS ({rest})")]

    def of_touched_keys(self) -> Iterator[tuple[bytes, bytes]]:
        joined = f"touched CROSS JOIN {self._rows} USING (key)"
        query = f"SELECT key, entries FROM {joined} ORDER BY touched.key, tag"
        with closing(self._run(query)) as rows:
            yield from rows

    def _touch(self, keys: Iterable[bytes]) -> None:
        self._connection.executemany("INSERT OR IGNORE INTO touched VALUES (?)", zip(keys))

    def _row_for(self, key: bytes, tag: bytes) -> tuple[bytes, bytes]:
        """The first tag and the entries of the last row that starts at or before a tag."""
        rows = f"SELECT tag, entries FROM {self._rows} WHERE key = ? AND tag <= ?"
        return self._run(f"{rows} ORDER BY tag DESC LIMIT 1", [key, tag]).fetchone() or (b"", b"")

    def _removed(self, key: bytes, low: bytes, high: bytes, bounds: list[bytes]) -> Iterator[bytes]:
        """Take the stale entries out of the rows that start from `low` up to `high`."""
        query = f"SELECT tag, entries FROM {self._rows} WHERE key = ? AND tag >= ? AND tag < ?"
        while row := self._run(f"{query} ORDER BY tag LIMIT 1", [key, low, high]).fetchone():
            kept, values = without(row[1], bounds)
            if values:
                self._rewrite(key, row[0], kept)
                yield from values
            low = row[0] + b"\0"

    def _rewrite(self, key: bytes, tag: bytes, entries: bytes) -> None:
        self._run(f"DELETE FROM {self._rows} WHERE key = ? AND tag = ?", [key, tag])
        self.fill([(key, first, row) for first, row in cut_rows(entries)])
