"""The input seam: a partition yields batches of documents, wherever it is sent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, compress, starmap
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, cast

from bson.errors import InvalidBSON, InvalidDocument

from mapreduce.data.encoding import encode
from mapreduce.errors import Origin, brief
from mapreduce.native import Document, chosen_bson, plain, read_bson, split_bson
from mapreduce.native.fields import Fields

T = TypeVar("T")

# Partitions are cut by these sizes, never by the number of cores, so `combine` gives one answer.
PARTITION_BYTES = 16 * 1024 * 1024
# A stream's partitions are smaller, since several of them wait in the parent's memory.
_STREAMED_BYTES = 2 * 1024 * 1024
FEWEST_PARTITIONS = 32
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


def partition_count(size: int) -> int:
    """How many ways to cut an input. Even a small one is cut, since its map may be slow."""
    return max(FEWEST_PARTITIONS, size // PARTITION_BYTES)


def gathered(
    pieces: Iterable[T], size: int, size_of: Callable[[Any], int] = len
) -> Iterator[list[T]]:
    """Gather pieces until they make up `size` bytes."""
    held: list[T] = []
    total = 0
    for piece in pieces:
        held.append(piece)
        total += size_of(piece)
        if total >= size:
            yield held
            held, total = [], 0
    if total:
        yield held


def bundled(partitions: Iterable[Any], size: int) -> Iterator[Bundle]:
    """Gather partitions until they make up `size` bytes. An empty one counts as a byte."""
    return (Bundle(tuple(run)) for run in gathered(partitions, size, lambda each: each.size or 1))


def joined(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    return map(b"".join, gathered(pieces, size))


def partition_bson(pieces: Iterable[bytes]) -> Iterator[BsonBytes]:
    """Cut a stream of encoded documents, finely at first so that a short one fills every core."""
    count = FEWEST_PARTITIONS
    for chunk in joined(pieces, _STREAMED_BYTES):
        yield from map(BsonBytes, split_bson(chunk, min(len(chunk), _STREAMED_BYTES) // count))
        count = max(1, count // 2)


def partition_results(blocks: Iterable[bytes]) -> Iterator[BsonBytes]:
    """Cut a shuffle's output anew by document, since its blocks depend on the number of workers."""
    return partition_bson(chain.from_iterable(map(split_bson, blocks)))


def partition_documents(documents: Iterable[Mapping[str, object]]) -> Iterator[BsonBytes]:
    return partition_bson(starmap(_encoded, enumerate(documents)))


def _encoded(index: int, document: Mapping[str, object]) -> bytes:
    try:
        try:
            return encode(document)
        except ValueError:
            return encode(_without_nat(document))
    except (InvalidDocument, OverflowError, TypeError, UnicodeError) as error:
        kind = type(error) if isinstance(error, InvalidDocument) else InvalidDocument
        raise kind(f"bad document at index {index}, {brief(document)}: {error}") from None


def _without_nat(value: Any) -> Any:
    """Pandas' NaT cannot be encoded. It is the only datetime that differs from itself."""
    if isinstance(value, Mapping):
        return {name: _without_nat(value[name]) for name in value}
    if isinstance(value, list | tuple):
        return list(map(_without_nat, value))
    return None if isinstance(value, datetime) and value != value else value


def documents_of(partitions: Iterable[Partition], fields: Fields) -> Iterator[Document]:
    batches = (batch for partition in partitions for batch in partition.batches(fields))
    return chain.from_iterable(batch.documents for batch in batches)
