"""mongodump's `.bson`: documents end to end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from bson.errors import InvalidBSON

from docstore.backends.files.contents import File
from docstore.backends.files.native import after_last_bson
from docstore.backends.files.stretches import StretchPartition, skimmed
from mapreduce.data.partitions import BsonPartition, Piece, pieces_of
from mapreduce.errors import BadInput
from mapreduce.native import read_bson
from mapreduce.native.fields import Fields

_SKIMMED_BYTES = 256 * 1024  # This much stays in a core's cache.


@dataclass(frozen=True)
class BsonStretch(StretchPartition, BsonPartition):
    def pieces(self, fields: Fields) -> Iterator[Piece]:
        return pieces_of(self.stretch.read())

    def located(self, error: InvalidBSON) -> Exception:
        data, offset = self.stretch.read(), 0
        try:
            while offset < len(data):
                size = max(5, int.from_bytes(data[offset : offset + 4], "little"))
                read_bson(data[offset : offset + size])
                offset += size
        except InvalidBSON as found:
            return BadInput(self.stretch.place(offset), f"{found}; dump the collection again")
        return error


def _last_document_end(stream: IO[bytes], start: int, stop: int) -> int:
    reach = _SKIMMED_BYTES
    while True:
        stream.seek(start)
        whole = after_last_bson(stream.read(min(reach, stop - start)))
        if start + reach >= stop:
            return start + whole
        start, reach = start + whole, reach if whole else 2 * reach


def bson_partitions(file: File) -> Iterator[BsonStretch]:
    return map(BsonStretch, skimmed(file, _last_document_end, after_last_bson))
