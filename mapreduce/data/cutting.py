"""Cut an input into partitions, and gather small pieces into larger ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, starmap
from typing import Any, TypeVar

from bson.errors import InvalidDocument

from mapreduce.data.encoding import encode
from mapreduce.data.partitions import BsonBytes, Bundle
from mapreduce.errors import brief
from mapreduce.native import split_bson

T = TypeVar("T")

# Partitions are cut by these sizes, never by the number of cores, so `combine` gives one answer.
PARTITION_BYTES = 16 * 1024 * 1024
# A stream's partitions are smaller, since several of them wait in the parent's memory.
_STREAMED_BYTES = 2 * 1024 * 1024
FEWEST_PARTITIONS = 32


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
