"""An embedded collection, as the source of an incremental job."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Final

from pymongo.errors import PyMongoError

from docstore.backends.seams import Changes
from docstore.language.values import Doc
from docstore.store.change_log import (
    Mark,
    add_mark,
    changed_since,
    mark_in,
    remove_earlier_marks,
    remove_mark,
)
from docstore.store.interrupts import contextmanager
from docstore.store.row_ranges import Rows, cut, partition_rows
from docstore.store.sqlite_file import may_write
from docstore.store.stored_collection import Stored
from docstore.store.table import Positions, Table
from mapreduce.data.cutting import partition_count
from mapreduce.data.partitions import Partition
from mapreduce.data.tags import tag_of
from mapreduce.native.entries import numbered

_PAST_EVERY_TAG: Final = b"\xff"


class StoredFollower:
    """A document's tag is its position.

    A run leaves a mark before it reads, and its target then commits the mark's token. A write
    between the mark and the read is mapped twice, which changes nothing.
    """

    needs_filtering = True

    def __init__(self, stored: Stored, target: Stored) -> None:
        self._stored = stored
        is_one_file = stored.store.path == target.store.path
        self._name = target.name_in(stored.store.path)
        self._path = None if is_one_file else str(stored.store.path)
        self._old = self._new = b""
        """The tokens of the last run's mark, and of this run's."""

    @contextmanager
    def changes(self, cursor: Doc | None) -> Iterator[Changes]:
        self._old, self._new = (cursor or {}).get("mark", b""), b""
        with self._stored.table() as table:
            if cursor is not None and table and cursor.get("version") == table.version:
                yield Changes([], [], cursor)
                return
        marked = self._marked()
        with self._stored.table() as table:
            since = mark_in(table, self._old) if table and marked else None
            now: Doc = {"mark": self._new, "path": self._path}
            if table and (marked is None or marked.revision == table.revision):
                now["version"] = table.version
            if table and since:
                yield self._since(table, since, now)
                return
            is_read_only = table is not None and marked is None
            reason = (
                "the source has changed, and a read-only file keeps no log of how"
                if is_read_only
                else "the source was dropped or replaced"
            )
            rows = partition_rows(self._stored.store.path, table, None) if table else []
            yield Changes([replace(each, is_tagged=True) for each in rows], [], now, reason)

    def _marked(self) -> Mark | None:
        """Leave a mark, unless the file is read-only or the collection is missing."""
        if not may_write(self._stored.store.path):
            return None
        with self._stored.writing() as level:
            if (table := Table.find(level.connection, self._stored.name)) is None:
                return None
            mark = add_mark(table, self._name)
            self._new = mark.token
        return mark

    def _since(self, table: Table, since: Mark, now: Doc) -> Changes:
        changed = changed_since(table, since)
        added = range(since.last_position + 1, table.last_position + 1)
        bounds = numbered(b"", (bound for each in changed for bound in (each, each + 1)))
        bounds += tag_of(added.start), _PAST_EVERY_TAG
        return Changes([*self._rows(table, changed), *self._rows(table, added)], bounds, now)

    def _rows(self, table: Table, positions: Positions) -> Iterator[Partition]:
        mean = table.size // (table.count or 1) + 1
        # A few documents are one task, since a task costs more to start than they do to read.
        count = min(partition_count(mean * len(positions)), len(positions) // 100 + 1)
        for some in cut(positions, count):
            place = self._stored.store.path, table.name, table.version
            yield Rows(*place, some, mean * len(some), table, is_tagged=True)

    def settle(self, is_committed: bool) -> None:
        """If this fails, a mark stays until the next run, and the log is only longer for it."""
        if self._new:
            with suppress(PyMongoError), self._stored.writing() as level:
                if is_committed:
                    remove_earlier_marks(level.connection, self._new)
                remove_mark(level.connection, self._old if is_committed else self._new)
