"""The two tasks of a shuffle, which an executor may run anywhere, and more than once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from mapreduce.data.partitions import Interrupted, Partition
from mapreduce.data.pickling import ValuePickler
from mapreduce.functions.shipping.parcels import Parcel
from mapreduce.native import Collector, Groups
from mapreduce.shuffle.reruns import Rerun
from mapreduce.shuffle.runs import Part, Run, Scratch
from mapreduce.shuffle.spooled_values import SpooledValues
from mapreduce.shuffle.tally import Tally, counting

TRIES = 3
_LEAST_ROOM_FOR_VALUES = 256 * 1024


@dataclass(frozen=True)
class Task:
    """What one task has to work with."""

    scratch: Scratch
    pickler: ValuePickler
    number: int
    """Its place among the tasks of its phase."""
    settle: Callable[[], None] | None
    """To be called after the first document, if this copy of the functions has mapped none."""
    tally: Tally = field(default_factory=Tally)

    def collector(self) -> Collector:
        # Sorting a log takes up to three times its size again.
        return Collector(self.scratch.store_sorted, self.scratch.memory // 5, self.pickler)

    def groups(self, part: Part) -> Groups:
        room = max(self.scratch.memory // 2, _LEAST_ROOM_FOR_VALUES)
        spool = partial(SpooledValues, self.scratch, self.pickler)
        return Groups(part.runs, part.low, part.high, room, self.pickler, spool)


def in_input_order(blocks: Iterable[bytes], task: Task) -> list[Run]:
    """For a map with nothing to group: key its blocks so that they come out as they went in."""
    pairs = task.collector()
    for index, block in enumerate(blocks):
        pairs.add([task.number, index], block)
    return pairs.finish()


class Steps(Protocol):
    """What happens on either side of a shuffle."""

    def map(self, partition: Partition, task: Task) -> list[Run]:
        """Turn a partition into pairs, through a collector of the task's."""

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        """Turn a range of keys into blocks of output."""


class Output(NamedTuple):
    blocks: Iterator[bytes]
    """What the reduce tasks wrote, in key order."""
    tally: Tally


Done = tuple[list[Run], Tally]


def map_task(parcel: Parcel[Steps], scratch: Scratch, number: int, partition: Partition) -> Done:
    with parcel.open() as (steps, pickler):
        for _ in range(TRIES):
            task = Task(scratch, pickler, number, parcel.first_document_hook())
            try:
                with counting(task.tally):
                    runs = steps.map(partition, task)
            except Interrupted as interruption:
                cause = interruption.__cause__ or interruption
            else:
                parcel.check(task.tally, Rerun(partition, partial(_rerun_task, task)))
                return runs, task.tally
    cause.add_note(f"Reading broke off {TRIES} times, and the job wrote nothing.")
    raise cause


def reduce_task(parcel: Parcel[Steps], scratch: Scratch, number: int, part: Part) -> Done:
    with parcel.open() as (steps, pickler):
        task = Task(scratch, pickler, number, None)
        with counting(task.tally):
            run = scratch.store(steps.reduce(task.groups(part), task))
    parcel.check(task.tally, Rerun(part, partial(_rerun_task, task)))
    return [run], task.tally


def finish_checks(parcel: Parcel[Steps]) -> Done:
    """Each process that has run a phase's tasks ends the phase with this."""
    parcel.check(tally := Tally(), None)
    return [], tally


def _rerun_task(task: Task, pickler: ValuePickler) -> Task:
    return Task(task.scratch, pickler, task.number, settle=None)
