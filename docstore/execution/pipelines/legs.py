"""A stretch of a pipeline, as the two sides of one shuffle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, filterfalse, islice
from operator import length_hint
from threading import get_ident
from typing import Any, TypeVar

from pymongo.errors import OperationFailure

from docstore.execution.pipelines.blocks import blocks_of, documents_in
from docstore.execution.pipelines.programs import Programs
from docstore.language.stages.blame import Blaming, blame
from docstore.language.stages.kinds import Documents, Group, Keyed, PerDocument, Pipeline, Step
from docstore.language.values import Doc
from mapreduce.data.partitions import Batch, Partition, Wrapper, encoded
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.errors import Origin
from mapreduce.functions.compiled.programs import Compiled, Reduced
from mapreduce.native import Collector, Groups, read_values
from mapreduce.native.fields import Fields
from mapreduce.native.machine import Form
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally, skipping
from mapreduce.shuffle.tasks import Task, in_input_order

T = TypeVar("T")

_GLIMPSED_KEYS = 64
_ROWS_WORTH_A_FOLD = 16
_ROWS_WORTH_A_COMPILED_FOLD = 1024
_MOST_FOLDED_AT_ONCE = 8 * 1024 * 1024


class Reader:
    """Reads partitions, counts their documents, and can say where the latest came from."""

    def __init__(self, partitions: Iterable[Partition], fields: Fields, tally: Tally) -> None:
        self._partitions, self._fields, self._tally = partitions, fields, tally
        self._batch: Batch | None = None
        self._left: Iterator[Doc] = iter(())

    def __iter__(self) -> Iterator[Doc]:
        return chain.from_iterable(self._batches())

    def _batches(self) -> Iterator[Iterator[Doc]]:
        for partition in self._partitions:
            for batch in partition.batches(self._fields):
                self._tally.counts["read"] += len(batch.documents)
                self._batch, self._left = batch, iter(batch.documents)
                yield self._left
        self._batch = None

    def whence(self) -> Origin | None:
        if self._batch is None:
            return None
        return self._batch.origin(len(self._batch.documents) - length_hint(self._left) - 1)


@dataclass(frozen=True)
class _HandedBack(Wrapper):
    """Reading this runs a compiled map, and gives the documents that it hands back."""

    compiled: Compiled
    pairs: Collector
    task: Task

    def batches(self, fields: Fields) -> Iterator[Batch]:
        source = encoded(self.partition)
        with source.locating_damage():
            for piece in self.compiled.map(source.pieces(fields), self.pairs, self.task):
                self.task.check(will_interpret=True)
                yield from piece.batches(fields)


@dataclass(frozen=True)
class Leg:
    """The steps that one shuffle runs.

    Map tasks apply per-document steps from `start` up to `middle`. If `middle` is before `stop`,
    the step there is keyed: reduce tasks finish it, and apply per-document steps up to `stop`.
    """

    compile: Callable[[], Pipeline]
    """Closures do not pickle, so each process compiles the pipeline for itself."""
    start: int
    middle: int
    stop: int
    write: Callable[[Iterable[Any]], Iterator[bytes]] = blocks_of
    """Makes blocks of what the keyed step and those after it give."""
    programs: Programs = field(default_factory=Programs)
    skips: bool = False
    """Whether to pass over a record that cannot be read."""

    def __getstate__(self) -> dict[str, object]:
        return {name: each for name, each in vars(self).items() if name != "_by_thread"}

    @cached_property
    def _by_thread(self) -> dict[int, Pipeline]:
        """Closures hold state while they run, so each thread has its own."""
        return {}

    @property
    def _compiled(self) -> tuple[Pipeline, Keyed | None]:
        if (thread := get_ident()) not in self._by_thread:
            self._by_thread[thread] = self.compile()
        pipeline = self._by_thread[thread]
        step = pipeline.steps[self.middle] if self.middle < self.stop else None
        return pipeline, step if isinstance(step, Keyed) else None

    def is_compiled(self, each: Partition | Part) -> bool:
        """A map alone does not count, since the interpreter then folds each partition's rows."""
        return bool(self.programs.reduce)

    def for_a_thread(self, each: Partition | Part) -> Partition | Part | None:
        return each if isinstance(each, Part) else encoded(each).for_a_thread()

    def map(self, partition: Partition, task: Task) -> list[Run]:
        with skipping(task.tally if self.skips else None):
            return self._map(partition, task)

    def _map(self, partition: Partition, task: Task) -> list[Run]:
        pipeline, keyed = self._compiled
        fields, pairs = pipeline.fields_at(self.start), task.collector()
        compiled = self.programs.map
        interpreted = _HandedBack(partition, compiled, pairs, task) if compiled else partition
        reader = Reader([interpreted], fields, task.tally)
        steps = pipeline.steps[self.start : self.middle]
        try:
            if keyed is None:
                return in_input_order(blocks_of(_through(steps, iter(reader))), task)
            keyed.feed(_through(steps, iter(reader), is_borrowed=keyed.fold is not None), pairs)
            task.tally.counts["read"] += task.tally.counts["input"]
            if self.programs.fold:
                return _folded_by(self.programs.fold, pairs, task)
            if self.programs.reduce:
                return pairs.finish()
            with Blaming(pipeline.labels[self.middle]):
                return _folded(keyed, pairs.finish(), task)
        except OperationFailure as error:
            failure = error
        task.check(will_interpret=True)
        self._fail_again(pipeline, Reader([partition], fields, task.tally), task)
        raise failure

    def _fail_again(self, pipeline: Pipeline, reader: Reader, task: Task) -> None:
        """Run a failed partition again to name the stage and the document, which is slower."""
        documents = pipeline.applied(self.start, self.middle, reader, whence=reader.whence)
        if self.middle < self.stop:
            pipeline.feed(self.middle, documents, task.collector(), reader.whence)
        else:
            deque(documents, 0)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        pipeline, keyed = self._compiled
        if keyed is None:
            return chain.from_iterable(blocks for _, blocks in groups)
        if self.programs.reduce is None:
            return self._reduce(pipeline, keyed, groups)
        stretches = self.programs.reduce.reduce(groups, Form.VALUE_ALONE, task)
        return chain.from_iterable(self._finished(keyed, each, task) for each in stretches)

    def _finished(
        self, keyed: Keyed, stretch: Reduced | Iterable[Group], task: Task
    ) -> Iterable[bytes]:
        pipeline = self._compiled[0]
        if not isinstance(stretch, Reduced):
            task.check(will_interpret=True)
            return self._reduce(pipeline, keyed, stretch)
        if self.middle + 1 == self.stop:
            return [stretch.block]
        # A thread may run these steps too. Groups are mostly few, and workers are slow to start.
        return self.write(
            pipeline.applied(self.middle + 1, self.stop, documents_in([stretch.block]))
        )

    def _reduce(self, pipeline: Pipeline, keyed: Keyed, groups: Iterable[Group]) -> Iterator[bytes]:
        """Groups can be read only once, so the latest are kept, to find the cause of an error."""
        last_group: deque[Group] = deque(maxlen=1)
        last_result: deque[Doc] = deque(maxlen=1)
        if keyed.fold is None:  # Only then are a group's values whole documents.
            groups = _noting(groups, last_group)
        documents = keyed.finish(groups)
        if steps := pipeline.steps[self.middle + 1 : self.stop]:
            documents = _through(steps, _noting(documents, last_result))
        try:
            yield from self.write(documents)
            return
        except OperationFailure as error:
            failure = error
        deque(pipeline.applied(self.middle + 1, self.stop, last_result), 0)
        blame(failure, pipeline.labels[self.middle], _culprit(keyed, last_group, failure))
        raise failure


def _noting(items: Iterable[T], latest: deque[T]) -> Iterator[T]:
    """Pass the items on, and append each to `latest`, at a fraction of a generator's cost."""
    return filterfalse(latest.append, items)


def _culprit(keyed: Keyed, groups: Iterable[Group], failure: OperationFailure) -> Origin | None:
    """The first document that fails in the same way when it is alone in its group."""
    for key, members in groups:
        for document in members if type(members) is list else ():
            try:
                deque(keyed.finish([(key, [document])]), 0)
            except OperationFailure as error:
                if error.code == failure.code:
                    return Origin(document)
    return None


def _through(steps: Sequence[Step], documents: Documents, is_borrowed: bool = False) -> Documents:
    for step in steps:
        assert isinstance(step, PerDocument)
        may_lend = is_borrowed and step is steps[-1]
        documents = (step.lend if may_lend and step.lend else step.apply)(documents)
    return documents


def _folded(keyed: Keyed, runs: list[Run], task: Task) -> list[Run]:
    """Fold each key's rows within the partition, unless the first keys show that few repeat."""
    if (fold := keyed.fold) is None:
        return runs
    sizes = [len(rows) for _, rows in islice(task.groups(Part(runs)), _GLIMPSED_KEYS)]
    if sum(sizes) <= _ROWS_WORTH_A_FOLD * len(sizes):
        return runs
    return task.regrouped(runs, ((key, fold(rows)) for key, rows in task.groups(Part(runs))))


def _folded_by(fold: Compiled, pairs: Collector, task: Task) -> list[Run]:
    """Fold a few large groups, whose rows from all tasks might not fit in memory together."""
    runs, folded = pairs.finish(), list[tuple[object, object]]()
    if not (keys_left := min(pairs.emitted // _ROWS_WORTH_A_COMPILED_FOLD, _GLIMPSED_KEYS)):
        return runs
    groups = task.groups(Part(runs), min(task.scratch.memory // 8, _MOST_FOLDED_AT_ONCE))
    for each in fold.reduce(groups, Form.FOLDED, task, block_bytes=1):
        if not isinstance(each, Reduced):
            return runs
        key, row = read_values(each.block, PLAIN_PICKLER)
        keys_left -= not folded or key != folded[-1][0]
        if keys_left < 0:
            return runs
        folded.append((key, row))
    return task.regrouped(runs, folded)
