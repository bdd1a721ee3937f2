"""A user's map, combine, reduce and finalize, as the steps of a shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import Any, Protocol

from mapreduce.errors import JobError, Origin, Unstorable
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
class Job:
    mapper: Map
    reducer: Reduce
    finalizer: Reduce | None
    combiner: Reduce | None
    fields: Fields
    results: Callable[[ValuePickler], Results]
    skips: bool

    def map(self, partition: Partition, task: Task) -> list[Run]:
        pairs, tally = task.collector(), task.tally
        unseen = set(paths_in(self.fields))
        with skipping(tally if self.skips else None):
            for batch in partition.batches(self.fields):
                tally.present |= {path for path in unseen if is_present(path, batch.documents)}
                unseen -= tally.present
                self._map_batch(batch, pairs, tally)
        tally.counts["emit"] += pairs.emitted
        runs = pairs.finish()
        return _combined(self.combiner, runs, task) if self.combiner else runs

    def _map_batch(self, batch: Batch, pairs: Collector, tally: Tally) -> None:
        waiting = iter(batch.documents)
        tally.counts["input"] += len(batch.documents)
        while length_hint(waiting):
            try:
                pairs.map_each(self.mapper, waiting)
            except _FAILURES as error:
                pairs.check()
                index = len(batch.documents) - length_hint(waiting) - 1
                if not self.skips:
                    raise self._failure(error, batch.origin(index)) from error
                tally.counts["failed"] += 1
                tally.skip(
                    self._failure(error, batch.origin(index)) if tally.wants_faults else None
                )

    def _failure(self, error: BaseException, origin: Origin) -> JobError:
        return JobError.of(error, "map", origin, hints=hints(self.fields, origin.document))

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        results = self.results(task.pickler)
        reducer, finalizer, add, own_key = self.reducer, self.finalizer, results.add, groups.key
        for key, values in groups:
            phase = "reduce"
            try:
                value = reducer(key, values)
                if finalizer:
                    phase = "finalize"
                    value = finalizer(own_key(), with_attributes(value))
                size = add(own_key(), value)
            except Unstorable:
                raise
            except _FAILURES as error:
                raise JobError.of(error, phase, key=own_key()) from error
            del values  # Before the next key's are decoded.
            if size >= BATCH_BYTES:
                yield results.take()
        yield results.take()
        task.tally.counts.update(reduce=groups.count, output=groups.count)

    def fold(self, key: Any, old: Any, new: Any) -> Any:
        """The value for a key that meets an earlier job's result."""
        phase = "reduce"
        try:
            value = self.reducer(with_attributes(key), [old, new])
            if self.finalizer:
                phase = "finalize"
                value = self.finalizer(with_attributes(key), with_attributes(value))
        except _FAILURES as error:
            raise JobError.of(error, phase, key=key) from error
        return value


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
