"""Partitions of the documents that match a query, and are within a limit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from pymongo.errors import OperationFailure

from docstore.execution.surveys import readable_batches
from docstore.language.query import Query
from docstore.language.stages.blame import blame
from mapreduce.data.partitions import (
    Batch,
    BsonPartition,
    Partition,
    Piece,
    Selecting,
    Stream,
    encoded,
    total_size,
)
from mapreduce.native import split_bson
from mapreduce.native.fields import Fields, union
from mapreduce.native.machine import Verdict

_UNSURE: Final = int(Verdict.UNSURE)
_ONLY_THE_UNSURE: Final = bytes(each == _UNSURE for each in range(256))


@dataclass(frozen=True)
class Matching(Selecting):
    """If the query fails on a document, those before it still come, however the pieces are cut."""

    query: Query
    label: str

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        needed = union(fields, self.query.compiled().fields)
        for piece in encoded(self.partition).pieces(needed):
            kept, failure = self._sieved(piece) if isinstance(piece, Piece) else self._kept(piece)
            yield kept
            if failure:
                raise failure

    def for_a_thread(self) -> BsonPartition | None:
        return None if self.query.sieve.why else super().for_a_thread()

    def _sieved(self, piece: Piece) -> tuple[Piece, OperationFailure | None]:
        """The machine judges the documents. Closures judge those that it is unsure of."""
        verdicts, failure = self.query.sieve.judge(piece.data), None
        if _UNSURE in verdicts:
            unsure = piece.where(verdicts.translate(_ONLY_THE_UNSURE))
            matches, failure = self._tested(unsure.batches(self.query.compiled().fields))
            verdicts = _settled(verdicts, bytes(map(bool, matches)))
        return piece.where(verdicts) if failure or Verdict.FAILS in verdicts else piece, failure

    def _kept(self, batch: Batch) -> tuple[Batch, OperationFailure | None]:
        matches, failure = self._tested([batch])
        return batch.where(matches), failure

    def _tested(self, batches: Iterable[Batch]) -> tuple[list[object], OperationFailure | None]:
        """Whether each document matches, up to the first on which the query fails."""
        test = self.query.compiled().matches
        matches: list[object] = []
        for batch in batches:
            earlier = len(matches)
            try:
                matches.extend(map(test, batch.documents))
            except OperationFailure as error:
                blame(error, self.label, batch.origin(len(matches) - earlier))
                return matches, error
        return matches, None


@dataclass(frozen=True)
class Head(Selecting):
    """The first documents of a partition."""

    count: int

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        left = self.count
        for piece in encoded(self.partition).pieces(fields):
            count = len(split_bson(piece.data) if isinstance(piece, Piece) else piece.documents)
            yield piece.where(b"\1" * left) if count > left else piece
            if (left := left - count) <= 0:
                return


def _settled(verdicts: bytes, answers: bytes) -> bytes:
    """Put the answers in place of the unsure verdicts, and stop where the answers do."""
    if len(answers) == len(verdicts):
        return answers
    settled, place = bytearray(verdicts), -1
    for answer in answers:
        settled[place := verdicts.index(_UNSURE, place + 1)] = answer
    return bytes(settled.partition(bytes([_UNSURE]))[0])


def matching(partitions: Iterable[Partition], query: Query, label: str) -> Iterable[Partition]:
    if not query.spec:
        return partitions
    return Stream((Matching(each, query, label) for each in partitions), total_size(partitions))


def limited(partitions: Iterable[Partition], limit: int) -> Iterator[Partition]:
    """Yield the partitions that hold the first `limit` documents, the last one cut short."""
    for partition in partitions:
        count = 0
        for documents in readable_batches([partition], {}):
            count += len(documents)
            if count >= limit:
                yield Head(partition, limit)
                return
        limit -= count
        yield partition
