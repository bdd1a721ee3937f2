"""A user's map, combine, reduce and finalize, as the steps of a shuffle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import length_hint
from typing import Any, Protocol

from mapreduce.errors import JobError, Unstorable
from mapreduce.fields import Fields
from mapreduce.misspellings import hints, is_present, paths_in
from mapreduce.native import Collector, Groups, with_attributes
from mapreduce.partitions import BATCH_BYTES, Batch, Partition
from mapreduce.pickling import ValuePickler
from mapreduce.runs import Part, Run
from mapreduce.tally import Tally, skipping
from mapreduce.tasks import Task

Map = Callable[[Any], Any]
Reduce = Callable[[Any, Any], Any]

_FAILURES = (Exception, SystemExit)


class Results(Protocol):
    """Encodes final values into blocks, in the form that their destination takes."""

    def add(self, key: Any, value: Any) -> int:
        """Return the size of the block so far."""

    def take(self) -> bytes: ...


@dataclass(frozen=True)
class Input:
    mapper: Map
    fields: Fields


@dataclass(frozen=True)
class FromInput:
    """A partition of one of a job's several inputs."""

    number: int
    partition: Partition

    @property
    def size(self) -> int:
        return self.partition.size

    def batches(self, fields: Fields) -> Iterator[Batch]:
        return self.partition.batches(fields)

    def portable(self) -> Partition:
        return replace(self, partition=self.partition.portable())


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Input]
    reducer: Reduce | None
    finalizer: Reduce | None
    combiner: Reduce | None
    results: Callable[[ValuePickler], Results]
    skips: bool

    def map(self, partition: Partition, task: Task) -> list[Run]:
        number = partition.number if isinstance(partition, FromInput) else 0
        own, pairs, tally = self.inputs[number], task.collector(), task.tally
        unseen = {(number, path) for path in paths_in(own.fields)}
        with skipping(tally if self.skips else None):
            for batch in partition.batches(own.fields):
                tally.present |= {each for each in unseen if is_present(each[1], batch.documents)}
                unseen -= tally.present
                self._map_batch(own, batch, pairs, tally)
        tally.counts[f"input {number}"] = tally.counts["input"]
        tally.counts["emit"] += pairs.emitted
        runs = pairs.finish()
        return _combined(self.combiner, runs, task) if self.combiner else runs

    def _map_batch(self, own: Input, batch: Batch, pairs: Collector, tally: Tally) -> None:
        def failure(error: BaseException) -> JobError:
            origin = batch.origin(len(batch.documents) - length_hint(waiting) - 1)
            return JobError.of(error, "map", origin, hints=hints(own.fields, origin.document))

        waiting = iter(batch.documents)
        tally.counts["input"] += len(batch.documents)
        while length_hint(waiting):
            try:
                pairs.map_each(own.mapper, waiting)
            except _FAILURES as error:
                pairs.check()
                if not self.skips:
                    raise failure(error) from error
                tally.counts["failed"] += 1
                tally.skip(failure(error) if tally.wants_faults else None)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        results, count = self.results(task.pickler), 0
        reducer, finalizer, add, own_key = self.reducer, self.finalizer, results.add, groups.key
        for key, value in groups if reducer else _each_pair(groups):
            phase = "reduce"
            try:
                if reducer:
                    value = reducer(key, value)
                if finalizer:
                    phase = "finalize"
                    value = finalizer(own_key(), with_attributes(value))
                size = add(own_key(), value)
            except Unstorable:
                raise
            except _FAILURES as error:
                raise JobError.of(error, phase, key=own_key()) from error
            count += 1
            if size >= BATCH_BYTES:
                yield results.take()
        yield results.take()
        task.tally.counts.update(reduce=count if reducer else 0, output=count)

    def fold(self, key: Any, old: Any, new: Any) -> Any:
        """The value for a key that meets an earlier job's result."""
        assert self.reducer
        phase = "reduce"
        try:
            value = self.reducer(with_attributes(key), [old, new])
            if self.finalizer:
                phase = "finalize"
                value = self.finalizer(with_attributes(key), with_attributes(value))
        except _FAILURES as error:
            raise JobError.of(error, phase, key=key) from error
        return value


def _each_pair(groups: Groups) -> Iterator[tuple[Any, Any]]:
    return ((key, value) for key, values in groups for value in values)


def _combined(combiner: Reduce, runs: list[Run], task: Task) -> list[Run]:
    """Combine over the whole partition, so that the result does not depend on where it spilled."""
    pairs = task.collector()
    groups = task.groups(Part(runs))
    for key, values in groups:
        try:
            pairs.add(groups.key(), combiner(key, values))
        except _FAILURES as error:
            pairs.check()
            raise JobError.of(error, "combine", key=groups.key()) from error
    for run in runs:
        run.delete()
    return pairs.finish()
