"""An embedded collection, as a source and a target."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pymongo.errors import DuplicateKeyError

from docstore.backends.embedded.rows import cut, partition_rows
from docstore.backends.embedded.store import Store
from docstore.backends.embedded.table import Table, changing
from docstore.backends.seams import Commit, MergeRule
from mapreduce import Document
from mapreduce.errors import brief, refusal
from mapreduce.native import key_bytes, read_bson, split_bson
from mapreduce.partitions import BATCH_BYTES, BsonBytes, Partition

_QUERY_PLAN_KILLED = 175


@dataclass(frozen=True)
class Stored:
    store: Store
    name: str

    @contextmanager
    def table(self) -> Iterator[Table | None]:
        with self.store.reading() as connection:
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
    def snapshot(self, query: Document) -> Iterator[Iterable[Partition]]:
        with self.table() as table:
            yield partition_rows(self.store.path, table) if table else []

    def walk(self, query: Document) -> Iterator[Partition]:
        with self.table() as first:
            pages = cut(first.positions(), first.size // BATCH_BYTES + 1) if first else []
        for page in pages:
            with self.table() as table:
                if table is None or first is None or table.id != first.id:
                    raise refusal(
                        f"{self.name} was dropped or replaced while a cursor read it; find again",
                        _QUERY_PLAN_KILLED,
                    )
                pieces = list(table.read(page))
            yield from map(BsonBytes, pieces)

    def glimpse(self) -> Iterable[Partition]:
        return self.walk(Document())

    def check(self, rule: MergeRule | None = None) -> None:
        if rule and rule.on != ("_id",):
            raise refusal("$merge needs a unique index on those fields", 51183)

    def has_finished(self, job_id: str) -> bool:
        with self.store.reading() as connection:
            return bool(
                connection.execute(
                    "SELECT 1 FROM finished_jobs WHERE target = ? AND id = ?", [self.name, job_id]
                ).fetchall()
            )

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        with self.store.writing() as connection:
            if commit.job_id is not None:
                if self.has_finished(commit.job_id):
                    return
                connection.execute(
                    "INSERT INTO finished_jobs VALUES (?, ?)", [self.name, commit.job_id]
                )
            with changing(self.store, self.name, emptied=commit.mode == "replace") as table:
                for block in blocks:
                    _merge(table, block, commit)

    def drop(self) -> None:
        with self.store.writing() as connection:
            connection.execute("DELETE FROM finished_jobs WHERE target = ?", [self.name])
            if table := Table.find(connection, self.name):
                table.drop()


def _merge(table: Table, block: bytes, commit: Commit) -> None:
    for body, found in zip(split_bson(block), read_bson(block, {"_id": None}), strict=True):
        key = key_bytes(found["_id"])
        if commit.rule.unmatched == "insert" and table.insert(key, body):
            continue
        if commit.mode == "replace":
            raise DuplicateKeyError(f"two results have the _id {brief(found['_id'])}", 11000)
        if row := table.get(key):
            position, old = row
            table.replace(position, old, commit.fold(old, body) if commit.fold else body)
        elif commit.rule.unmatched == "fail":
            raise refusal(f"$merge found no document with the _id {brief(found['_id'])}", 13113)
