"""A user's map, combine, reduce and finalize, as the steps of a shuffle."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from mapreduce.data.partitions import (
    BATCH_BYTES,
    PIECE_BYTES,
    Batch,
    Bundle,
    Partition,
    Piece,
    Wrapper,
    encoded,
)
from mapreduce.data.pickling import PLAIN_PICKLER, ValuePickler
from mapreduce.data.tags import Replay
from mapreduce.errors import JobError, Origin, Unstorable
from mapreduce.functions.compiled.programs import Compiled, Reduced
from mapreduce.functions.kinds import FAILURES, Mapper, Pair, Reducer
from mapreduce.job.associativity import Rereduction
from mapreduce.job.misspellings import hints, is_in, paths_in
from mapreduce.job.plans import Plan
from mapreduce.native import Collector, Groups, read_values, with_attributes, write_values
from mapreduce.native.entries import replay, rows_in
from mapreduce.native.fields import Fields
from mapreduce.native.machine import Form
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally, skipping
from mapreduce.shuffle.tasks import Task

_MAP_TASKS_TO_A_TRIAL = 8


class Results(Protocol):
    """Encodes final values into blocks, in the form that their destination takes."""

    @property
    def form(self) -> Form | None:
        """That form, if a compiled program can write it too."""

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
    plan: Plan
    keeps_entries: bool = False
    """Whether its output is the rows of what its map emits, for a later job to replay."""

    def fields_read(self, number: int) -> Fields:
        """Of one input. A compiled map may know fields that its bytecode does not show."""
        fields, compiled = self.mappers[number].fields, self.plan.maps[number]
        return compiled.fields if compiled and fields is None else fields

    def is_compiled(self, each: Partition | Part) -> bool:
        if isinstance(each, Replay) or (isinstance(each, Part) and self.keeps_entries):
            return True
        if isinstance(each, Part):
            return bool(self.plan.reduce) and self.plan.is_finalized and not self.rereduces
        return bool(self.plan.maps[_unmarked(each)[0]]) and not self.combiner

    def for_a_thread(self, each: Partition | Part) -> Partition | Part | None:
        if isinstance(each, Part | Replay):
            return each
        number, partition = _unmarked(each)
        own = encoded(partition).for_a_thread()
        return own and FromInput(own, number)

    def map(self, partition: Partition, task: Task) -> list[Run]:
        pairs, tally = task.collector(), task.tally
        with skipping(tally if self.skips else None):
            for each in partition.parts if isinstance(partition, Bundle) else [partition]:
                if isinstance(each, Replay):
                    replay(each.rows, pairs)
                else:
                    self._map_partition(*_unmarked(each), pairs, task)
        tally.counts["emit"] += pairs.emitted
        runs = pairs.finish()
        if self.combiner is None:
            return runs
        # Combine over the whole partition, so that the result does not depend on where it spilled.
        is_tried = task.number % _MAP_TASKS_TO_A_TRIAL == 0
        groups = task.groups(Part(runs))
        stretches = self._stretches(self.plan.combine, groups, Form.VALUES, task, is_tried)
        combined = (_pairs_of(each, self.combiner, task) for each in stretches)
        return task.regrouped(runs, chain.from_iterable(combined))

    def _map_partition(
        self, number: int, partition: Partition, pairs: Collector, task: Task
    ) -> None:
        mapper, tally = self.mappers[number], task.tally
        before = tally.counts["input"]
        for batch in self._left_to_interpret(number, partition, pairs, task):
            task.check(will_interpret=True)
            if task.settle and not tally.counts["input"] and batch.documents:
                first, batch = batch.parted(1)
                self._map_batch(mapper, first, pairs, tally)
                task.settle()
            self._map_batch(mapper, batch, pairs, tally)
        tally.counts[f"input {number}"] += tally.counts["input"] - before

    def _left_to_interpret(
        self, number: int, partition: Partition, pairs: Collector, task: Task
    ) -> Iterator[Batch]:
        """All of the documents, or those that a compiled map hands back as it goes through them."""
        fields, compiled = self.mappers[number].fields, self.plan.maps[number]
        source = encoded(partition)
        with source.locating_damage():
            pieces = _noting_paths(source.pieces(self.fields_read(number)), number, fields, task)
            for piece in compiled.map(pieces, pairs, task) if compiled else pieces:
                for batch in piece.batches(fields):
                    task.tally.counts["handed back"] += len(batch.documents) if compiled else 0
                    yield batch

    def _stretches(
        self, compiled: Compiled | None, groups: Groups, form: Form, task: Task, is_tried: bool
    ) -> Iterator[Reduced | Iterable[Pair]]:
        """In key order, the results that a program makes and the groups that it leaves."""
        # Both sides of the shuffle try, since a small input's values meet only after it.
        if is_tried and self.rereduces and (reducer := self.reducer):
            yield Rereduction(
                lambda key, values: _only_value(reducer.apply([(key, values)])),
                lambda key, value: _only_value(self._finalized([(key, value)])),
                task.pickler,
            ).first_of(groups)
        # A check for state passes a sample of groups that have been decoded already.
        is_encoded = isinstance(groups, Groups)
        yield from compiled.reduce(groups, form, task) if compiled and is_encoded else [groups]

    def _map_batch(self, mapper: Mapper, batch: Batch, pairs: Collector, tally: Tally) -> None:
        tally.counts["input"] += len(batch.documents)
        pairs.tag_with(batch.tags)
        for index, error, may_skip in mapper.map(batch.documents, pairs):
            if not (self.skips and may_skip):
                raise _map_failure(error, mapper, batch.origin(index))
            tally.counts["failed"] += 1
            # Finding a document's origin takes time, so it is done only for those that are shown.
            is_shown = tally.wants_faults
            tally.skip(_map_failure(error, mapper, batch.origin(index)) if is_shown else None)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        if self.keeps_entries:
            yield from write_values(rows_in(groups), PLAIN_PICKLER, PIECE_BYTES)
            return
        results, plan, count = self.results(task.pickler), self.plan, 0
        form = results.form if plan.is_finalized else None
        stretches = self._stretches(plan.reduce, groups, form or Form.VALUES, task, is_tried=True)
        for stretch in stretches:
            if isinstance(stretch, Reduced) and form is not None:
                count += stretch.keys
                yield stretch.block
                continue
            task.check(will_interpret=True)
            pairs = _pairs_of(stretch, self.reducer, task)
            if not (isinstance(stretch, Reduced) and plan.is_finalized):
                pairs = self._finalized(pairs)
            count += yield from self._encoded(pairs, results)
        task.tally.counts.update(reduce=count if self.reducer else 0, output=count)

    def _encoded(self, pairs: Iterable[Pair], results: Results) -> Generator[bytes, None, int]:
        """Return the number of pairs."""
        add, count = results.add, 0
        for key, value in pairs:
            try:
                size = add(key, value)
            except Unstorable:
                raise
            except FAILURES as error:
                phase = "finalize" if self.finalizer else "reduce"
                raise JobError.of(error, phase, key=key) from error
            count += 1
            if size >= BATCH_BYTES:
                yield results.take()
        yield results.take()
        return count

    def fold(self, key: object, old: object, new: object) -> object:
        """The value for a key that meets an earlier job's result."""
        assert self.reducer
        return _only_value(self._finalized(self.reducer.apply([(key, [old, new])])))

    def _finalized(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        if self.finalizer is None:
            return pairs
        return self.finalizer.apply((key, with_attributes(value)) for key, value in pairs)


def _map_failure(error: BaseException, mapper: Mapper, origin: Origin) -> JobError:
    return JobError.of(error, "map", origin, hints=hints(mapper.fields, origin.document))


def _noting_paths(
    pieces: Iterable[Piece | Batch], number: int, fields: Fields, task: Task
) -> Iterator[Piece | Batch]:
    """Note in the tally which of the paths that an input's map reads its documents have."""
    unseen = {(number, path) for path in paths_in(fields)}
    for piece in pieces:
        unseen -= task.tally.present
        task.tally.present |= {each for each in unseen if is_in(piece, each[1])}
        yield piece


def _unmarked(partition: Partition) -> tuple[int, Partition]:
    """The number of the input that a partition is from, and the partition without that mark."""
    if isinstance(partition, FromInput):
        return partition.number, partition.partition
    return 0, partition


def _only_value(pairs: Iterable[Pair]) -> object:
    [(_, value)] = pairs
    return value


def _pairs_of(
    stretch: Reduced | Iterable[Pair], reducer: Reducer | None, task: Task
) -> Iterable[Pair]:
    if isinstance(stretch, Reduced):
        decoded = read_values(stretch.block, task.pickler)
        return zip(decoded[::2], decoded[1::2], strict=True)
    if reducer is None:
        return ((key, value) for key, values in stretch for value in values)
    return reducer.apply(stretch)
