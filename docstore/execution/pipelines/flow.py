"""Carry documents through a pipeline: through a shuffle where that helps, and otherwise here."""

import heapq
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial

from docstore.backends.seams import Moment, Selection, Source
from docstore.execution.pipelines.legs import Leg, Reader, blocks_of, documents_in, partition_blocks
from docstore.execution.pipelines.programs import programs_for
from docstore.execution.surveys import LEADING_MATCH, Survey
from docstore.language.expressions import new_scope
from docstore.language.query import Query
from docstore.language.stages import compile_pipeline
from docstore.language.stages.kinds import Documents, InOrder, Keyed, Match, Pipeline, Probe
from docstore.language.values import Array, Doc
from mapreduce.data.partitions import Partition, documents_of
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.data.spool import Spool
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import Settings
from mapreduce.native import key_bytes, read_values
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Parcel

_FIRST_PAGE, _LONGEST_PAGE = 4, 1024


class JoinIndex:
    """A join's foreign documents, filed by value in a temporary database that spills to disk."""

    def __init__(self, filed: Iterable[tuple[Doc, Array]]) -> None:
        self._connection = sqlite3.connect("", isolation_level=None)
        self.close = self._connection.close
        run = self._connection.execute
        run("PRAGMA cache_size = -16000")
        run("BEGIN")
        run("CREATE TABLE documents (body)")
        run("CREATE TABLE entries (key, position)")
        for document, values in filed:
            position = run("INSERT INTO documents VALUES (?)", [*blocks_of([document])]).lastrowid
            for key in set(map(key_bytes, values)):
                run("INSERT INTO entries VALUES (?, ?)", [key, position])
        run("CREATE INDEX by_key ON entries (key, position)")

    def find(self, values: Iterable[object]) -> Iterator[Doc]:
        filed = [self._under(key) for key in set(map(key_bytes, values))]
        last = 0
        for position, body in filed[0] if len(filed) == 1 else heapq.merge(*filed):
            if position != last:
                yield from read_values(body, PLAIN_PICKLER)
            last = position

    def _under(self, key: bytes) -> Iterator[tuple[int, bytes]]:
        """Pages grow, so that a reader who stops early has paid for little more than it took."""
        after, size = 0, _FIRST_PAGE
        while True:
            page = self._connection.execute(
                "SELECT position, body FROM entries JOIN documents ON documents.rowid = position"
                " WHERE key = ? AND position > ? ORDER BY position LIMIT ?",
                [key, after, size],
            ).fetchall()
            yield from page
            if len(page) < size:
                return
            after, size = page[-1][0], min(4 * size, _LONGEST_PAGE)


@dataclass
class Flow:
    """Runs one pipeline and those within it. It is the `Engine` that their stages call on."""

    source_named: Callable[[str], Source]
    settings: Settings
    moment: Moment
    """All reads share it, and closing it closes the indexes too."""
    compiles: bool = True
    skipped: Tally | None = None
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
                    leg = Leg(compile, start, middle, end, skips=bool(self.skipped))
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
