"""Documents on their way between stages, as blocks of bytes in the engine's own encoding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

from docstore.language.values import Doc
from mapreduce.data.cutting import gathered
from mapreduce.data.partitions import BATCH_BYTES, Batch
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.native import read_values, write_values
from mapreduce.native.fields import Fields

_PARTITION_BYTES = 2 * 1024 * 1024


def blocks_of(documents: Iterable[Doc]) -> Iterator[bytes]:
    return write_values(documents, PLAIN_PICKLER, BATCH_BYTES)


def documents_in(blocks: Iterable[bytes], plain: bool = False) -> Iterator[Doc]:
    return chain.from_iterable(read_values(block, PLAIN_PICKLER, plain) for block in blocks)


@dataclass(frozen=True)
class Blocks:
    """A partition of the documents between two legs."""

    blocks: list[bytes]
    size: int

    def batches(self, fields: Fields) -> Iterator[Batch]:
        return (Batch.of(read_values(block, PLAIN_PICKLER)) for block in self.blocks)

    def portable(self) -> Self:
        return self


def partition_blocks(blocks: Iterable[bytes]) -> Iterator[Blocks]:
    return (Blocks(each, sum(map(len, each))) for each in gathered(blocks, _PARTITION_BYTES))
