"""A stretch of a pipeline, as the two sides of one shuffle."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from operator import length_hint
from typing import Any

from pymongo.errors import OperationFailure

from docstore.execution.pipelines.blocks import blocks_of
from docstore.language.expressions import new_scope
from docstore.language.stages import compile_pipeline
from docstore.language.stages.blame import Blaming, Whence, blame
from docstore.language.stages.kinds import Documents, Keyed, PerDocument, Pipeline, Step
from docstore.language.values import Array, Doc
from mapreduce.data.partitions import Batch, Partition
from mapreduce.errors import Origin
from mapreduce.native import Groups
from mapreduce.native.fields import Fields
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Task, in_input_order

_GLIMPSED_KEYS = 64
_ROWS_WORTH_A_FOLD = 16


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
class Leg:
    """Per-document steps from `start` to `middle`; there perhaps a keyed one; more to `stop`."""

    spec: Array
    variables: Doc
    start: int
    middle: int
    stop: int

    def _compiled(self) -> tuple[Pipeline, Keyed | None]:
        """Closures do not pickle, so each task compiles its own."""
        pipeline = compile_pipeline(self.spec, new_scope(self.variables))
        keyed: Any = pipeline.steps[self.middle] if self.middle < self.stop else None
        return pipeline, keyed

    def map(self, partition: Partition, task: Task) -> list[Run]:
        pipeline, keyed = self._compiled()
        reader = Reader([partition], pipeline.fields_at(self.start), task.tally)
        try:
            return self._map(pipeline, keyed, iter(reader), task)
        except OperationFailure as error:
            failure = error
        self._fail_again(pipeline, reader, task)
        raise failure

    def _fail_again(self, pipeline: Pipeline, reader: Reader, task: Task) -> None:
        """Watching each step would slow it, so only a partition that has failed is watched."""
        documents = _watched(pipeline, range(self.start, self.middle), reader, reader.whence)
        if self.middle < self.stop:
            pipeline.feed(self.middle, documents, task.collector(), reader.whence)
        else:
            deque(documents, 0)

    def _map(
        self, pipeline: Pipeline, keyed: Keyed | None, documents: Documents, task: Task
    ) -> list[Run]:
        steps = pipeline.steps[self.start : self.middle]
        if keyed is None:
            return in_input_order(blocks_of(through(steps, documents)), task)
        pairs = task.collector()
        keyed.feed(through(steps, documents, is_borrowed=keyed.fold is not None), pairs)
        with Blaming(pipeline.labels[self.middle]):
            return _folded(keyed, pairs.finish(), task)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        pipeline, keyed = self._compiled()
        if keyed is None:
            return chain.from_iterable(blocks for _, blocks in groups)
        return self._reduce(pipeline, keyed, groups)

    def _reduce(self, pipeline: Pipeline, keyed: Keyed, groups: Any) -> Iterator[bytes]:
        """Groups come only once, so the latest group and result are kept to try again."""
        last_group: deque[Any] = deque(maxlen=1)
        last_result: deque[Doc] = deque(maxlen=1)
        if keyed.fold is None:  # Only then are a group's values whole documents.
            groups = _noting(groups, last_group)
        documents = keyed.finish(groups)
        if steps := pipeline.steps[self.middle + 1 : self.stop]:
            documents = through(steps, _noting(documents, last_result))
        try:
            yield from blocks_of(documents)
            return
        except OperationFailure as error:
            failure = error
        deque(_watched(pipeline, range(self.middle + 1, self.stop), last_result), 0)
        blame(failure, pipeline.labels[self.middle], _culprit(keyed, last_group, failure))
        raise failure


def _noting(items: Iterable[Any], latest: deque[Any]) -> Iterator[Any]:
    """The same items, at a fraction of a generator's cost."""
    return filterfalse(latest.append, items)


def _watched(
    pipeline: Pipeline, steps: range, documents: Documents, whence: Whence | None = None
) -> Documents:
    for index in steps:
        documents = pipeline.applied(index, documents, whence=whence)
    return documents


def _culprit(keyed: Keyed, groups: Iterable[Any], failure: OperationFailure) -> Origin | None:
    """The first document that fails in the same way when it is alone in its group."""
    for key, members in groups:
        for document in members if type(members) is list else ():
            alone: Any = [(key, [document])]
            try:
                deque(keyed.finish(alone), 0)
            except OperationFailure as error:
                if error.code == failure.code:
                    return Origin(document)
    return None


def through(steps: Sequence[Step], documents: Documents, is_borrowed: bool = False) -> Documents:
    for step in steps:
        assert isinstance(step, PerDocument)
        may_lend = is_borrowed and step is steps[-1]
        documents = (step.lend if may_lend and step.lend else step.apply)(documents)
    return documents


def _folded(keyed: Keyed, runs: list[Run], task: Task) -> list[Run]:
    """Fold each key's rows within the partition, unless the first keys show that few repeat."""
    if keyed.fold is None:
        return runs
    sizes = [len(rows) for _, rows in islice(task.groups(Part(runs)), _GLIMPSED_KEYS)]
    if sum(sizes) <= _ROWS_WORTH_A_FOLD * len(sizes):
        return runs
    pairs = task.collector()
    for key, rows in task.groups(Part(runs)):
        pairs.add(key, keyed.fold(rows))
    for run in runs:
        run.delete()
    return pairs.finish()
