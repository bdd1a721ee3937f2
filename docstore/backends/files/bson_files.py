"""mongodump's `.bson`: documents end to end."""

from collections.abc import Iterator
from dataclasses import dataclass

from bson.errors import InvalidBSON

from docstore.backends.files.native import after_last_bson
from docstore.backends.files.stretches import File, StretchPartition, skimmed
from mapreduce.errors import BadInput
from mapreduce.native import read_bson, split_bson
from mapreduce.partitions import BATCH_BYTES, BsonPartition


@dataclass(frozen=True)
class BsonStretch(StretchPartition, BsonPartition):
    def pieces(self) -> Iterator[bytes]:
        yield from split_bson(self.stretch.read(), BATCH_BYTES)

    def located(self, error: InvalidBSON) -> Exception:
        data, offset = self.stretch.read(), 0
        try:
            while offset < len(data):
                size = max(5, int.from_bytes(data[offset : offset + 4], "little"))
                read_bson(data[offset : offset + size])
                offset += size
        except InvalidBSON as found:
            error = found
        return BadInput(self.stretch.place(offset), f"{error}; dump the collection again")


def bson_partitions(file: File) -> Iterator[BsonStretch]:
    return map(BsonStretch, skimmed(file, after_last_bson, after_last_bson))
