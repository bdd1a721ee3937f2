"""A stretch of a table, as a partition."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

from pymongo.errors import InvalidOperation

from docstore.store.columns import Chunk, at_chunks_ends, by_chunk
from docstore.store.sqlite_file import connection_to, explained
from docstore.store.table import Positions, Table
from mapreduce.data.cutting import partition_count
from mapreduce.data.partitions import (
    PIECE_BYTES,
    BsonBytes,
    BsonPartition,
    Partition,
    Piece,
    Unreachable,
)
from mapreduce.data.tags import TaggedBytes
from mapreduce.errors import Origin
from mapreduce.native.entries import count_bson, numbered
from mapreduce.native.fields import Fields

P = TypeVar("P", range, Positions)


@dataclass(frozen=True)
class Rows(BsonPartition):
    """A worker reads these from the file while the collection is still at the job's version."""

    path: Path
    name: str
    version: int
    positions: Positions
    size: int
    snapshot: Table | None
    """The job's own view, which stays in the process that started it."""
    mapped_bytes: int = 2**40
    is_tagged: bool = False
    """Whether each document has its position as its tag."""

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self, snapshot=None))

    def pieces(self, fields: Fields) -> Iterator[Piece]:
        with self._table() as table:
            if fields is None or not isinstance(self.positions, range):
                yield from self._from_rows(table, self.positions)
                return
            for number, positions in by_chunk(self.positions):
                if self.snapshot:
                    _check_unchanged(table)
                chunk = Chunk.find(table, number)
                if chunk and (data := chunk.read(positions, fields)) is not None:
                    piece = Piece(data, partial(self._origin, positions))
                    yield from self._tagged(table, positions, [piece])
                else:
                    yield from self._from_rows(table, positions)

    def portable(self) -> Partition:
        if self.is_tagged:
            return TaggedBytes([(each.data, each.tags) for each in self.pieces(None)])
        return BsonBytes(b"".join(piece.data for piece in self.pieces(None)))

    def for_a_thread(self) -> Self:
        # If the file were cut short while it was mapped, the user's own process would crash.
        return replace(self, snapshot=None, mapped_bytes=0)

    def _from_rows(self, table: Table, positions: Positions) -> Iterator[Piece]:
        size = self.size * len(positions) // len(self.positions)
        for some in cut(positions, size // PIECE_BYTES + 1):
            if self.snapshot:
                _check_unchanged(table)
            yield from self._tagged(table, some, map(Piece.of, table.read(some)))

    def _tagged(self, table: Table, positions: Positions, read: Iterable[Piece]) -> Iterable[Piece]:
        if not self.is_tagged:
            return read
        counted = [(each, count_bson(each.data)) for each in read]
        is_full = sum(count for _, count in counted) == len(positions)
        taken = iter(positions if is_full else table.taken(positions))
        return [x._replace(tags=numbered(b"", islice(taken, count))) for x, count in counted]

    def _origin(self, positions: range, index: int) -> Origin:
        with self._table() as table:
            return Piece.of(table.body(table.taken(positions)[index])).origin(0)

    @contextmanager
    def _table(self) -> Iterator[Table]:
        if self.snapshot:
            with explained(self.path):
                yield self.snapshot
            return
        if not self.path.exists():
            raise Unreachable
        with explained(self.path), closing(connection_to(self.path, "ro")) as connection:
            connection.execute(f"PRAGMA mmap_size = {self.mapped_bytes}")
            connection.execute("BEGIN")
            table = Table.find(connection, self.name)
            if table is None or table.version != self.version:
                raise Unreachable
            yield table


def _check_unchanged(table: Table) -> None:
    """Within a transaction, a job's view is also the one through which its functions write."""
    now = Table.find(table.connection, table.name)
    if now is None or (now.id, now.revision) != (table.id, table.revision):
        raise InvalidOperation(
            f"{table.name} was changed while a job in the same transaction read it; write after "
            "the job, or run it outside the transaction"
        )


def cut(positions: P, count: int) -> list[P]:
    """Up to `count` stretches of about one length."""
    total, count = len(positions), min(count, len(positions))
    return [positions[total * n // count : total * (n + 1) // count] for n in range(count)]


def partition_rows(path: Path, table: Table, picked: list[int] | None) -> list[Rows]:
    """Rows that an index picked keep the scan's bounds, on which `combine` may depend."""
    rows = partial(Rows, path, table.name, table.version, snapshot=table)
    stretches = at_chunks_ends(cut(table.positions(), partition_count(table.size)))
    if picked is None:
        return [rows(each, table.size // len(stretches)) for each in stretches]
    shares = (picked[bisect_left(picked, x[0]) : bisect_right(picked, x[-1])] for x in stretches)
    return [rows(each, table.size * len(each) // (table.count or 1)) for each in shares if each]
