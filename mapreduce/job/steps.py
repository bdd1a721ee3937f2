"""A user's map, combine, reduce and finalize, as the steps of a shuffle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any, Protocol

from mapreduce.data.partitions import BATCH_BYTES, Batch, Partition, Wrapper
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import JobError, Unstorable
from mapreduce.functions.javascript.runtime import Source
from mapreduce.functions.javascript.scripts import Script
from mapreduce.job.associativity import Trial
from mapreduce.job.misspellings import hints, is_present, paths_in
from mapreduce.native import Collector, Document, Groups, with_attributes
from mapreduce.native.fields import Fields
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally, skipping
from mapreduce.shuffle.tasks import Task

Map = Callable[[Any], Any] | str | Source
Reduce = Callable[[Any, Any], Any] | str | Source
"""A string, or a `bson.Code`, is JavaScript."""

_Reducer = Callable[[Any, Any], Any] | Script
_Pairs = Iterable[tuple[Any, Any]]

_FAILURES = (Exception, SystemExit)
_MAP_TASKS_TO_A_TRIAL = 8


class Results(Protocol):
    """Encodes final values into blocks, in the form that their destination takes."""

    def add(self, key: Any, value: Any) -> int:
        """Return the size of the block so far."""

    def take(self) -> bytes: ...


@dataclass(frozen=True)
class Input:
    mapper: Callable[[Any], Any] | Script
    fields: Fields


@dataclass(frozen=True)
class FromInput(Wrapper):
    """A partition of one of a job's several inputs."""

    number: int


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Input]
    reducer: _Reducer | None
    finalizer: _Reducer | None
    combiner: _Reducer | None
    results: Callable[[ValuePickler], Results]
    skips: bool
    rereduces: bool
    """Whether the combiner is the reducer, which must then be able to take its own output."""

    def map(self, partition: Partition, task: Task) -> list[Run]:
        number = partition.number if isinstance(partition, FromInput) else 0
        own, pairs, tally = self.inputs[number], task.collector(), task.tally
        unseen = {(number, path) for path in paths_in(own.fields)}
        with skipping(tally if self.skips else None):
            for batch in partition.batches(own.fields):
                tally.present |= {each for each in unseen if is_present(each[1], batch.documents)}
                unseen -= tally.present
                if task.settle and not tally.counts["input"] and batch.documents:
                    first, batch = batch.parted(1)
                    self._map_batch(own, first, pairs, tally)
                    task.settle()
                self._map_batch(own, batch, pairs, tally)
        tally.counts[f"input {number}"] = tally.counts["input"]
        tally.counts["emit"] += pairs.emitted
        runs = pairs.finish()
        if self.combiner is None:
            return runs
        groups: _Pairs = task.groups(Part(runs))
        if task.number % _MAP_TASKS_TO_A_TRIAL == 0:
            groups = self._tried(groups, task)
        return _combined(self.combiner, groups, runs, task)

    def _tried(self, groups: _Pairs, task: Task) -> _Pairs:
        """Both sides try, since a small input's values meet only after the shuffle."""
        if not self.rereduces or (reducer := self.reducer) is None:
            return groups
        return Trial(
            lambda key, values: _only_value(_applied(reducer, "reduce", [(key, values)])),
            lambda key, value: _only_value(self._finalized([(key, value)])),
            task.pickler,
        ).over(groups)

    def _map_batch(self, own: Input, batch: Batch, pairs: Collector, tally: Tally) -> None:
        tally.counts["input"] += len(batch.documents)
        for index, error, may_skip in _failures(own.mapper, batch.documents, pairs):
            is_skipped, failure = self.skips and may_skip, None
            if tally.wants_faults or not is_skipped:
                origin = batch.origin(index)
                failure = JobError.of(
                    error, "map", origin, hints=hints(own.fields, origin.document)
                )
                if not is_skipped:
                    raise failure
            tally.counts["failed"] += 1
            tally.skip(failure)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        results, count = self.results(task.pickler), 0
        tried = self._tried(groups, task)
        pairs = _applied(self.reducer, "reduce", tried) if self.reducer else _each_pair(groups)
        add = results.add
        for key, value in self._finalized(pairs):
            try:
                size = add(key, value)
            except Unstorable:
                raise
            except _FAILURES as error:
                raise JobError.of(
                    error, "finalize" if self.finalizer else "reduce", key=key
                ) from error
            count += 1
            if size >= BATCH_BYTES:
                yield results.take()
        yield results.take()
        task.tally.counts.update(reduce=count if self.reducer else 0, output=count)

    def fold(self, key: Any, old: Any, new: Any) -> Any:
        """The value for a key that meets an earlier job's result."""
        assert self.reducer
        return _only_value(self._finalized(_applied(self.reducer, "reduce", [(key, [old, new])])))

    def _finalized(self, pairs: _Pairs) -> _Pairs:
        if self.finalizer is None:
            return pairs
        return _applied(self.finalizer, "finalize", ((k, with_attributes(v)) for k, v in pairs))


def _failures(
    mapper: Callable[[Any], Any] | Script, documents: list[Document], pairs: Collector
) -> Iterator[tuple[int, BaseException, bool]]:
    """Map the documents. For each that fails, yield its index, why, and whether one may go on."""
    if isinstance(mapper, Script):
        for emitted, index, failure, is_fatal in mapper.calls(documents):
            deque(map(pairs.add, emitted[::2], emitted[1::2]), 0)
            if failure:
                yield index, failure, not is_fatal
        return
    waiting = iter(documents)
    while length_hint(waiting):
        try:
            pairs.map_each(mapper, waiting)
        except _FAILURES as error:
            pairs.check()
            yield len(documents) - length_hint(waiting) - 1, error, True


def _applied(function: _Reducer, phase: str, pairs: _Pairs) -> Iterator[tuple[Any, Any]]:
    if isinstance(function, Script):
        yield from function.applied(phase, pairs)
        return
    for key, value in pairs:
        try:
            # It gets a copy of a key that it could change.
            value = function(key if type(key) is str else with_attributes(key), value)
        except _FAILURES as error:
            raise JobError.of(error, phase, key=key) from error
        yield key, value


def _only_value(pairs: _Pairs) -> Any:
    [(_, value)] = pairs
    return value


def _each_pair(groups: Groups) -> _Pairs:
    return ((key, value) for key, values in groups for value in values)


def _combined(combiner: _Reducer, groups: _Pairs, runs: list[Run], task: Task) -> list[Run]:
    """Combine over the whole partition, so that the result does not depend on where it spilled."""
    pairs = task.collector()
    for key, value in _applied(combiner, "combine", groups):
        try:
            pairs.add(key, value)
        except _FAILURES as error:
            pairs.check()
            raise JobError.of(error, "combine", key=key) from error
    for run in runs:
        run.delete()
    return pairs.finish()
