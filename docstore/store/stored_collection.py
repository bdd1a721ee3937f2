"""An embedded collection, as a source and a target."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from bson import ObjectId
from pymongo.errors import PyMongoError

from docstore.backends.open_databases import Connection
from docstore.backends.seams import Access, Commit, JobId, MergeRule, Place, Selection
from docstore.language.paths import value_at
from docstore.language.values import Doc, is_null
from docstore.store.change_log import remove_mark, remove_marks_of
from docstore.store.columns import has_columns
from docstore.store.expiry import remove_expired
from docstore.store.id_keys import id_keys
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.interrupts import contextmanager
from docstore.store.job_state import drop_table, record_of
from docstore.store.plans import plan
from docstore.store.row_ranges import cut, partition_rows
from docstore.store.store import Store
from docstore.store.table import Positions, Table
from docstore.store.transactions import Level
from docstore.store.writer import Writer, writer_for
from mapreduce.data.encoding import encode
from mapreduce.data.partitions import BATCH_BYTES, BsonBytes, Partition
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson
from mapreduce.native.fields import Fields


@dataclass(frozen=True)
class Stored:
    store: Store
    name: str
    is_repeatable = True

    @property
    def place(self) -> Place:
        return Place(str(self.store.path), self.name)

    def reading(self) -> AbstractContextManager[Connection]:
        self._before_use()
        return self.store.reading()

    def writing(self) -> AbstractContextManager[Level]:
        self._before_use()
        return self.store.writing()

    def _before_use(self) -> None:
        self.store.announce_use(self.name)
        remove_expired(self.store, self.name)

    @contextmanager
    def changing(self) -> Iterator[Writer]:
        """Write to the collection, all or nothing. It is created if need be."""
        with self.writing() as level, writer_for(level, self.name) as writer:
            yield writer

    @contextmanager
    def table(self) -> Iterator[Table | None]:
        with self.reading() as connection:
            yield Table.find(connection, self.name)

    def exists(self) -> bool:
        with self.table() as table:
            return table is not None

    def count(self) -> int:
        with self.table() as table:
            return table.count if table else 0

    def is_empty(self) -> bool:
        return not self.count()

    @contextmanager
    def snapshot(self, selection: Selection) -> Iterator[Iterable[Partition]]:
        view = self.reading()
        if selection.moment:  # Two handles on one file share one view of it.
            key = self.store.level() or self.store.identity
            view = nullcontext(selection.moment.shared(key, view))
        with view as connection:
            table = Table.find(connection, self.name)
            chosen = table and plan(table, selection)
            picked = chosen.positions if chosen else None
            yield partition_rows(self.store.path, table, picked) if table else []

    def walk(self, selection: Selection) -> Iterator[Partition]:
        """Read a page at a time. Positions only rise, so no write makes a document come twice."""
        with self.table() as first:
            level = self.store.level()
            if first is None:
                return
            chosen = plan(first, selection)
            positions: Positions = chosen.positions if chosen else first.positions()
            share = len(positions) / max(first.count, 1) if chosen else 1
            is_few = chosen and len(positions) == selection.limit  # Read these in one page.
            pages = cut(positions, 1 if is_few else int(first.size * share) // BATCH_BYTES + 1)
            pieces = list(first.read(pages[0])) if pages else []
        yield from map(BsonBytes, pieces)
        for page in pages[1:]:
            with self.table() as table:
                # A rollback hands out again the positions that its transaction had used.
                if table is None or table.id != first.id or (level and level.is_undone):
                    raise refusal(
                        f"{self.name} was dropped, replaced or rolled back while a cursor read "
                        "it; find again",
                        codes.QUERY_PLAN_KILLED,
                    )
                pieces = list(table.read(page))
            yield from map(BsonBytes, pieces)

    def glimpse(self) -> Iterable[Partition]:
        return self.walk(Selection())

    def index_for(self, selection: Selection) -> Index | None:
        with self.table() as table:
            chosen = table and plan(table, selection)
        return chosen.index if chosen else None

    def access(self, selection: Selection, fields: Fields) -> Access:
        if index := self.index_for(selection):
            return Access("index", index=index.name)
        with self.table() as table:
            return Access("columns" if table and has_columns(table, fields) else "rows")

    def first_with(self, name: str, key: bytes) -> bytes | None:
        """The first document whose field `name` has a value, found through an index on that field.

        The result is empty if no document has the value, and None if there is no such index.
        """
        with self.reading() as connection:
            if (table := Table.find(connection, self.name)) is None:
                return b""
            for index in (ID_INDEX, *table.indexes):
                if index.only_field == name:
                    return row[1] if (row := table.get(key, index)) else b""
        return None

    def check(self, rule: MergeRule | None = None) -> None:
        with self.table() as table:
            _index_to_merge_on(table, rule or MergeRule())

    def has_finished(self, job_id: JobId) -> bool:
        # A read-only file of an earlier format has no third column, and so gives the NULL.
        query = "SELECT *, NULL FROM finished_jobs WHERE target = ? AND id = ?"
        with self.reading() as connection:
            rows = connection.execute(query, [self.name, job_id.name]).fetchall()
        for row in rows:
            job_id.refuse_another(row[2], self.name)
        return bool(rows)

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        with self.replacing() as level:
            if commit.job_id is not None:
                if self.has_finished(commit.job_id):
                    return
                level.connection.execute(
                    "INSERT INTO finished_jobs VALUES (?, ?, ?)",
                    [self.name, commit.job_id.name, str(commit.job_id.signature)],
                )
            with writer_for(level, self.name, emptied=commit.mode == "replace") as writer:
                for block in blocks:
                    _merge(writer, block, commit)

    def name_in(self, path: Path) -> str:
        """Its name in a file's marks. Its own file has no path, so a copy is not tied to it."""
        return self.name if path == self.store.path else repr(tuple(self.place))

    @contextmanager
    def replacing(self) -> Iterator[Level]:
        """A write that may end the job whose target this is, and with it another file's log."""
        with self.writing() as level:
            before = self._cursor(level.connection)
            yield level
            path = before.get("path")
            has_ended = path and path != self._cursor(level.connection).get("path")
        if has_ended:
            self._stop_following(Path(before["path"]), before["mark"])

    def _cursor(self, connection: Connection) -> Doc:
        record = record_of(Table.find(connection, self.name))
        return record["cursor"] if record else {}

    def _stop_following(self, source: Path, mark: bytes) -> None:
        """If that file is busy or gone, its log stays, but has a bound."""
        with suppress(OSError, PyMongoError):
            if source.stat().st_size:
                with closing(Store(source, timeout=0)) as store, store.writing() as level:
                    remove_mark(level.connection, mark)  # It may be under an earlier name.
                    remove_marks_of(level.connection, self.name_in(source))

    def drop(self) -> None:
        with self.replacing() as level:
            self._drop(level.connection)

    def _drop(self, connection: Connection) -> None:
        connection.execute("DELETE FROM finished_jobs WHERE target = ?", [self.name])
        remove_marks_of(connection, self.name)
        if table := Table.find(connection, self.name):
            drop_table(table)

    def rename(self, name: str, drops_target: bool) -> None:
        target = Stored(self.store, name)
        with target.replacing() as level:
            if not self.exists():
                raise refusal(
                    f"there is no collection {self.name!r} to rename", codes.NAMESPACE_NOT_FOUND
                )
            if name == self.name or (target.exists() and not drops_target):
                raise refusal(
                    f"{name!r} exists; choose another name, or pass dropTarget=True",
                    codes.NAMESPACE_EXISTS,
                )
            target._drop(level.connection)
            run = level.connection.execute
            run("UPDATE collections SET name = ? WHERE name = ?", [name, self.name])
            self.store.without_expiry.pop(name, None)
            run("UPDATE finished_jobs SET target = ? WHERE target = ?", [name, self.name])
            run("UPDATE marks SET follower = ? WHERE follower = ?", [name, self.name])


def _index_to_merge_on(table: Table | None, rule: MergeRule) -> Index:
    unique = [each for each in table.indexes if each.spec.get("unique")] if table else []
    for index in (ID_INDEX, *unique):
        if "partialFilterExpression" not in index.spec and {*index.paths} == {*rule.on}:
            return index
    raise refusal(
        f"$merge needs a unique index on {', '.join(rule.on)}; create one",
        codes.MERGE_WITHOUT_INDEX,
    )


def _merge(writer: Writer, block: bytes, commit: Commit) -> None:
    table, bodies = writer.table, split_bson(block)
    if commit.mode == "replace":
        writer.insert(id_keys(block), bodies)
        return
    index = _index_to_merge_on(table, commit.rule)
    for body, found in zip(bodies, read_bson(block, index.fields), strict=True):
        values = [value_at(found, path) for path in index.paths.values()]
        if index is not ID_INDEX and any(is_null(each) or type(each) is list for each in values):
            raise refusal(
                f"$merge cannot be on a missing, null or array {commit.rule.on}",
                codes.BAD_MERGE_KEY,
            )
        key = b"".join(map(key_bytes, values))
        if row := table.get(key, index):
            position, old = row
            writer.replace(position, old, commit.fold(old, body) if commit.fold else body)
        elif commit.rule.unmatched == "fail":
            wanted = map("{} {}".format, index.paths, map(brief, values))
            raise refusal(
                f"$merge found no document with {' and '.join(wanted)}",
                codes.MERGE_STAGE_NO_MATCHING_DOCUMENT,
            )
        elif commit.rule.unmatched == "insert":
            if index is not ID_INDEX:
                document = {"_id": ObjectId(), **plain(read_bson(body)[0])}
                values, body = [document["_id"]], encode(document)
            writer.insert([key_bytes(values[0])], [body])
