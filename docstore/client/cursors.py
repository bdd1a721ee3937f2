"""The cursors that `find` and `aggregate` return."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any, Self, overload

import pymongo.cursor
from pymongo.errors import InvalidOperation

from docstore.backends.seams import Selection
from docstore.client.preferences import refuse_pymongos
from docstore.client.previews import ROWS_READ, html_table
from docstore.execution import queries
from docstore.execution.arguments import SortSpec, sort_specification
from docstore.execution.scans import LocalSource
from docstore.execution.time_limits import TimeLimit
from docstore.language.query import Query
from docstore.language.values import Array, Doc


class _Results(Iterator[Doc]):
    """What both kinds of cursor have in common."""

    alive = True
    """False once the cursor has been closed, or has been found to hold no more documents."""

    def next(self) -> Doc:
        """Return the next document, or raise `StopIteration`.

        >>> db.orders.find({}, ["status"]).next()
        {'_id': 1, 'status': 'A'}
        """
        return next(self)

    def to_list(self, length: int | None = None) -> list[Doc]:
        """Return the remaining documents, or at most `length` of them.

        >>> db.orders.find({}, ["_id"]).to_list(2)
        [{'_id': 1}, {'_id': 2}]
        """
        return list(islice(self, length))

    def batch_size(self, batch_size: int) -> Self:
        """Change nothing: there are no round trips to a server to tune.

        >>> len(db.orders.find().batch_size(2).to_list())
        3
        """
        if _whole("batch_size", batch_size) < 0:
            raise ValueError("batch_size must be >= 0")
        return self

    @abstractmethod
    def close(self) -> None: ...

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            refuse_pymongos(pymongo.cursor.Cursor, name)
            raise AttributeError(f"a cursor has no attribute {name!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Cursor(_Results):
    """The documents that `find` selects. Nothing is read until the first is asked for."""

    def __init__(
        self, collection: Any, source: LocalSource, query: Query, projection: Doc, session: object
    ) -> None:
        self.collection, self.session = collection, session
        self._hint: SortSpec | None = None
        self._max_time_ms = 0
        self._time_limit: TimeLimit | None = None
        self._source, self._query, self._projection = source, query, projection
        self._sort: Doc = {}
        self._skip = self._limit = 0
        self._is_empty = False
        self._results: Generator[Doc] | None = None
        self._ahead: tuple[Doc, ...] = ()
        """Documents that were read for a notebook's preview, and are still to be given."""

    def sort(self, key_or_list: SortSpec, direction: int | None = None) -> Self:
        """Order the documents by one field, or by a list of `(field, direction)`.

        >>> [order["_id"] for order in db.orders.find().sort("status", -1)]
        [3, 1, 2]
        """
        self._check_unread()
        self._sort = sort_specification(key_or_list, direction)
        return self

    def skip(self, skip: int) -> Self:
        """Leave out the first `skip` documents.

        >>> [order["_id"] for order in db.orders.find().skip(1)]
        [2, 3]
        """
        self._check_unread()
        if _whole("skip", skip) < 0:
            raise ValueError("skip must be >= 0")
        self._skip = skip
        return self

    def limit(self, limit: int) -> Self:
        """Give at most `limit` documents. Zero means no limit.

        >>> [order["_id"] for order in db.orders.find().limit(2)]
        [1, 2]
        """
        self._check_unread()
        self._limit, self._is_empty = abs(_whole("limit", limit)), False
        return self

    def hint(self, index: SortSpec | None) -> Self:
        """Name an index, which must exist. Without a sort, documents then come in its order.

        >>> _ = db.orders.create_index([("status", -1)], name="latest")
        >>> [order["status"] for order in db.orders.find().hint("latest")]
        ['B', 'A', 'A']
        """
        self._check_unread()
        self._hint = index
        return self

    def max_time_ms(self, max_time_ms: int | None) -> Self:
        """Raise `ExecutionTimeout` once the search has taken this many milliseconds in all.

        >>> len(db.orders.find().max_time_ms(60_000).to_list())
        3
        """
        self._check_unread()
        self._max_time_ms = 0 if max_time_ms is None else _whole("max_time_ms", max_time_ms)
        return self

    def where(self, code: str) -> Self:
        """Add a `$where` to the filter. It needs `javascript=True`, and replaces any earlier one.

        >>> numbers = docstore.scan([{"n": 1}, {"n": 2}], javascript=True)
        >>> numbers.find().where("this.n > 1").to_list()
        [{'n': 2}]
        """
        self._check_unread()
        if not isinstance(code, str):
            raise TypeError(f"code must be a string or a Code, not {type(code).__name__}")
        self._query = replace(self._query, spec={**self._query.spec, "$where": code})
        return self

    def comment(self, comment: object) -> Self:
        """Change nothing: there is no server's log to write it to.

        >>> len(db.orders.find().comment("report").to_list())
        3
        """
        return self

    def allow_disk_use(self, allow_disk_use: bool) -> Self:
        """Change nothing: a sort always spills to disk if it must.

        >>> len(db.orders.find().allow_disk_use(True).to_list())
        3
        """
        return self

    def explain(self) -> Doc:
        """Say whether this cursor would read through an index, and which.

        >>> db.orders.find({"status": "A"}).explain()["queryPlanner"]
        {'winningPlan': {'stage': 'COLLSCAN'}}
        """
        plan = queries.winning_plan(self._source, self._selection())
        return {"queryPlanner": {"winningPlan": plan}, "ok": 1.0}

    def distinct(self, key: str) -> Array:
        """Return each value on the path `key` once, among the documents that match the filter.

        >>> db.orders.find({"status": "B"}).distinct("items.sku")
        ['tea']
        """
        with self._surroundings(TimeLimit(self._max_time_ms) if self._max_time_ms else None):
            values = queries.distinct(self._source, key, self._query)
        return list(self.collection._codec.each_received(iter(values)))

    def __copy__(self) -> Self:
        return self.clone()

    def __deepcopy__(self, memo: object) -> Self:
        return self.clone()

    def clone(self) -> Self:
        """Return an unread cursor with the same filter and options.

        >>> cursor = db.orders.find()
        >>> next(cursor) == next(cursor.clone())
        True
        """
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._results, twin._ahead, twin.alive = None, (), True
        return twin

    def rewind(self) -> Self:
        """Start again, so that the next document is the first.

        >>> cursor = db.orders.find()
        >>> next(cursor) == next(cursor.rewind())
        True
        """
        self.close()
        self._results, self.alive = None, True
        return self

    def close(self) -> None:
        """Give up the remaining documents.

        >>> cursor = db.orders.find()
        >>> cursor.close()
        >>> cursor.to_list()
        []
        """
        self.alive, self._ahead = False, ()
        if self._results is not None:
            self._results.close()

    def _repr_html_(self) -> str:
        """A notebook shows the next documents, which are then still to come."""
        if self._results is None and self._source.batches is not None and self.alive:
            with self.clone() as twin:
                twin._limit = min(self._limit or ROWS_READ, ROWS_READ)
                return html_table(twin)
        self._ahead = ahead = tuple(islice(self, ROWS_READ))
        self.alive = bool(ahead)
        return html_table(ahead)

    def __next__(self) -> Doc:
        if self._ahead:
            first, self._ahead = self._ahead[0], self._ahead[1:]
            return first
        if self._results is None:
            self._time_limit = TimeLimit(self._max_time_ms) if self._max_time_ms else None
        if self.session is None and self._time_limit is None:
            return self._next()
        with self._surroundings(self._time_limit):
            return self._next()

    @contextmanager
    def _surroundings(self, limit: TimeLimit | None) -> Iterator[None]:
        joining = nullcontext() if self.session is None else self.collection._joining(self.session)
        with joining, limit.running() if limit else nullcontext():
            yield

    def _next(self) -> Doc:
        if self._results is None:
            self._results = queries.find(
                self._source, self._selection(), self._projection, self._skip
            )
        found = next(self._results, None) if self.alive and not self._is_empty else None
        if found is None:
            self.alive = False
            raise StopIteration
        received: Doc = self.collection._codec.received(found)
        return received

    @overload
    def __getitem__(self, index: int) -> Doc: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Doc | Self:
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

    def _selection(self) -> Selection:
        query = replace(self._query)  # A copy, so that `$$NOW` moves on after `rewind`.
        hinted = {} if self._hint is None else self.collection._hinted_order(self._hint)
        limit = self._skip + self._limit if self._limit else None
        return Selection(query, queries.unless_natural(self._sort or hinted), limit)

    def _check_unread(self) -> None:
        if self._results is not None:
            raise InvalidOperation("cannot set options after executing query; rewind() first")


class CommandCursor(_Results):
    """The results of `aggregate` or `list_indexes`, which has already run to its end."""

    def __init__(self, results: Iterator[Doc]) -> None:
        self._results: Iterator[Doc] = tee(results, 1)[0]  # Another tee of it can then look ahead.

    def try_next(self) -> Doc | None:
        """Return the next document, or None if there are no more.

        >>> cursor = db.orders.aggregate([{"$count": "orders"}])
        >>> cursor.try_next(), cursor.try_next()
        ({'orders': 3}, None)
        """
        found = next(self._results, None)
        self.alive = found is not None
        return found

    def close(self) -> None:
        """Give up the remaining documents.

        >>> cursor = db.orders.aggregate([])
        >>> cursor.close()
        >>> cursor.to_list()
        []
        """
        self._results, self.alive = tee((), 1)[0], False

    def _repr_html_(self) -> str:
        return html_table(tee(self._results)[1])

    def __iter__(self) -> Iterator[Doc]:
        # A loop runs at the iterator's own speed, and then `try_next` notes that it has ended.
        return chain(self._results, iter(self.try_next, None))

    def __next__(self) -> Doc:
        if (found := self.try_next()) is None:
            raise StopIteration
        return found


def _whole(name: str, number: object) -> int:
    if not isinstance(number, int):
        raise TypeError(f"{name} must be an integer, not {number!r}")
    return number
