"""Take a census of a collection, on every core."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from docstore.backends.seams import Reading, Selection, Source
from docstore.execution.arguments import Spec, granted, mapping, settings_in
from docstore.execution.schemas.census import Census
from docstore.execution.schemas.shapes import Shape
from docstore.execution.surveys import report, survey_for, why_nothing_matched
from docstore.language.expressions.javascript import Permit
from docstore.language.paths import Path
from docstore.language.query import Query
from mapreduce.data.partitions import Partition
from mapreduce.data.spool import Spool
from mapreduce.executors.executor import shuffle
from mapreduce.job.skips import report_skips, tally_of_skips
from mapreduce.native import Groups
from mapreduce.shuffle.runs import Run
from mapreduce.shuffle.tally import skipping
from mapreduce.shuffle.tasks import Task


@dataclass(frozen=True)
class _Steps:
    folded: set[Path]
    skips: bool

    def map(self, partition: Partition, task: Task) -> list[Run]:
        census, pairs = Census(self.folded), task.collector()
        with skipping(task.tally if self.skips else None):
            for batch in partition.batches(None):
                census.add(batch.documents)
        pairs.add(None, pickle.dumps(census.shape()))
        return pairs.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        for _, parts in groups:
            whole = Shape()
            for part in parts:
                whole.merge(pickle.loads(part))
            yield pickle.dumps(whole)


def shape_of(source: Source, query: Spec | None, options: Spec, permit: Permit | None) -> Shape:
    """Documents are counted once on a folded path, so finding one means reading them again."""
    settings, survey = settings_in(options), survey_for(mapping("query", query))
    selection = Selection(Query(query or {}, granted(permit)), surveys=(survey,))
    read: Callable[[], Reading] = partial(source.read, selection, None, settings)
    if source.batches is None:
        with read() as partitions:
            read = partial(_replayed, Spool(map(pickle.dumps, partitions)))
    steps = _Steps(set(), skips=bool(tally_of_skips(options.get("on_error"))))
    while True:
        with read() as partitions, shuffle(steps, partitions, settings) as output:
            shape: Shape = next(map(pickle.loads, output.blocks), Shape())
        if not (more := shape.paths_to_fold()):
            break
        steps = replace(steps, folded=steps.folded | more)
    report_skips(output.tally, was_all=not shape.count and not query)
    if query and not shape.count:
        report(why_nothing_matched("the query", survey, source), None)
    return shape


def _replayed(spool: Iterable[bytes]) -> Reading:
    return nullcontext(map(pickle.loads, spool))
