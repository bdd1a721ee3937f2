"""Carry documents through a pipeline: through a shuffle where that helps, and otherwise here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial

from docstore.backends.seams import Moment, Selection, Source
from docstore.execution.pipelines.blocks import blocks_of, documents_in, partition_blocks
from docstore.execution.pipelines.join_index import JoinIndex
from docstore.execution.pipelines.legs import Leg, Reader
from docstore.execution.pipelines.programs import programs_for
from docstore.execution.surveys import LEADING_MATCH, Survey
from docstore.language.expressions import new_scope
from docstore.language.query import Query
from docstore.language.stages import compile_pipeline
from docstore.language.stages.kinds import Documents, InOrder, Keyed, Match, Pipeline, Probe
from docstore.language.values import Array, Doc
from mapreduce.data.partitions import Partition, documents_of
from mapreduce.data.spool import Spool
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import Settings
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Parcel


@dataclass
class Flow:
    """Runs one pipeline and those within it. It is the `Engine` that their stages call on."""

    source_named: Callable[[str], Source]
    settings: Settings
    moment: Moment
    """All reads share it, and closing it closes the indexes too."""
    compiles: bool
    skipped: Tally | None
    _indexes: dict[object, JoinIndex] = field(default_factory=dict)

    def blocks(
        self, pipeline: Pipeline, source: Source, tally: Tally, surveys: tuple[Survey, ...] = ()
    ) -> Iterator[bytes]:
        """Yield the encoded results. The documents that pass a leading `$match` count as read."""
        start, selection = leading_selection(pipeline)
        selection = replace(selection, moment=self.moment, skipped=self.skipped)
        selection = replace(selection, surveys=surveys, query_label=LEADING_MATCH)
        with source.read(selection, pipeline.fields_at(start), self.settings) as partitions:
            yield from self._from(pipeline, start, partitions, tally)

    def _from(
        self, pipeline: Pipeline, start: int, partitions: Iterable[Partition], tally: Tally
    ) -> Iterator[bytes]:
        steps = pipeline.steps
        compile = partial(_compiled, pipeline.spec, pipeline.scope.values)
        with ExitStack() as shuffles:
            while True:
                middle = end = pipeline.next_step((Keyed, InOrder), start)
                barrier = steps[middle] if middle < len(steps) else None
                if isinstance(barrier, Keyed):
                    end = pipeline.next_step((Keyed, InOrder), middle + 1)
                # The steps from a leg's end up to the next keyed one run in this process.
                stop = pipeline.next_step(Keyed, end)
                if isinstance(barrier, InOrder) and barrier.may_stop_early:
                    reader = Reader(partitions, pipeline.fields_at(start), tally)
                    blocks = blocks_of(pipeline.applied(start, stop, reader, self, reader.whence))
                else:
                    leg = Leg(compile, start, middle, stop=end, skips=bool(self.skipped))
                    parcel = self._packed(leg, pipeline)
                    blocks, done = shuffles.enter_context(
                        shuffle(parcel, partitions, self.settings)
                    )
                    tally.add(done)
                    if self.skipped:
                        self.skipped.add_skips(done)
                    if end < stop:
                        blocks = blocks_of(pipeline.applied(end, stop, documents_in(blocks), self))
                if stop == len(steps):
                    yield from blocks
                    return
                start, partitions, tally = stop, partition_blocks(blocks), Tally()

    def _packed(self, leg: Leg, pipeline: Pipeline) -> Parcel:
        """Only a leg that reads the source is given encoded documents, as a program needs."""
        if not self.compiles or leg.start > leading_selection(pipeline)[0]:
            return Parcel(leg)
        leg = replace(leg, programs=programs_for(pipeline, leg.start, leg.middle))
        parcel = Parcel(leg)
        parcel.compiled = leg if leg.programs.map else None
        return parcel

    def run(self, pipeline: Pipeline, collection: str) -> Documents:
        return documents_in(self.blocks(pipeline, self.source_named(collection), Tally()))

    def keep(self, documents: Documents) -> Callable[[Pipeline], Documents]:
        spool = Spool(blocks_of(documents))
        return lambda pipeline: documents_in(
            self._from(pipeline, 0, partition_blocks(spool), Tally())
        )

    def index(self, collection: str, file: Callable[[Doc], Array]) -> Probe:
        if (key := (collection, file)) not in self._indexes:
            whole = Selection(moment=self.moment)
            with self.source_named(collection).read(whole, None, self.settings) as parts:
                filed = ((each, file(each)) for each in documents_of(parts, None))
                self._indexes[key] = self.moment.enter_context(closing(JoinIndex(filed)))
        return self._indexes[key].find


def _compiled(spec: Array, variables: Doc) -> Pipeline:
    return compile_pipeline(spec, new_scope(variables))


def leading_selection(pipeline: Pipeline) -> tuple[int, Selection]:
    """How many of the first steps a backend can do, perhaps by an index, and what they select."""
    match pipeline.steps:
        case [Match(query=spec), *_]:
            start, query = 1, Query(spec, pipeline.scope.values)
        case _:
            start, query = 0, Query()
    match pipeline.spec[start:]:
        case [{"$sort": sort}, {"$limit": limit}, *_]:
            return start + 2, Selection(query, sort, int(limit), sort_label=pipeline.labels[start])
    return start, Selection(query)
