"""Partitions of the documents that match a query."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final

from bson.errors import InvalidBSON
from pymongo.errors import OperationFailure

from docstore.language.query import Query
from docstore.language.stages.blame import blame
from mapreduce.data.partitions import (
    Batch,
    BsonPartition,
    Partition,
    Piece,
    Stream,
    Wrapper,
    total_size,
)
from mapreduce.native.fields import Fields, union
from mapreduce.native.machine import Verdict

_UNSURE: Final = int(Verdict.UNSURE)
_ONLY_THE_UNSURE: Final = bytes(each == _UNSURE for each in range(256))


@dataclass(frozen=True)
class Matching(Wrapper):
    """If the query fails on a document, those before it still come, however the batches are cut."""

    query: Query
    label: str

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for batch in self.partition.batches(union(fields, self.query.compiled().fields)):
            matches, failure = self._tested([batch])
            yield batch.where(matches)
            if failure:
                raise failure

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
class MatchingBson(BsonPartition, Matching):
    """The machine judges the documents. Closures judge those that it is unsure of."""

    partition: BsonPartition

    def pieces(self, fields: Fields) -> Iterator[Piece]:
        needed = self.query.compiled().fields
        for piece in self.partition.pieces(union(fields, needed)):
            verdicts, failure = self.query.sieve.judge(piece.data), None
            if _UNSURE in verdicts:
                unsure = piece.where(verdicts.translate(_ONLY_THE_UNSURE))
                matches, failure = self._tested(unsure.batches(needed))
                verdicts = _settled(verdicts, bytes(map(bool, matches)))
            yield piece.where(verdicts) if failure or Verdict.FAILS in verdicts else piece
            if failure:
                raise failure

    def for_a_thread(self) -> BsonPartition | None:
        inner = None if self.query.sieve.why else self.partition.for_a_thread()
        return inner and replace(self, partition=inner)

    def located(self, error: InvalidBSON) -> Exception:
        return self.partition.located(error)


def _settled(verdicts: bytes, answers: bytes) -> bytes:
    """Put the answers in place of the unsure verdicts, and stop where the answers do."""
    if len(answers) == len(verdicts):
        return answers
    settled, place = bytearray(verdicts), -1
    for answer in answers:
        settled[place := verdicts.index(_UNSURE, place + 1)] = answer
    return bytes(settled.partition(bytes([_UNSURE]))[0])


def matching(partitions: Iterable[Partition], query: Query, label: str) -> Iterable[Partition]:
    def wrapped(partition: Partition) -> Partition:
        if isinstance(partition, BsonPartition):
            return MatchingBson(partition, query, label)
        return Matching(partition, query, label)

    return Stream(map(wrapped, partitions), total_size(partitions)) if query.spec else partitions
