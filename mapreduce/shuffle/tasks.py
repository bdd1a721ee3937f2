"""The two tasks of a shuffle, which an executor may run anywhere, and more than once."""

import decimal
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from mapreduce.data.partitions import Interrupted, Partition
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import JobError
from mapreduce.native import Collector, Groups
from mapreduce.native.scalars import DECIMAL128
from mapreduce.shuffle.runs import Part, Run, Scratch
from mapreduce.shuffle.spooled_values import SpooledValues
from mapreduce.shuffle.tally import Tally, counting

TRIES = 3
_MOST_READ_AT_ONCE = 256 * 1024
_LEAST_ROOM_FOR_VALUES = 256 * 1024


class NeedsInterpreter(Exception):
    """A task that began on a thread must start again where the user's functions can run."""


class Check(Protocol):
    def __call__(self, will_interpret: bool = False) -> None:
        """Compiled steps call this now and then, and before they hand anything back."""


@dataclass(frozen=True)
class Task:
    """What one task has to work with."""

    scratch: Scratch
    pickler: ValuePickler
    number: int
    """Its place among the tasks of its phase."""
    settle: Callable[[], None] | None = None
    """Call this after the first document. It is None if the functions have had one already."""
    tally: Tally = field(default_factory=Tally)
    check: Check = lambda will_interpret=False: None

    def collector(self) -> Collector:
        # The log gets a fifth of the memory, since sorting it takes three times its size again.
        return Collector(self.scratch.store_sorted, self.scratch.memory // 5, self.pickler)

    def groups(self, part: Part, room: int | None = None) -> Groups:
        room = max(room or self.scratch.memory // 2, _LEAST_ROOM_FOR_VALUES)
        spool = partial(SpooledValues, self.scratch, self.pickler)
        # Reading many blocks at once is quicker, as long as all the runs' blocks fit together.
        size = min(self.scratch.memory // 16 // (len(part.runs) or 1), _MOST_READ_AT_ONCE)
        runs = [run.in_blocks_of(size) for run in part.runs]
        return Groups(runs, part.low, part.high, room, self.pickler, spool)

    def regrouped(self, runs: list[Run], pairs: Iterable[tuple[object, object]]) -> list[Run]:
        """Replace a map task's `runs` with `pairs`, which are made from those runs' groups."""
        collector = self.collector()
        for key, value in pairs:
            try:
                collector.add(key, value)
            except Exception as error:
                collector.check()
                raise JobError.of(error, "combine", key=key) from error
        for run in runs:
            run.delete()
        return collector.finish()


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


class CompiledSteps(Steps, Protocol):
    def is_compiled(self, each: Partition | Part) -> bool:
        """Whether this input's task may need no interpreter. Such partitions can be bundled."""

    def for_a_thread(self, each: Partition | Part) -> Partition | Part | None:
        """Such an input as a thread is to have it, if a thread can."""


class Output(NamedTuple):
    blocks: Iterator[bytes]
    """What the reduce tasks wrote, in key order."""
    tally: Tally


class Done(NamedTuple):
    """What a task has written and counted."""

    runs: list[Run]
    tally: Tally


class Parcel:
    """A shuffle's steps, packed for wherever its tasks run.

    This one is for steps of our own. Those with a user's functions in them need a subclass.
    """

    has_functions = False
    compiled: CompiledSteps | None = None
    """The steps as they stand in this process, if threads may run some of their tasks."""
    receive: Callable[[Run], None] | None = None
    """An executor may pass each run of output to this as it comes, in place of keeping it."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._decimals = steps, decimal.getcontext().copy()
        self.pickler = ValuePickler([])
        """Reads values back in the process that made the parcel."""

    @contextmanager
    def open(self) -> Iterator[tuple[Steps, ValuePickler]]:
        """The steps, ready to run, and the pickler for their values."""
        with self._decimal_context():
            yield self._steps, self.pickler

    def _decimal_context(self) -> AbstractContextManager[object]:
        """The caller's rounding and traps, with the precision of BSON's decimals."""
        return decimal.localcontext(self._decimals, prec=DECIMAL128.prec)

    def check(self, will_interpret: bool = False) -> None:
        """Nothing stops a task here, but any call lets the interpreter act on Ctrl-C."""

    def first_document_hook(self) -> Callable[[], None] | None:
        """What to call once the functions have had their one chance to set anything up."""

    def after_task(self, task: Task, source: Partition | Part) -> None:
        """Refuse functions that carry state, or note in the task's tally that this was put off."""

    def end_phase(self) -> Done:
        """Each process that has run a phase's tasks calls this, for the checks that it put off."""
        return Done([], Tally())

    def refuse_alterations(self) -> None:
        """For a reduce that has run outside any task: the checks that need no input."""

    def restore_cause(self, error: JobError) -> None:
        """Give an error its `__cause__` back, if it lost that on its way from a worker."""


def map_task(parcel: Parcel, scratch: Scratch, number: int, partition: Partition) -> Done:
    with parcel.open() as (steps, pickler):
        for _ in range(TRIES):
            task = Task(scratch, pickler, number, parcel.first_document_hook(), check=parcel.check)
            try:
                with counting(task.tally):
                    runs = steps.map(partition, task)
            except Interrupted as interruption:
                cause = interruption.__cause__ or interruption
            else:
                parcel.after_task(task, partition)
                return Done(runs, task.tally)
    cause.add_note(f"Reading broke off {TRIES} times, and the job wrote nothing.")
    raise cause


def reduce_task(parcel: Parcel, scratch: Scratch, number: int, part: Part) -> Done:
    with parcel.open() as (steps, pickler):
        task = Task(scratch, pickler, number, check=parcel.check)
        with counting(task.tally):
            run = scratch.store(steps.reduce(task.groups(part), task))
        parcel.after_task(task, part)
    return Done([run], task.tally)
