"""The column copy: each chunk of a collection's positions again, one top-level field at a time.

Rows stay the truth. Whatever the copy lacks, has out of date or has damaged is read from them.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, starmap
from typing import Final, Self

import bson
from xxhash import xxh3_64_digest

from docstore.store.column_bytes import DELETED, IN_ITS_ROW, ColumnWriter, assembled
from docstore.store.table import CHUNK_BITS, RowChange, Table

CHUNK_POSITIONS: Final = 4096
_CHANGES_TO_A_NEW_COPY: Final = 192
_MOST_BYTES: Final = 16 * 1024 * 1024
# The copy adds at most this share to the file. SQLite spends some 50 bytes on a row and its key.
_SHARE_OF_THE_ROWS: Final = 0.76
_ROW_BYTES: Final = 50
# With larger documents, making a chunk anew would hold one small write up for seconds.
_LARGEST_MEAN_DOCUMENT: Final = 64 * 1024


@dataclass
class Chunk:
    """A row of `chunks`. It says which columns there are, and which documents they have."""

    table: Table
    number: int
    states: bytes
    """For each position, whether its document is in the columns, only in its row, or deleted."""
    checksums: dict[str, bytes]
    """Of each field's column. It is empty for a field whose column was left out."""
    has_every_name: bool
    changes: int = 0

    @classmethod
    def find(cls, table: Table, number: int) -> Self | None:
        if number >= table.chunks:
            return None
        key = table.id << CHUNK_BITS | number
        query = "SELECT CAST(contents AS BLOB) FROM chunks WHERE id = ?"
        [stored] = table.connection.execute(query, [key]).fetchone() or [None]
        if not stored or stored[:8] != xxh3_64_digest(stored[8:], key):
            return None
        return cls(table, number, **bson.decode(stored[8:]))

    @property
    def id(self) -> int:
        return self.table.id << CHUNK_BITS | self.number

    def save(self) -> None:
        names = "states", "checksums", "has_every_name", "changes"
        contents = bson.encode({name: getattr(self, name) for name in names})
        row = self.id, xxh3_64_digest(contents, self.id) + contents
        self.table.connection.execute("REPLACE INTO chunks VALUES (?, ?)", row)

    def read(self, positions: range, names: Collection[str]) -> bytes | None:
        """The documents at some of the chunk's positions with at least these fields, if it can."""
        columns = {}
        for name in names:
            if name in self.checksums or not self.has_every_name:
                if (column := self._column(name)) is None:
                    return None
                columns[name] = column
        first = positions_in(self.number).start
        start, states = positions.start - first, self.states[: positions.stop - first]
        changed = [first + offset for offset in _offsets_of(IN_ITS_ROW, states, start)]
        rows = list(islice(self.table.read(changed), 2)) if changed else [b""]
        return assembled(columns, states, start, rows[0]) if len(rows) == 1 else None

    def _column(self, name: str) -> bytes | None:
        connection = self.table.connection
        query = "SELECT rowid FROM columns WHERE chunk = ? AND name = ? AND typeof(data) = 'blob'"
        if not (found := connection.execute(query, [self.id, name]).fetchone()):
            return None
        with connection.blobopen("columns", "data", found[0], readonly=True) as blob:
            data = blob.read()  # A SELECT would copy the bytes once more.
        return data if xxh3_64_digest(data) == self.checksums.get(name) else None


def has_columns(table: Table, names: Collection[str] | None) -> bool:
    """Whether a scan of these fields would read the copy, to judge by the latest chunk."""
    chunk = Chunk.find(table, table.chunks - 1) if table.chunks else None
    if chunk is None or names is None:
        return False
    return all(chunk.checksums.get(name, chunk.has_every_name) for name in names)


def _offsets_of(state: int, states: bytes, start: int) -> Iterator[int]:
    while (start := states.find(state, start) + 1) > 0:
        yield start - 1


def number_of(position: int) -> int:
    return (position - 1) // CHUNK_POSITIONS


def positions_in(number: int) -> range:
    return range(number * CHUNK_POSITIONS + 1, (number + 1) * CHUNK_POSITIONS + 1)


def by_chunk(positions: range) -> Iterator[tuple[int, range]]:
    """The number of each chunk that has some of the positions, and those that it has."""
    for number in range(number_of(positions[0]), number_of(positions[-1]) + 1):
        own = positions_in(number)
        yield number, range(max(own.start, positions.start), min(own.stop, positions.stop))


def at_chunks_ends(stretches: list[range]) -> list[range]:
    """Move the bounds between long stretches, so that no chunk is read for two of them."""
    if not stretches or len(stretches[0]) < 2 * CHUNK_POSITIONS:
        return stretches
    inner = (positions_in(number_of(each.start)).start for each in stretches[1:])
    return list(starmap(range, pairwise([stretches[0].start, *inner, stretches[-1].stop])))


def copy_chunk(table: Table, number: int) -> None:
    """Make a chunk's columns from its rows, in place of any that it had."""
    writer, positions, size = ColumnWriter(CHUNK_POSITIONS), positions_in(number), 0
    is_worthwhile = table.size <= table.count * _LARGEST_MEAN_DOCUMENT
    offsets = [each - positions.start for each in table.taken(positions)] if is_worthwhile else []
    unread = iter(offsets)
    try:
        for documents in table.read(positions) if offsets else ():
            size += len(documents)
            writer.add(documents, unread)
            writer.shrink(_MOST_BYTES)
        writer.shrink(int(_SHARE_OF_THE_ROWS * (size + _ROW_BYTES * len(offsets))))
        columns = writer.take()
    except (ValueError, StopIteration):  # A row is damaged, which whoever reads it will be told.
        columns, is_worthwhile = {}, False
    checksums = {name: data and xxh3_64_digest(data) for name, data in columns.items()}
    chunk = Chunk(table, number, bytes(writer.states), checksums, writer.has_every_name)
    table.connection.execute("DELETE FROM columns WHERE chunk = ?", [chunk.id])
    rows = [(chunk.id, name, data) for name, data in columns.items() if data]
    table.connection.executemany("INSERT INTO columns VALUES (?, ?, ?)", rows)
    if is_worthwhile:
        chunk.save()


def copy_new_chunks(table: Table, most: int) -> None:
    """Copy up to `most` of the chunks whose positions have all been given out."""
    for number in range(table.chunks, table.last_position // CHUNK_POSITIONS)[:most]:
        copy_chunk(table, number)
        table.chunks += 1


class ColumnUpkeep:
    """Keeps the copy in step with one writer's changes."""

    def __init__(self, table: Table) -> None:
        self._table, self._last_position = table, table.last_position
        self._changed: dict[int, Chunk | None] = {}

    def observe(self, table: Table, changes: Sequence[RowChange]) -> Callable[[], None]:
        def note() -> None:
            for position, old, new in changes:
                if old and (chunk := self._taken_out(number_of(position))):
                    offset, states = (position - 1) % CHUNK_POSITIONS, bytearray(chunk.states)
                    chunk.changes += states[offset] != IN_ITS_ROW or not new
                    states[offset] = IN_ITS_ROW if new else DELETED
                    chunk.states = bytes(states)

        return note

    def _taken_out(self, number: int) -> Chunk | None:
        """Until `finish` puts the chunk back, a read within this transaction gets the rows."""
        if number < self._table.chunks and number not in self._changed:
            self._changed[number] = Chunk.find(self._table, number)
            key = self._table.id << CHUNK_BITS | number
            self._table.connection.execute("DELETE FROM chunks WHERE id = ?", [key])
        return self._changed.get(number)

    def finish(self) -> None:
        for number, chunk in self._changed.items():
            if chunk and chunk.changes < _CHANGES_TO_A_NEW_COPY:
                chunk.save()
            else:
                copy_chunk(self._table, number)
        added = self._table.last_position - self._last_position
        copy_new_chunks(self._table, added // CHUNK_POSITIONS + 1)
