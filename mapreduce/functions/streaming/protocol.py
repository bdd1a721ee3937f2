"""Hadoop Streaming's protocol, as the steps of a shuffle."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

from mapreduce.data.partitions import BATCH_BYTES, joined
from mapreduce.functions.streaming.commands import Command
from mapreduce.native import Groups
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tasks import Task, in_input_order

MOST_PARTS = 10_000


def part_for(key: bytes, parts: int) -> int:
    """The same in every process, which `hash` is not."""
    return zlib.crc32(key) % parts


@dataclass(frozen=True)
class Streaming:
    """Its blocks are pickled dicts from the number of a part to some of its lines."""

    mapper: Command
    combiner: Command | None
    reducer: Command | None
    parts: int
    """With none, the lines keep the input's order."""

    @property
    def cuts(self) -> list[bytes]:
        """One process reduces a whole part, so that it may write a total at the end."""
        return [number.to_bytes(2) for number in range(1, self.parts)]

    def map(self, partition: Any, task: Task) -> list[Run]:
        names = dict.fromkeys(["mapreduce_map_input_file", "map_input_file"], str(partition.path))
        with closing(self.mapper.filter(partition.data(), task, **names)) as lines:
            if not self.parts:
                return in_input_order(joined(lines, BATCH_BYTES), task)
            runs = self._sorted(lines, task)
        if self.combiner is None:
            return runs
        with closing(self.combiner.filter(_lines(task.groups(Part(runs))), task)) as lines:
            return self._sorted(lines, task)

    def _sorted(self, lines: Iterable[bytes], task: Task) -> list[Run]:
        pairs, parts = task.collector(), self.parts
        for line in lines:
            key = line[: line.find(b"\t")]  # With no tab, all but the line's end.
            pairs.add_encoded(part_for(key, parts).to_bytes(2) + key, line)
        return pairs.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        lines = _lines(groups)
        if self.reducer:
            lines = self.reducer.filter(lines, task)
        return (pickle.dumps({task.number: block}) for block in joined(lines, BATCH_BYTES))


def _lines(groups: Groups) -> Iterator[bytes]:
    return chain.from_iterable(lines for _, lines in groups)
