"""Partitions for an incremental job: documents with tags, and values that were emitted before.

A tag is bytes that say which document something came from. Tags order as the input does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from mapreduce.data.partitions import Batch, BsonPartition, Piece, Selecting, encoded
from mapreduce.native.entries import count_bson, numbered
from mapreduce.native.fields import Fields


def tag_of(number: int, prefix: bytes = b"") -> bytes:
    return numbered(prefix, [number])[0]


@dataclass(frozen=True)
class Counted(Selecting):
    """Its documents are tagged with the numbers from `first` on."""

    prefix: bytes
    first: int

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        start = self.first
        for piece in encoded(self.partition).pieces(fields):
            count = count_bson(piece.data) if isinstance(piece, Piece) else len(piece.documents)
            yield piece._replace(tags=numbered(self.prefix, range(start, start + count)))
            start += count


@dataclass(frozen=True)
class TaggedBytes(BsonPartition):
    held: list[tuple[bytes, list[bytes] | None]]

    @property
    def size(self) -> int:
        return sum(len(data) for data, _ in self.held)

    def pieces(self, fields: Fields) -> Iterator[Piece]:
        return (Piece.of(data)._replace(tags=tags) for data, tags in self.held)

    def portable(self) -> Self:
        return self


@dataclass(frozen=True)
class Replay:
    """Stands where documents would, and has the rows of entries that their map once made."""

    rows: list[tuple[bytes, bytes]]
    size: int

    def batches(self, fields: Fields) -> Iterator[Batch]:
        return iter(())

    def portable(self) -> Self:
        return self
