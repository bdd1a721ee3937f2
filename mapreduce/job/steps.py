"""A user's map, combine, reduce and finalize, as the steps of a shuffle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from mapreduce.data.partitions import BATCH_BYTES, Batch, Partition, Wrapper
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import JobError, Unstorable
from mapreduce.functions.kinds import FAILURES, Mapper, Pair, Reducer
from mapreduce.job.associativity import Rereduction
from mapreduce.job.misspellings import hints, is_present, paths_in
from mapreduce.native import Collector, Groups, with_attributes
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally, skipping
from mapreduce.shuffle.tasks import Task

_MAP_TASKS_TO_A_TRIAL = 8


class Results(Protocol):
    """Encodes final values into blocks, in the form that their destination takes."""

    def add(self, key: object, value: object) -> int:
        """Return the size of the block so far."""

    def take(self) -> bytes: ...


@dataclass(frozen=True)
class FromInput(Wrapper):
    """A partition of one of a job's several inputs."""

    number: int


@dataclass(frozen=True)
class Job:
    mappers: Sequence[Mapper]
    reducer: Reducer | None
    finalizer: Reducer | None
    combiner: Reducer | None
    results: Callable[[ValuePickler], Results]
    skips: bool
    rereduces: bool
    """Whether the combiner is the reducer, which must then be able to take its own output."""

    def map(self, partition: Partition, task: Task) -> list[Run]:
        number = partition.number if isinstance(partition, FromInput) else 0
        mapper, pairs, tally = self.mappers[number], task.collector(), task.tally
        unseen = {(number, path) for path in paths_in(mapper.fields)}
        with skipping(tally if self.skips else None):
            for batch in partition.batches(mapper.fields):
                tally.present |= {each for each in unseen if is_present(each[1], batch.documents)}
                unseen -= tally.present
                if task.settle and not tally.counts["input"] and batch.documents:
                    first, batch = batch.parted(1)
                    self._map_batch(mapper, first, pairs, tally)
                    task.settle()
                self._map_batch(mapper, batch, pairs, tally)
        tally.counts[f"input {number}"] = tally.counts["input"]
        tally.counts["emit"] += pairs.emitted
        runs = pairs.finish()
        if self.combiner is None:
            return runs
        groups: Iterable[Pair] = task.groups(Part(runs))
        if task.number % _MAP_TASKS_TO_A_TRIAL == 0:
            groups = self._tried(groups, task)
        # Combine over the whole partition, so that the result does not depend on where it spilled.
        return task.regrouped(runs, self.combiner.apply(groups))

    def _tried(self, groups: Iterable[Pair], task: Task) -> Iterable[Pair]:
        """Both sides try, since a small input's values meet only after the shuffle."""
        if not self.rereduces or (reducer := self.reducer) is None:
            return groups
        return Rereduction(
            lambda key, values: _only_value(reducer.apply([(key, values)])),
            lambda key, value: _only_value(self._finalized([(key, value)])),
            task.pickler,
        ).over(groups)

    def _map_batch(self, mapper: Mapper, batch: Batch, pairs: Collector, tally: Tally) -> None:
        tally.counts["input"] += len(batch.documents)
        for index, error, may_skip in mapper.map(batch.documents, pairs):
            is_skipped, failure = self.skips and may_skip, None
            if tally.wants_faults or not is_skipped:
                origin = batch.origin(index)
                failure = JobError.of(
                    error, "map", origin, hints=hints(mapper.fields, origin.document)
                )
                if not is_skipped:
                    raise failure
            tally.counts["failed"] += 1
            tally.skip(failure)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        results, count = self.results(task.pickler), 0
        tried = self._tried(groups, task)
        pairs = self.reducer.apply(tried) if self.reducer else _each_pair(groups)
        add = results.add
        for key, value in self._finalized(pairs):
            try:
                size = add(key, value)
            except Unstorable:
                raise
            except FAILURES as error:
                raise JobError.of(
                    error, "finalize" if self.finalizer else "reduce", key=key
                ) from error
            count += 1
            if size >= BATCH_BYTES:
                yield results.take()
        yield results.take()
        task.tally.counts.update(reduce=count if self.reducer else 0, output=count)

    def fold(self, key: object, old: object, new: object) -> object:
        """The value for a key that meets an earlier job's result."""
        assert self.reducer
        return _only_value(self._finalized(self.reducer.apply([(key, [old, new])])))

    def _finalized(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        if self.finalizer is None:
            return pairs
        return self.finalizer.apply((key, with_attributes(value)) for key, value in pairs)


def _only_value(pairs: Iterable[Pair]) -> object:
    [(_, value)] = pairs
    return value


def _each_pair(groups: Groups) -> Iterable[Pair]:
    return ((key, value) for key, values in groups for value in values)
