"""Bring a target up to date: map what has changed, and reduce again the keys that it touches."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack

from docstore.backends.seams import Changes, Follower
from docstore.execution.arguments import Spec
from docstore.execution.incremental.checks import (
    fingerprint_of,
    follower_of,
    reason_to_start_afresh,
    refuse_unsuited,
)
from docstore.execution.incremental.results import Results
from docstore.execution.incremental.targets import Home, home_of
from docstore.execution.jobs.destinations import Destination
from docstore.execution.jobs.feeds import Feed
from docstore.execution.jobs.runner import checked_job, diagnose, summary
from docstore.execution.matching import matching
from docstore.language.values import Doc
from docstore.store.job_state import Emitted, Row, record_of, save_record
from docstore.store.table import Table
from docstore.store.writer import Writer, writer_for
from mapreduce.data.cutting import gathered
from mapreduce.data.partitions import BATCH_BYTES, Partition, Stream, total_size
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.data.tags import Replay
from mapreduce.job.engine import Reduce
from mapreduce.job.steps import FromInput
from mapreduce.native import read_values
from mapreduce.native.entries import SOURCES
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Output

_REPLAY_BYTES = 16 * BATCH_BYTES


def refresh(feed: Feed, reduce: Reduce | None, out: Destination, options: Spec) -> Doc:
    """Run an incremental job, and return its response."""
    started = time.monotonic()
    refuse_unsuited(feed, out, options)
    with home_of(out.target, feed.source, options) as home:
        job = _Refresh(feed, reduce, out, options, home)
        while not job.try_once():  # Another refresh came first, and this one goes on from that.
            pass
        home.send()
    return {"result": out.reported, "afresh": job.reason} | summary(job.tally, options, started)


class _Refresh:
    """The map runs with no lock held. The state and the results then commit together."""

    def __init__(
        self, feed: Feed, reduce: Reduce | None, out: Destination, options: Spec, home: Home
    ) -> None:
        self._feed, self._reduce, self._out, self._options = feed, reduce, out, options
        self._home, self._stored = home, home.stored
        self._mapping = checked_job([feed], reduce, out, options, half="map")
        fields = self._mapping.steps.mappers[0].fields
        self._follower: Follower = follower_of(feed, fields, home.stored)
        self._fingerprint = fingerprint_of(self._mapping, feed, options)
        self.reason: str | None = None
        self.tally = Tally()

    def try_once(self) -> bool:
        with self._stored.table() as table:
            record = record_of(table)
            self.reason = reason_to_start_afresh(record, self._fingerprint, table)
        cursor = None if self.reason or not record else record["cursor"]
        is_done = False
        try:
            with ExitStack() as held:
                with self._follower.changes(cursor) as changes:
                    self.reason = self.reason or changes.reason
                    mapped = held.enter_context(self._mapped(changes.partitions))
                self.tally = mapped.tally
                if self.reason:
                    diagnose(self._mapping, self.tally, [self._feed], self._out)
                is_idle = not self.reason and not changes.stale and changes.cursor == cursor
                with self.tally.timing("output"):
                    is_done = is_idle or self._commit(mapped, changes, record)
        finally:
            self._follower.settle(is_committed=is_done)
        return is_done

    def _mapped(self, partitions: Iterable[Partition]) -> AbstractContextManager[Output]:
        selection = self._feed.selection
        if self._follower.needs_filtering:
            selection.query.compiled()
            partitions = matching(partitions, selection.query, selection.query_label)
        marked = Stream((FromInput(each, 0) for each in partitions), total_size(partitions))
        return self._mapping.run(marked, is_all_the_input=bool(self.reason))

    def _commit(self, mapped: Output, changes: Changes, seen: Doc | None) -> bool:
        """False if the map began from a state that no longer holds."""
        with self._stored.replacing() as level:
            table = Table.find(level.connection, self._stored.name)
            is_spoilt = reason_to_start_afresh(seen, self._fingerprint, table)
            if record_of(table) != seen or (is_spoilt and not self.reason):
                return False
            record = {} if self.reason else seen or {}
            with writer_for(level, self._stored.name, emptied=bool(self.reason)) as writer:
                self._write(writer, mapped, changes)
                ours = {"cursor": changes.cursor, "revision": writer.table.revision}
                save_record(writer.table, record | ours | {"fingerprint": self._fingerprint})
        return True

    def _write(self, writer: Writer, mapped: Output, changes: Changes) -> None:
        emitted = Emitted(writer.table)
        blocks = (read_values(each, PLAIN_PICKLER) for each in mapped.blocks)
        if self.reason:
            rows = _filling(emitted, blocks)
        else:
            emitted.forget(changes.stale)
            for key, _, entries in (row for block in blocks for row in block):
                emitted.add(key, entries)
            rows = emitted.of_touched_keys()
        # This job is made within the transaction, so that its workers know not to wait for that.
        reducing = checked_job([self._feed], self._reduce, self._out, self._options, half="reduce")
        with reducing.run(_replays(rows), is_all_the_input=False) as reduced:
            if self.reason:
                Results(writer).fill(reduced.blocks)
            else:
                Results(writer, self._home.note).update(emitted, reduced.blocks)
        counts = reduced.tally.counts
        self.tally.counts.update({x: counts[x] for x in ("reduce", "output", "keys handed back")})
        self.tally.counters.update(reduced.tally.counters)


def _filling(emitted: Emitted, blocks: Iterable[list[Row]]) -> Iterator[tuple[bytes, bytes]]:
    for rows in blocks:
        emitted.fill(rows)
        yield from ((key, entries) for key, _, entries in rows if key != SOURCES)


def _replays(rows: Iterable[tuple[bytes, bytes]]) -> Iterator[Replay]:
    def size_of(row: tuple[bytes, bytes]) -> int:
        return len(row[0]) + len(row[1])

    return (Replay(x, sum(map(size_of, x))) for x in gathered(rows, _REPLAY_BYTES, size_of))
