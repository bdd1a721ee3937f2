"""A streaming job as the steps of a shuffle."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

from mapreduce.data.cutting import joined
from mapreduce.data.partitions import BATCH_BYTES
from mapreduce.functions.streaming.commands import Command
from mapreduce.functions.streaming.keys import KeyFields
from mapreduce.functions.streaming.pairs import LineFormat, Pair, lines_of
from mapreduce.functions.streaming.properties import as_variables
from mapreduce.native import Groups
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tasks import Task, in_input_order

Reducer = Callable[[Iterator[Iterator[Pair]], Task], Generator[Pair]]
"""Is given the pairs in order, in groups of keys that compare as equal."""


@dataclass(frozen=True)
class Mapper:
    command: Command | None
    """With none, it is Hadoop's IdentityMapper."""
    keyed_input: LineFormat | None
    """How to cut the input's lines, if they hold keys."""
    input_separator: bytes
    output: LineFormat

    def __call__(self, split: Any, task: Task) -> Generator[Pair]:
        data = split.data()
        input_lines = chain.from_iterable(map(bytes.splitlines, data))
        if self.command is None:
            yield from (self.keyed_input or self.output).pairs(input_lines)
            return
        if self.keyed_input:
            data = lines_of(self.keyed_input.pairs(input_lines), self.input_separator)
        source = {
            "mapreduce.map.input.file": split.path,
            "mapreduce.map.input.start": split.stretch.start,
            "mapreduce.map.input.length": split.size,
        }
        variables = as_variables(source) | _task_variables(task, is_map=True)
        with closing(self.command.filter(data, task, variables)) as lines:
            yield from self.output.pairs(lines)


@dataclass(frozen=True)
class CommandReducer:
    command: Command
    input_separator: bytes
    output: LineFormat

    def __call__(self, groups: Iterator[Iterator[Pair]], task: Task) -> Generator[Pair]:
        if (first := next(groups, None)) is None:
            return  # Hadoop leaves a part with no keys empty, whatever the command would write.
        data = lines_of(chain(first, chain.from_iterable(groups)), self.input_separator)
        variables = _task_variables(task, is_map=self.command.phase == "combine")
        with closing(self.command.filter(data, task, variables)) as lines:
            yield from self.output.pairs(lines)


def identity_reducer(groups: Iterator[Iterator[Pair]], task: Task) -> Generator[Pair]:
    yield from chain.from_iterable(groups)


def _task_variables(task: Task, is_map: bool) -> dict[str, str]:
    name = f"local_0001_{'m' if is_map else 'r'}_{task.number:06}"
    return as_variables(
        {
            "mapreduce.job.id": "job_local_0001",
            "mapreduce.task.id": f"task_{name}",
            "mapreduce.task.attempt.id": f"attempt_{name}_0",
            "mapreduce.task.ismap": str(is_map).lower(),
            "mapreduce.task.partition": task.number,
        }
    )


@dataclass(frozen=True)
class Streaming:
    """Each block of its output is a pickled dict from a part's number to some lines."""

    mapper: Mapper
    combiner: Reducer | None
    reducer: Reducer
    parts: int
    """With none, the lines keep the input's order."""
    hash: Callable[[bytes], int]
    order: KeyFields
    output_separator: bytes

    @property
    def cuts(self) -> list[bytes]:
        """One process reduces a whole part, so that it may write a total at the end."""
        return [number.to_bytes(2) for number in range(1, self.parts)]

    def map(self, partition: Any, task: Task) -> list[Run]:
        with closing(self.mapper(partition, task)) as pairs:
            if not self.parts:
                return in_input_order(self._blocks(pairs), task)
            runs = self._sorted(pairs, task)
        if self.combiner is None:
            return runs
        with closing(self.combiner(_grouped(task.groups(Part(runs))), task)) as pairs:
            return self._sorted(pairs, task)

    def _sorted(self, pairs: Iterable[Pair], task: Task) -> list[Run]:
        collector, parts = task.collector(), self.parts
        for key, value in pairs:
            part = self.hash(key) % parts if parts > 1 else 0
            # Neither holds a newline, since both came from one line.
            collector.add_encoded(part.to_bytes(2) + self.order.sortable(key), key + b"\n" + value)
        return collector.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        if self.parts:
            blocks = self._blocks(self.reducer(_grouped(groups), task))
        else:
            blocks = chain.from_iterable(values for _, values in groups)
        return (pickle.dumps({task.number: block}) for block in blocks)

    def _blocks(self, pairs: Iterable[Pair]) -> Iterator[bytes]:
        return joined(lines_of(pairs, self.output_separator), BATCH_BYTES)


def _grouped(groups: Groups) -> Iterator[Iterator[Pair]]:
    return ((each.partition(b"\n")[::2] for each in values) for _, values in groups)
