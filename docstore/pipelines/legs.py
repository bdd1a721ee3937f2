"""A stretch of a pipeline, as the two sides of one shuffle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from docstore.language.expressions import new_scope
from docstore.language.stages import compile_pipeline
from docstore.language.stages.kinds import Documents, Keyed, PerDocument, Pipeline, Step
from docstore.language.values import Array, Doc
from docstore.pipelines.blocks import blocks_of
from mapreduce.native import Groups
from mapreduce.partitions import Partition, documents_of
from mapreduce.runs import Part, Run
from mapreduce.tasks import Task, in_input_order

_GLIMPSED_KEYS = 64
_ROWS_WORTH_A_FOLD = 16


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
        documents = documents_of([partition], pipeline.fields_at(self.start))
        steps = pipeline.steps[self.start : self.middle]
        if keyed is None:
            return in_input_order(blocks_of(through(steps, documents)), task)
        pairs = task.collector()
        keyed.feed(through(steps, documents, is_borrowed=keyed.fold is not None), pairs)
        return _folded(keyed, pairs.finish(), task)

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        pipeline, keyed = self._compiled()
        if keyed is None:
            return chain.from_iterable(blocks for _, blocks in groups)
        return blocks_of(through(pipeline.steps[self.middle + 1 : self.stop], keyed.finish(groups)))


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
