"""Scan documents that have no server: filter, sort, limit and count them."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from docstore.backends.seams import EXAMPLES, Access, Batches, Place, Scannable, Selection
from docstore.execution.arguments import specification
from docstore.execution.matching import limited, matching
from docstore.execution.pipelines.legs import Leg
from docstore.execution.surveys import readable_batches
from docstore.execution.time_limits import timed
from docstore.language.expressions import new_scope
from docstore.language.query import Query
from docstore.language.sorts import compile_sort
from docstore.language.stages.kinds import Pipeline, only
from docstore.language.stages.order import sort_step
from mapreduce.data.cutting import joined, partition_results
from mapreduce.data.encoding import encode_as_is
from mapreduce.data.partitions import BATCH_BYTES, Partition, Stream, documents_of, total_size
from mapreduce.errors import refusal
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import Settings
from mapreduce.native import Document, Groups
from mapreduce.native.fields import Fields, union
from mapreduce.shuffle.runs import Run
from mapreduce.shuffle.tally import Tally, skipping
from mapreduce.shuffle.tasks import Task


@dataclass(frozen=True)
class LocalSource:
    """A source that has no server, so that our own processes filter, sort and limit it."""

    documents: Scannable

    @property
    def name(self) -> str:
        return self.documents.name

    @property
    def place(self) -> Place:
        return self.documents.place

    @property
    def batches(self) -> Batches | None:
        return self._batches if self.documents.is_repeatable else None

    def _batches(self, fields: Fields) -> Iterator[list[Document]]:
        yield from readable_batches(self.documents.glimpse(), fields)

    def exists(self) -> bool:
        return self.documents.exists()

    @contextmanager
    def read(
        self, selection: Selection, fields: Fields, settings: Settings
    ) -> Iterator[Iterable[Partition]]:
        query, limit, skipped = _checked_query(selection), selection.limit, selection.skipped
        sort = specification("sort", selection.sort)
        if sort:
            compile_sort(sort)
        with ExitStack() as snapshot, ExitStack() as sorting:
            reading = self.documents.snapshot(replace(selection, sort=sort))
            partitions = self._surveyed(snapshot.enter_context(reading), selection)
            partitions = timed(matching(partitions, query, selection.query_label))
            if sort:
                compile = partial(_sort_pipeline, sort, limit, fields, selection.sort_label)
                write = partial(joined, size=BATCH_BYTES)
                leg = Leg(compile, start=0, middle=0, stop=1, write=write, skips=bool(skipped))
                output = sorting.enter_context(shuffle(leg, partitions, settings))
                if skipped:
                    skipped.add_skips(output.tally)
                partitions = partition_results(output.blocks)
                snapshot.close()
            yield partitions if limit is None else limited(partitions, limit)

    def access(self, selection: Selection, fields: Fields) -> Access:
        query = _checked_query(selection)
        sort = compile_sort(specification("sort", selection.sort))
        needed = union(fields, query.compiled().fields, sort.fields)
        access = replace(self.documents.access(selection, needed), fields=needed)
        if not query.spec:
            return access
        why = query.sieve.why if access.is_bson else ["the source gives Python objects"]
        how = "partly compiled" if access.is_bson and query.sieve.has_tests else "interpreted"
        return replace(access, filter=how if why else "compiled", why=why)

    def _surveyed(
        self, partitions: Iterable[Partition], selection: Selection
    ) -> Iterable[Partition]:
        size = total_size(partitions)
        for survey in selection.surveys:
            if not self.documents.is_repeatable:
                matches = selection.query.compiled().matches
                partitions = Stream(survey.watching(partitions, matches), size)
            elif not survey.is_of_query:
                partitions = Stream(survey.peeking(partitions), size)
        return partitions

    def examples(self) -> list[Document]:
        with skipping(Tally()):
            return list(islice(documents_of(self.documents.glimpse(), None), EXAMPLES))

    def at_one_moment(self, selection: Selection, fields: Fields) -> Generator[Document]:
        """Yield the selected documents in this process, from a snapshot that is held meanwhile."""
        with self.read(selection, fields, Settings(progress=False)) as partitions:
            yield from documents_of(partitions, fields)

    def find(self, selection: Selection, fields: Fields) -> Iterator[Document]:
        """Yield the selected documents in this process, reading no further ahead than it must."""
        if selection.sort:
            yield from self.at_one_moment(selection, fields)
            return
        query = _checked_query(selection)
        walked = self.documents.walk(Selection(query, limit=selection.limit))
        partitions = timed(matching(walked, query, selection.query_label))
        yield from islice(documents_of(partitions, fields), selection.limit)


def _checked_query(selection: Selection) -> Query:
    if selection.collation is not None:
        raise refusal("collation works on a MongoDB server only; leave it out here")
    selection.query.compiled()
    return selection.query


def _sort_pipeline(spec: Document, limit: int | None, fields: Fields, label: str) -> Pipeline:
    """A lone `$sort` that gives BSON, and keeps the `_id` so that an error can name it."""
    sort = compile_sort(spec)
    needs = only(union(fields, sort.fields, {"_id": None}))
    step = replace(sort_step(sort, limit, encode_as_is), needs=needs)
    return Pipeline([{"$sort": spec}], new_scope(), [step], [label])


class _Count:
    def map(self, partition: Partition, task: Task) -> list[Run]:
        task.tally.counts["input"] += sum(len(batch.documents) for batch in partition.batches({}))
        return []

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        return iter(())


def count(partitions: Iterable[Partition], settings: Settings) -> int:
    with shuffle(_Count(), partitions, settings) as output:
        return output.tally.counts["input"]
