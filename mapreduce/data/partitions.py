"""The input seam: a partition yields batches of documents, wherever it is sent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, cast

from bson.errors import InvalidBSON

from mapreduce.errors import Origin
from mapreduce.native import Document, chosen_bson, plain, read_bson, split_bson
from mapreduce.native.fields import Fields

BATCH_BYTES = 64 * 1024  # Decoded, a batch still fits a core's cache.
PIECE_BYTES = 256 * 1024
SMALLEST_DOCUMENT = 5


class Batch(NamedTuple):
    documents: list[Document]
    origin: Callable[[int], Origin]
    """Finds the document at an index again, for an error message."""
    tags: list[bytes] | None = None
    """For an incremental job, what tells each document from the source's others."""

    @classmethod
    def of(cls, documents: list[Document]) -> Self:
        """A batch of documents that have no file or line to be traced to."""
        return cls(documents, lambda index: Origin(documents[index]))

    def parted(self, at: int) -> tuple["Batch", "Batch"]:
        tags = self.tags and self.tags[at:]
        rest = Batch(self.documents[at:], lambda index: self.origin(at + index), tags)
        return Batch(self.documents[:at], self.origin, self.tags), rest

    def batches(self, fields: Fields) -> Iterator["Batch"]:
        yield self

    def where(self, wanted: Sequence[object]) -> "Batch":
        tags = self.tags and list(compress(self.tags, wanted))
        return Batch(list(compress(self.documents, wanted)), _among(self.origin, wanted), tags)


class Unreachable(Exception):
    """A worker cannot read a partition's documents, and needs its `portable` form."""


class Interrupted(Exception):
    """Reading a partition broke off because of `__cause__`, and may be started again."""


class Partition(Protocol):
    """A picklable stretch of the input."""

    @property
    def size(self) -> int:
        """Roughly how many bytes it stands for."""

    def batches(self, fields: Fields) -> Iterator[Batch]:
        """Yield the documents in order, with at least `fields`, as often as asked."""

    def portable(self) -> "Partition":
        """The same documents, in a form that a worker on any machine can read."""


@dataclass(frozen=True)
class Wrapper:
    """Another partition. A subclass adds something to it, or changes its batches."""

    partition: Partition

    @property
    def size(self) -> int:
        return self.partition.size

    def batches(self, fields: Fields) -> Iterator[Batch]:
        return self.partition.batches(fields)

    def portable(self) -> Self:
        return replace(self, partition=self.partition.portable())


@dataclass(frozen=True)
class Stream:
    """Partitions that are made as they are needed, and their size in all, if that is known."""

    partitions: Iterable[Partition]
    size: int | None

    def __iter__(self) -> Iterator[Partition]:
        return iter(self.partitions)


def total_size(partitions: Iterable[object]) -> int | None:
    if isinstance(partitions, list):
        return sum(each.size for each in partitions)
    return partitions.size if isinstance(partitions, Stream) else None


class Piece(NamedTuple):
    """Documents as BSON, end to end, which compiled code can read without decoding them."""

    data: bytes
    origin: Callable[[int], Origin]
    is_from_text: bool = False
    tags: list[bytes] | None = None

    @classmethod
    def of(cls, data: bytes) -> Self:
        """A piece whose documents are whole."""
        return cls(data, lambda index: Origin(plain(read_bson(split_bson(data)[index])[0])))

    def part(self, data: bytes, skipped: int) -> "Piece":
        """`data` is a stretch of this piece, which begins after `skipped` documents."""
        tags = self.tags and self.tags[skipped : skipped + len(data) // SMALLEST_DOCUMENT + 1]
        return Piece(data, lambda index: self.origin(skipped + index), self.is_from_text, tags)

    def where(self, wanted: bytes) -> "Piece":
        """The documents whose byte in `wanted` is not zero."""
        data, tags = chosen_bson(self.data, wanted), self.tags and list(compress(self.tags, wanted))
        return Piece(data, _among(self.origin, wanted), self.is_from_text, tags)

    def batches(self, fields: Fields) -> Iterator[Batch]:
        skipped = 0
        for data in split_bson(self.data, BATCH_BYTES):
            documents = read_bson(data, fields, self.is_from_text)
            part = self.part(data, skipped)
            skipped += len(documents)
            yield Batch(documents, part.origin, part.tags)


def _among(origin: Callable[[int], Origin], wanted: Sequence[object]) -> Callable[[int], Origin]:
    return lambda index: origin(list(compress(range(len(wanted)), wanted))[index])


class BsonPartition(ABC):
    """A partition that gives its documents as BSON, but for any that it has only as objects."""

    if TYPE_CHECKING:  # Each subclass has these, as a field or as a property.

        @property
        def size(self) -> int: ...

        def portable(self) -> Any: ...

    @abstractmethod
    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        """Yield the documents in order, with at least `fields`, as often as asked."""

    def batches(self, fields: Fields) -> Iterator[Batch]:
        with self.locating_damage():
            for piece in self.pieces(fields):
                yield from piece.batches(fields)

    @contextmanager
    def locating_damage(self) -> Iterator[None]:
        try:
            yield
        except InvalidBSON as error:
            raise self.located(error) from None

    def for_a_thread(self) -> "BsonPartition | None":
        """The same documents for another thread to read, unless reading them is mostly Python."""
        return self

    def located(self, error: InvalidBSON) -> Exception:
        """The error to raise for damage, saying where it is. If that is not known, `error`."""
        return error


def encoded(partition: Partition) -> BsonPartition:
    return partition if isinstance(partition, BsonPartition) else _Objects(partition)


def encoded_bytes(partition: Partition) -> Iterator[bytes]:
    """The whole documents of a partition that holds nothing but BSON."""
    return (cast(Piece, each).data for each in encoded(partition).pieces(None))


@dataclass(frozen=True)
class _Objects(BsonPartition, Wrapper):
    def pieces(self, fields: Fields) -> Iterator[Batch]:
        return self.partition.batches(fields)

    def for_a_thread(self) -> None:
        """Making the objects would hold the interpreter's lock."""


@dataclass(frozen=True)
class Selecting(BsonPartition, Wrapper):
    """Some of another partition's documents. A subclass says which, in `pieces`."""

    def for_a_thread(self) -> BsonPartition | None:
        inner = encoded(self.partition).for_a_thread()
        return inner and replace(self, partition=inner)

    def located(self, error: InvalidBSON) -> Exception:
        return encoded(self.partition).located(error)


@dataclass(frozen=True)
class Bundle(BsonPartition):
    """Small partitions as one, since each task has a cost of its own."""

    parts: tuple[Any, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        return chain.from_iterable(encoded(part).pieces(fields) for part in self.parts)

    def portable(self) -> Self:
        return replace(self, parts=tuple(part.portable() for part in self.parts))

    def for_a_thread(self) -> Self | None:
        parts = tuple(encoded(part).for_a_thread() for part in self.parts)
        return None if None in parts else replace(self, parts=parts)

    def located(self, error: InvalidBSON) -> Exception:
        errors = (encoded(part).located(error) for part in self.parts)
        return next((each for each in errors if each is not error), error)


@dataclass(frozen=True)
class BsonBytes(BsonPartition):
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def pieces(self, fields: Fields) -> Iterator[Piece]:
        return pieces_of(self.data)

    def portable(self) -> Self:
        return self


def pieces_of(data: bytes) -> Iterator[Piece]:
    return map(Piece.of, split_bson(data, PIECE_BYTES))


def documents_of(partitions: Iterable[Partition], fields: Fields) -> Iterator[Document]:
    batches = (batch for partition in partitions for batch in partition.batches(fields))
    return chain.from_iterable(batch.documents for batch in batches)
