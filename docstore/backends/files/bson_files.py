"""mongodump's `.bson`: documents end to end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

from bson.errors import InvalidBSON

from docstore.backends.files.contents import File
from docstore.backends.files.native import after_last_bson, doubtful_bson
from docstore.backends.files.stretches import StretchPartition, skimmed
from mapreduce.data.partitions import BsonPartition, Piece, pieces_of
from mapreduce.native import read_bson
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import is_skipping, reject

_SKIMMED_BYTES = 256 * 1024  # This much stays in a core's cache.


@dataclass(frozen=True)
class BsonStretch(StretchPartition, BsonPartition):
    def pieces(self, fields: Fields) -> Iterator[Piece]:
        data = self.stretch.read()
        # A reader finds damage only in the fields that it reads, and cannot go on from there.
        return pieces_of(self._without_damage(data) if is_skipping() else data)

    def located(self, error: InvalidBSON) -> Exception:
        damage = _damage_in(self.stretch.read())
        return next((self.stretch.fault(start, cause) for start, _, cause in damage), error)

    def _without_damage(self, data: bytes) -> bytes:
        kept, sound_from = [], 0
        for start, end, cause in _damage_in(data):
            if end is None:
                raise self.stretch.fault(start, cause)
            reject(partial(self.stretch.fault, start, cause))
            kept.append(data[sound_from:start])
            sound_from = end
        return b"".join([*kept, data[sound_from:]])


def _damage_in(data: bytes) -> Iterator[tuple[int, int | None, str]]:
    """Where each damaged document starts, where it ends if its length is sound, and the cause."""
    for start, end in doubtful_bson(data):
        try:
            read_bson(data[start:end])
        except InvalidBSON as error:
            yield start, end, f"{error}; dump the collection again"


def _last_document_end(stream: IO[bytes], start: int, stop: int) -> int:
    reach = _SKIMMED_BYTES
    while True:
        stream.seek(start)
        whole = after_last_bson(stream.read(min(reach, stop - start)))
        if start + reach >= stop:
            return start + whole
        start, reach = start + whole, reach if whole else 2 * reach


def bson_partitions(file: File) -> Iterator[BsonStretch]:
    file.refuse_other_kinds("bson")
    return map(BsonStretch, skimmed(file, _last_document_end, after_last_bson))
