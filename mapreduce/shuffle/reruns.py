"""Run the start of a task's input again, to see whether the outcome depends on what came before."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Final, TypeVar, cast

from mapreduce.data.partitions import Batch, Partition, Wrapper
from mapreduce.data.pickling import ValuePickler
from mapreduce.functions.shipping.shared_state import Outcome
from mapreduce.native import Groups, with_attributes
from mapreduce.native.fields import Fields
from mapreduce.shuffle.runs import Part
from mapreduce.shuffle.tally import counting

if TYPE_CHECKING:
    from mapreduce.shuffle.tasks import Steps, Task

T = TypeVar("T")

_SAMPLE_SECONDS: Final = 0.03
_SLOW_SECONDS: Final = 1


class Rerun:
    """The first run takes as much input as it can do in a moment, and later ones take the same."""

    def __init__(self, source: Partition | Part, new_task: Callable[[ValuePickler], "Task"]):
        self.phase = "reduce" if isinstance(source, Part) else "map"
        self._source, self._new_task = source, new_task
        self._count: int | None = None

    def run(self, steps: "Steps", pickler: ValuePickler, is_doubled: bool) -> Outcome:
        task, digest = self._new_task(pickler), hashlib.sha256()
        try:
            with counting(task.tally):
                for block in self._blocks(steps, task, is_doubled):
                    digest.update(block)
        except Exception as error:
            return Outcome(type(error).__name__.encode(), Counter())
        counts = Counter({**task.tally.counters, "\0emit": task.tally.counts["emit"]})
        return Outcome(digest.digest(), counts)

    def _blocks(self, steps: "Steps", task: "Task", is_doubled: bool) -> Iterator[bytes]:
        if isinstance(self._source, Part):
            # Values too many for memory can be read only once, and only in their turn.
            groups = (each for each in task.groups(self._source) if type(each[1]) is list)
            sample = chain.from_iterable(self.sample(_stretches(groups)))
            yield from steps.reduce(cast(Groups, sample), task)
            return
        if isinstance(self._source, Wrapper):  # It says which of a job's inputs this is.
            sampled = _Sampled(self._source.partition, self, is_doubled)
            runs = steps.map(replace(self._source, partition=sampled), task)
        else:
            runs = steps.map(_Sampled(self._source, self, is_doubled), task)
        for run in runs:
            yield from run
            run.delete()

    def sample(self, items: Iterable[T]) -> Iterator[T]:
        if self._count is not None:
            yield from islice(items, self._count)
            return
        self._count, deadline = 0, time.monotonic() + _SLOW_SECONDS
        for item in items:
            self._count += 1
            yield item
            if time.monotonic() > deadline:
                return
            if self._count == 1:  # The first may have had to load a table.
                deadline = time.monotonic() + _SAMPLE_SECONDS


def _stretches(items: Iterable[T]) -> Iterator[list[T]]:
    """Each is reversed, so that no item meets the history that it had. They start short."""
    rest, size = iter(items), 2
    while stretch := list(islice(rest, size)):
        yield stretch[::-1]
        size = min(2 * size, 256)


@dataclass(frozen=True)
class _Sampled(Wrapper):
    rerun: Rerun
    is_doubled: bool

    def batches(self, fields: Fields) -> Iterator[Batch]:
        documents = (each for batch in self.partition.batches(fields) for each in batch.documents)
        for stretch in self.rerun.sample(_stretches(documents)):
            if self.is_doubled:
                stretch = [each for one in stretch for each in (with_attributes(one), one)]
            yield Batch.of(stretch)
