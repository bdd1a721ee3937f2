"""What every collection without a server can do: be queried, and feed jobs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from docstore.backends.seams import Scannable, Selection
from docstore.client.cursors import CommandCursor, Cursor
from docstore.client.job_methods import JobMethods
from docstore.client.out import Collections
from docstore.execution.arguments import (
    SortSpec,
    Spec,
    projection_specification,
    query_specification,
    refuse_others,
    specification,
)
from docstore.execution.pipelines.aggregation import aggregate
from docstore.execution.scans import LocalSource, count
from docstore.language.distinct import compile_distinct
from docstore.language.values import unique
from mapreduce.errors import refusal
from mapreduce.executors.settings import SETTINGS, Settings
from mapreduce.native import plain


class ReadableCollection(JobMethods):
    as_source: LocalSource

    def __init__(self, documents: Scannable) -> None:
        self.as_source = LocalSource(documents)
        self.name = documents.name

    def find(
        self,
        filter: Spec | None = None,
        projection: Spec | Iterable[str] | None = None,
        skip: int = 0,
        limit: int = 0,
        no_cursor_timeout: bool = False,
        *,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        **options: Any,
    ) -> Cursor:
        refuse_others("find", options, ["filter", "projection", "skip", "limit", "sort"])
        query = query_specification(filter, let)
        cursor = Cursor(self, query, projection_specification(projection), let)
        return (cursor.sort(sort) if sort else cursor).skip(skip).limit(limit)

    def find_one(self, filter: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        """A filter that is not a dict is taken as an `_id`."""
        if filter is not None and not isinstance(filter, Mapping):
            filter = {"_id": filter}
        with self.find(filter, *args, **kwargs).limit(1) as cursor:
            return next(cursor, None)

    def aggregate(
        self, pipeline: Sequence[Spec], *, let: Spec | None = None, db: Any = None, **options: Any
    ) -> CommandCursor:
        """Run a pipeline on every core. `db` holds the other collections that a scan's names."""
        refuse_others("aggregate", {k: options[k] for k in options if k not in SETTINGS}, SETTINGS)
        database = self.database if db is None else db
        catalog = None if database is None else Collections(database)
        return CommandCursor(aggregate(self.as_source, pipeline, catalog, let, options))

    def count_documents(
        self, filter: Spec, *, skip: int = 0, limit: int | None = None, **options: Any
    ) -> int:
        refuse_others("count_documents", options, ["skip", "limit"])
        if skip < 0 or (limit is not None and limit < 1):
            raise refusal("skip cannot be negative, and limit must be positive")
        selection = Selection(specification("filter", filter), limit=limit and skip + limit)
        return max(0, self._count(selection) - skip)

    def _count(self, selection: Selection) -> int:
        settings = Settings(progress=False)
        with self.as_source.read(selection, {}, settings) as partitions:
            return count(partitions, settings)

    def _plan(self, selection: Selection) -> dict[str, Any]:
        return {"stage": "COLLSCAN"}

    def distinct(self, key: str, filter: Spec | None = None, **options: Any) -> list[Any]:
        refuse_others("distinct", options, ["filter"])
        if not isinstance(key, str):
            raise TypeError(f"key must be a field's name, not {key!r}")
        field = compile_distinct(key)
        selection = Selection(specification("filter", filter))
        with closing(self.as_source.at_one_moment(selection, field.fields)) as documents:
            found = unique(value for document in documents for value in field.values(document))
        values: list[Any] = plain([found[each] for each in sorted(found)])
        return values
