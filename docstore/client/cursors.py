"""The cursor that `find` returns."""

import copy
from collections.abc import Generator, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, overload

from pymongo.errors import InvalidOperation

from docstore.backends.seams import Selection
from docstore.execution.arguments import SortSpec, outermost_scope, sort_specification
from docstore.language.filters import compile_filter
from docstore.language.projections import Projection, compile_projection
from docstore.language.sorts import compile_sort
from docstore.language.values import Doc
from mapreduce.native import Document, plain

if TYPE_CHECKING:
    from docstore.client.readable import ReadableCollection


class Cursor:
    """As in PyMongo, nothing is read until the first document is asked for."""

    def __init__(
        self, collection: "ReadableCollection", query: Doc, projection: Document, let: object
    ) -> None:
        self.collection = collection
        self._query, self._projection, self._sort = query, projection, Document()
        self._let = let
        self._skip = self._limit = 0
        self._is_empty = False
        self._results: Generator[dict[str, Any]] | None = None
        self.alive = True

    def sort(self, key_or_list: SortSpec, direction: int | None = None) -> Self:
        self._check_unread()
        self._sort = sort_specification(key_or_list, direction)
        return self

    def skip(self, skip: int) -> Self:
        self._check_unread()
        if _whole("skip", skip) < 0:
            raise ValueError("skip must be >= 0")
        self._skip = skip
        return self

    def limit(self, limit: int) -> Self:
        """Zero means no limit."""
        self._check_unread()
        self._limit, self._is_empty = abs(_whole("limit", limit)), False
        return self

    def batch_size(self, batch_size: int) -> Self:
        """There are no round trips to tune, so this changes nothing."""
        _whole("batch_size", batch_size)
        return self

    def explain(self) -> dict[str, Any]:
        """Say whether this cursor would read through an index, and which."""
        compile_filter(self._query)
        compile_sort(self._sort)
        return {"queryPlanner": {"winningPlan": self.collection._plan(self._selection)}, "ok": 1.0}

    @property
    def _selection(self) -> Selection:
        return Selection(self._query, self._sort, self._skip + self._limit if self._limit else None)

    def distinct(self, key: str) -> list[Any]:
        return self.collection.distinct(key, self._query)

    def to_list(self, length: int | None = None) -> list[dict[str, Any]]:
        return list(islice(self, length))

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._results, twin.alive = None, True
        return twin

    def rewind(self) -> Self:
        self.close()
        self._results, self.alive = None, True
        return self

    def close(self) -> None:
        self.alive = False
        if self._results is not None:
            self._results.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        if self._results is None:
            projection = None
            if self._projection:
                scope = outermost_scope(self._let)
                projection = compile_projection(self._projection, self._query, scope)
            self._results = _results(self.collection, self._selection, projection, self._skip)
        found = next(self._results, None) if self.alive and not self._is_empty else None
        if found is None:
            self.alive = False
            raise StopIteration
        return found

    next = __next__

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | Self:
        self._check_unread()
        if isinstance(index, slice):
            start, stop = index.start or 0, index.stop
            if index.step is not None or start < 0 or (stop is not None and stop < start):
                raise IndexError("a cursor's slice takes no step, and no negative index")
            self.skip(start).limit(0 if stop is None else stop - start)
            self._is_empty = stop == start
            return self
        if _whole("index", index) >= 0:
            for found in self.clone().skip(self._skip + index).limit(1):
                return found
        raise IndexError(f"the cursor has no document {index}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_unread(self) -> None:
        if self._results is not None:
            raise InvalidOperation("cannot set options after executing query; rewind() first")


def _results(
    collection: "ReadableCollection", selection: Selection, projection: Projection | None, skip: int
) -> Generator[dict[str, Any]]:
    found = collection.as_source.find(selection, projection.fields if projection else None)
    for document in islice(found, skip, None):
        yield plain(projection.apply(document) if projection else document)


def _whole(name: str, number: object) -> int:
    if not isinstance(number, int):
        raise TypeError(f"{name} must be an integer, not {number!r}")
    return number


class CommandCursor:
    """The results of `aggregate`, which has run to its end."""

    def __init__(self, results: Iterator[Doc]) -> None:
        self._results, self.alive = results, True

    def __iter__(self) -> Iterator[Doc]:
        return self._results

    def __next__(self) -> Doc:
        if (found := self.try_next()) is None:
            raise StopIteration
        return found

    next = __next__

    def try_next(self) -> Doc | None:
        found = next(self._results, None)
        self.alive = found is not None
        return found

    def to_list(self, length: int | None = None) -> list[Doc]:
        return list(islice(self._results, length))

    def batch_size(self, batch_size: int) -> Self:
        return self

    def close(self) -> None:
        self._results, self.alive = iter(()), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
