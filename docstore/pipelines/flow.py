"""Carry documents through a pipeline: through a shuffle where that helps, and otherwise here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from docstore.backends.seams import Moment, Selection, Source
from docstore.language.filters import with_variables
from docstore.language.stages.kinds import Documents, InOrder, Keyed, PerDocument, Pipeline, Probe
from docstore.language.values import Array, Doc
from docstore.pipelines.blocks import blocks_of, documents_in, partition_blocks
from docstore.pipelines.join_index import JoinIndex
from docstore.pipelines.legs import Leg
from docstore.spool import Spool
from mapreduce.partitions import Partition, documents_of
from mapreduce.settings import Settings
from mapreduce.shipping.parcels import Copies
from mapreduce.shuffle import shuffle


class Flow:
    """Runs one pipeline and those within it. It is their `Catalog`."""

    def __init__(self, source_named: Callable[[str], Source], settings: Settings) -> None:
        self._source_named, self._settings = source_named, settings
        self._indexes: dict[object, JoinIndex] = {}
        self._moment = Moment()

    def close(self) -> None:
        self._moment.close()
        for index in self._indexes.values():
            index.close()

    def blocks(self, pipeline: Pipeline, source: Source) -> Iterator[bytes]:
        start, selection = _leading_selection(pipeline)
        selection = replace(selection, moment=self._moment)
        with source.read(selection, pipeline.fields_at(start), self._settings) as partitions:
            yield from self._from(pipeline, start, partitions)

    def _from(
        self, pipeline: Pipeline, start: int, partitions: Iterable[Partition]
    ) -> Iterator[bytes]:
        steps = pipeline.steps
        with ExitStack() as shuffles:
            while True:
                middle = stop = _next_barrier(pipeline, start)
                barrier = steps[middle] if middle < len(steps) else None
                if isinstance(barrier, InOrder) and barrier.may_stop_early:
                    documents = documents_of(partitions, pipeline.fields_at(start))
                    stop, results = self._in_order(pipeline, start, documents)
                    blocks = blocks_of(results)
                else:
                    if isinstance(barrier, Keyed):
                        stop = _next_barrier(pipeline, middle + 1)
                    leg = Copies(
                        Leg(pipeline.spec, pipeline.scope.values, start, middle, stop), [], {}
                    )
                    blocks = shuffles.enter_context(shuffle(leg, partitions, self._settings)).blocks
                    if stop < len(steps) and isinstance(steps[stop], InOrder):
                        stop, results = self._in_order(pipeline, stop, documents_in(blocks))
                        blocks = blocks_of(results)
                if stop == len(steps):
                    yield from blocks
                    return
                start, partitions = stop, partition_blocks(blocks)

    def _in_order(
        self, pipeline: Pipeline, start: int, documents: Documents
    ) -> tuple[int, Documents]:
        """Apply steps in this process up to the next keyed one, and say where that is."""
        for index, step in enumerate(pipeline.steps[start:], start):
            if isinstance(step, Keyed):
                return index, documents
            documents = (
                step.apply(documents, self) if isinstance(step, InOrder) else step.apply(documents)
            )
        return len(pipeline.steps), documents

    def run(self, pipeline: Pipeline, collection: str) -> Documents:
        return documents_in(self.blocks(pipeline, self._source_named(collection)))

    def keep(self, documents: Documents) -> Callable[[Pipeline], Documents]:
        spool = Spool(blocks_of(documents))
        return lambda pipeline: documents_in(self._from(pipeline, 0, partition_blocks(spool)))

    def index(self, collection: str, file: Callable[[Doc], Array]) -> Probe:
        if (key := (collection, file)) not in self._indexes:
            whole = Selection(moment=self._moment)
            with self._source_named(collection).read(whole, None, self._settings) as parts:
                filed = ((each, file(each)) for each in documents_of(parts, None))
                self._indexes[key] = JoinIndex(filed)
        return self._indexes[key].find


def _next_barrier(pipeline: Pipeline, start: int) -> int:
    steps = pipeline.steps
    barriers = (at for at in range(start, len(steps)) if not isinstance(steps[at], PerDocument))
    return next(barriers, len(steps))


def _leading_selection(pipeline: Pipeline) -> tuple[int, Selection]:
    """How many of the first steps a backend can do, perhaps by an index, and what they select."""
    match pipeline.spec:
        case [{"$match": query}, *_]:
            start, query = 1, with_variables(query, pipeline.scope)
        case _:
            start, query = 0, {}
    match pipeline.spec[start:]:
        case [{"$sort": sort}, {"$limit": limit}, *_]:
            return start + 2, Selection(query, sort, int(limit))
    return start, Selection(query)
