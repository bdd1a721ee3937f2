"""The column copy: each chunk of a collection's positions again, one top-level field at a time.

Rows stay the truth. Whatever the copy lacks, has out of date or has damaged is read from them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise, starmap
from operator import itemgetter
from typing import Final, Self
from zlib import crc32

import bson
from xxhash import xxh3_64_digest

from docstore.store.column_bytes import DELETED, IN_COLUMNS, IN_ITS_ROW, ColumnWriter, assembled
from docstore.store.table import CHUNK_BITS, RowChange, Table, joined
from mapreduce.native import split_bson
from mapreduce.native.fields import EACH, Fields

CHUNK_POSITIONS: Final = 4096
_CHANGES_TO_A_NEW_COPY: Final = 255
# Fetching a row costs a page, which is out of proportion only for a document smaller than this.
_LARGEST_LOGGED: Final = 4096
_MOST_BYTES: Final = 16 * 1024 * 1024
# The copy adds at most this share to the file. SQLite spends some 50 bytes on a row and its key.
_SHARE_OF_THE_ROWS: Final = 0.8
_ROW_BYTES: Final = 50
# With larger documents, making a chunk anew would hold one small write up for seconds.
_LARGEST_MEAN_DOCUMENT: Final = 64 * 1024


@dataclass
class Chunk:
    """A row of `chunks`. It says which columns there are, and which documents they have.

    The rows just before it are its log, which has the new versions of changed documents. A reader
    finds those on a few pages, and a writer mostly changes one page for both the log and this row.
    """

    table: Table
    number: int
    states: bytes
    """For each position, whether its document is in the columns, only in its row, or deleted."""
    checksums: dict[str, bytes]
    """Of each field's column. It is empty for a field whose column was left out."""
    has_every_name: bool
    changes: int = 0
    logged: list[int | None] = field(default_factory=list)
    """The offset of each document in the log, or None if it has changed again."""
    log_checksum: int = 0

    @classmethod
    def find(cls, table: Table, number: int) -> Self | None:
        if number >= table.chunks:
            return None
        key = _id_of(table, number)
        query = "SELECT CAST(contents AS BLOB) FROM chunks WHERE id = ?"
        [stored] = table.connection.execute(query, [key]).fetchone() or [None]
        if not stored or stored[:8] != xxh3_64_digest(stored[8:], key):
            return None
        return cls(table, number, **bson.decode(stored[8:]))

    @property
    def id(self) -> int:
        return _id_of(self.table, self.number)

    @property
    def is_worth_keeping(self) -> bool:
        has_documents = IN_COLUMNS in self.states or IN_ITS_ROW in self.states
        return has_documents and self.changes < _CHANGES_TO_A_NEW_COPY

    def save(self) -> None:
        names = "states", "checksums", "has_every_name", "changes", "logged", "log_checksum"
        contents = bson.encode({name: getattr(self, name) for name in names})
        self._put(self.id, xxh3_64_digest(contents, self.id) + contents)

    def note(self, offset: int, new: bytes) -> None:
        """Only a document's first change is logged, so that a busy one cannot fill the log."""
        if self.changes >= _CHANGES_TO_A_NEW_COPY:
            return
        is_first = self.states[offset] == IN_COLUMNS
        if is_first and 0 < len(new) <= _LARGEST_LOGGED:
            self._put(_log_start(self.table, self.number) + len(self.logged), new)
            self.logged.append(offset)
            self.log_checksum = crc32(new, self.log_checksum)
        elif offset in self.logged:
            self.logged[self.logged.index(offset)] = None
        self.changes += is_first
        state = bytes([IN_ITS_ROW if new else DELETED])
        self.states = self.states[:offset] + state + self.states[offset + 1 :]

    def has(self, fields: Fields) -> bool:
        """Whether each field either has a column, or is known to be in no document."""
        if fields is None or EACH in fields:
            return False
        return all(self.checksums.get(name, self.has_every_name) for name in fields)

    def read(self, positions: range, fields: Fields) -> bytes | None:
        """The documents at some of the chunk's positions with at least these fields, if it can."""
        if not self.has(fields):
            return None
        columns = {}
        for name in self.checksums.keys() & (fields or ()):
            if (column := self._column(name)) is None:
                return None
            columns[name] = column
        first = positions_in(self.number).start
        start, states = positions.start - first, self.states[: positions.stop - first]
        rows = self._changed_documents(list(_offsets_of(IN_ITS_ROW, states, start)))
        return None if rows is None else assembled(columns, states, start, rows)

    def _changed_documents(self, offsets: list[int]) -> bytes | None:
        """The documents end to end, unless they are too large to hold at once."""
        found, first = self._log(), positions_in(self.number).start
        if others := [each for each in offsets if each not in found]:
            pieces = list(islice(self.table.read([first + each for each in others]), 2))
            bodies = split_bson(pieces[0]) if pieces else []
            if len(bodies) != len(others):
                return None
            found.update(zip(others, bodies, strict=True))
        return b"".join(map(found.__getitem__, offsets))

    def _log(self) -> dict[int | None, bytes]:
        """The logged documents by offset, or none of them if the log is damaged."""
        if not self.logged:
            return {}
        bounds = _log_start(self.table, self.number), self.id
        log = joined(self.table.connection, "contents", "chunks WHERE id >= ? AND id < ?", bounds)
        if not log or crc32(log) != self.log_checksum:
            return {}
        return dict(zip(self.logged, split_bson(log), strict=True))

    def _put(self, key: int, contents: bytes) -> None:
        self.table.connection.execute("REPLACE INTO chunks VALUES (?, ?)", (key, contents))

    def _column(self, name: str) -> bytes | None:
        connection = self.table.connection
        query = "SELECT rowid FROM columns WHERE chunk = ? AND name = ? AND typeof(data) = 'blob'"
        if not (found := connection.execute(query, [self.id, name]).fetchone()):
            return None
        with connection.blobopen("columns", "data", found[0], readonly=True) as blob:
            data = blob.read()  # A SELECT would copy the bytes once more.
        return data if xxh3_64_digest(data) == self.checksums.get(name) else None


def has_columns(table: Table, fields: Fields) -> bool:
    """Whether a scan of these fields would read the copy, to judge by the latest chunk."""
    chunk = Chunk.find(table, table.chunks - 1) if table.chunks else None
    return chunk is not None and chunk.has(fields)


def _log_start(table: Table, number: int) -> int:
    """The id in `chunks` of the first row of a chunk's log. The chunk's own row follows the log."""
    return (table.id << CHUNK_BITS) + number * (_CHANGES_TO_A_NEW_COPY + 1)


def _id_of(table: Table, number: int) -> int:
    return _log_start(table, number) + _CHANGES_TO_A_NEW_COPY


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
        columns = {}
    checksums = {name: data and xxh3_64_digest(data) for name, data in columns.items()}
    chunk = Chunk(table, number, bytes(writer.states), checksums, writer.has_every_name)
    log = _log_start(table, number), chunk.id
    table.connection.execute("DELETE FROM chunks WHERE id BETWEEN ? AND ?", log)
    table.connection.execute("DELETE FROM columns WHERE chunk = ?", [chunk.id])
    rows = [(chunk.id, name, data) for name, data in columns.items() if data]
    table.connection.executemany("INSERT INTO columns VALUES (?, ?, ?)", rows)
    if columns:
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
            for position, _, new in filter(itemgetter(1), changes):  # An insert has no old body.
                if chunk := self._taken_out(number_of(position)):
                    chunk.note((position - 1) % CHUNK_POSITIONS, new)

        return note

    def _taken_out(self, number: int) -> Chunk | None:
        """Until `finish` puts the chunk back, a read within this transaction gets the rows."""
        if number < self._table.chunks and number not in self._changed:
            self._changed[number] = Chunk.find(self._table, number)
            key = _id_of(self._table, number)
            self._table.connection.execute("DELETE FROM chunks WHERE id = ?", [key])
        return self._changed.get(number)

    def finish(self) -> None:
        for number, chunk in self._changed.items():
            if chunk and chunk.is_worth_keeping:
                chunk.save()
            else:
                copy_chunk(self._table, number)
        self.copy_added()

    def copy_added(self) -> None:
        added = self._table.last_position - self._last_position
        copy_new_chunks(self._table, added // CHUNK_POSITIONS + 1)
        self._last_position += added
