"""Collections that can be read: the job methods that all of them have, scans, and steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, Unpack, overload

from docstore.backends.seams import Catalog, Scannable
from docstore.client.bases import BaseCollection, BaseDatabase, ours, stored_javascript_of
from docstore.client.cursors import CommandCursor, Cursor
from docstore.client.job_outputs import answer
from docstore.client.options import (
    JobOptions,
    JoinOptions,
    PipelineOptions,
    QueryHints,
    ReadingOptions,
    ShellJobOptions,
    TimedHints,
    Tunings,
    checked,
)
from docstore.client.previews import html_table
from docstore.client.sessions import ClientSession
from docstore.execution import queries
from docstore.execution.arguments import (
    ProjectionSpec,
    SortSpec,
    Spec,
    mapping,
    projection_specification,
    query_specification,
    refuse_others,
)
from docstore.execution.catalogs import Neighbours, catalog_of
from docstore.execution.jobs.destinations import INLINE
from docstore.execution.jobs.feeds import SELECTING
from docstore.execution.jobs.runner import run_step
from docstore.execution.pipelines import aggregation
from docstore.execution.scans import LocalSource
from docstore.execution.schemas.reading import shape_of
from docstore.language.values import Array, Doc
from mapreduce.errors import brief, refusal
from mapreduce.job.engine import Map, Reduce

C = TypeVar("C", bound=BaseCollection)
Inline = Mapping[Literal["inline"], int]
ByName = str | Mapping[Literal["replace", "merge", "reduce"], str]
ToFolder = Mapping[Literal["folder", "parts", "partitioner", "overwrite"], object]
Inputs = Sequence[tuple[object, Map] | tuple[object, Map, Spec | None]]


class JobMethods(BaseCollection):
    """The methods that run jobs, which the collections of every backend have."""

    # fmt: off
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: None = None,
        full_response: Literal[False] = False, **options: Unpack[JobOptions]) -> list[Doc]: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: ByName,
        full_response: Literal[False] = False, **options: Unpack[JobOptions]) -> Self: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: C,
        full_response: Literal[False] = False, **options: Unpack[JobOptions]) -> C: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: Inline,
        full_response: bool = False, **options: Unpack[JobOptions]) -> Doc: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: ToFolder,
        full_response: Literal[False] = False, **options: Unpack[JobOptions]) -> Path: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: object = None, *,
        full_response: Literal[True], **options: Unpack[JobOptions]) -> Doc: ...
    @overload
    def map_reduce(self, map: Map, reduce: Reduce | None, out: object = None,
        full_response: bool = False, *, explain: bool = False,
        **options: Unpack[JobOptions]) -> Any: ...
    # fmt: on
    @checked
    def map_reduce(
        self,
        map: Map,
        reduce: Reduce | None,
        out: object = None,
        full_response: bool = False,
        *,
        explain: bool = False,
        **options: Unpack[JobOptions],
    ) -> object:
        """Call `map` on each document, and `reduce` once on all the values of each emitted key.

        With no `out`, return a list of `{"_id": key, "value": value}` in key order. Otherwise
        store the results, and return the collection or the folder's path. `out` is a name, a
        collection, `{"replace" | "merge" | "reduce": either}` or `{"folder": path}`. With
        `full_response` or `out={"inline": 1}`, return the whole response, which has the counts.

        `query`, `sort` and `limit` choose the documents. `finalize(key, value)` adjusts each
        result, `combine` pre-reduces, and `scope` gives the functions globals. `workers`, `memory`
        and `executor` say where the job runs, and never change its answer. With `explain`, read
        no document, and return the plan, which says what is compiled and why the rest is not. With
        `incremental`, map only the documents that have changed since the last such call.

        >>> db.orders.map_reduce(by_sku, add_up, query={"status": "A"})
        [{'_id': 'pears', 'value': 7}, {'_id': 'tea', 'value': 1}]
        >>> db.orders.map_reduce(by_sku, add_up, out="totals").find_one("tea")
        {'_id': 'tea', 'value': 10}
        """
        return answer(
            [self._feed(map, options)], reduce, out, self, full_response, explain, options
        )

    # fmt: off
    @overload
    def inline_map_reduce(self, map: Map, reduce: Reduce | None,
        full_response: Literal[False] = False, **options: Unpack[JobOptions]) -> list[Doc]: ...
    @overload
    def inline_map_reduce(self, map: Map, reduce: Reduce | None,
        full_response: Literal[True], **options: Unpack[JobOptions]) -> Doc: ...
    @overload
    def inline_map_reduce(self, map: Map, reduce: Reduce | None,
        full_response: bool = False, *, out: object = INLINE, explain: bool = False,
        **options: Unpack[JobOptions]) -> list[Doc] | Doc: ...
    # fmt: on
    @checked
    def inline_map_reduce(
        self,
        map: Map,
        reduce: Reduce | None,
        full_response: bool = False,
        *,
        out: object = INLINE,
        explain: bool = False,
        **options: Unpack[JobOptions],
    ) -> object:
        """Run a job as `map_reduce` does, and return its results or the whole response.

        >>> db.orders.inline_map_reduce(by_sku, add_up, full_response=True)["counts"]
        {'input': 3, 'emit': 4, 'reduce': 2, 'output': 2}
        """
        if out != INLINE:
            raise refusal("inline_map_reduce takes no out; call map_reduce to store the results")
        return self.map_reduce(map, reduce, None, full_response, explain=explain, **options)

    @checked
    def mapReduce(
        self,
        map: Map,
        reduce: Reduce | None,
        options: ShellJobOptions | str | None = None,
        **more: Unpack[ShellJobOptions],
    ) -> Any:
        """Run `map_reduce` in the mongo shell's spelling. `options` is a dict, or a name for `out`.

        >>> db.orders.mapReduce(by_sku, add_up, {"out": "totals", "limit": 1}).find_one()
        {'_id': 'pears', 'value': 5}
        """
        if isinstance(options, str):
            options = {"out": options}
        if not isinstance(options, Mapping | None):
            raise refusal(f"mapReduce takes its options as a dict, not {brief(options)}")
        joined: ShellJobOptions = {**(options or {}), **more}
        return self.map_reduce(map, reduce, **joined)

    @checked
    def step(self, map: Map, reduce: Reduce | None, **options: Unpack[JobOptions]) -> "Step":
        """Run a job, and hold its results as a read-only collection for the next job.

        >>> totals = db.orders.step(by_sku, add_up)
        >>> totals.map_reduce(lambda this: emit("all", this.value), add_up)
        [{'_id': 'all', 'value': 17}]
        """
        results, response = run_step(self._feed(map, options), reduce, options)
        return Step(results, response["counts"], response["counters"], self)

    @checked
    def schema(self, query: Spec | None = None, **options: Unpack[ReadingOptions]) -> list[Doc]:
        """Return a row for each path that the documents have, through arrays too.

        `count` is how many documents have the `path`. `types` counts its values by their `$type`,
        and `elements` counts what its arrays hold. `min`, `max` and `examples` are among the
        values that are no array, document or null. Names that are data, such as dates, become `*`.

        >>> [row["path"] for row in db.orders.schema()]
        ['_id', 'status', 'items', 'items.sku', 'items.qty']
        >>> db.orders.schema({"status": "A"})[-1]
        {'path': 'items.qty', 'count': 2, 'types': {'int': 3}, 'elements': {}, 'min': 1, 'max': 5...
        """
        return shape_of(self._source, self._sent(query), options, self._permit(options)).rows()

    def _repr_html_(self) -> str:
        return html_table(self._source.examples())


Others = BaseDatabase | Mapping[str, BaseCollection]
"""Where a pipeline finds the other collections that it names."""


class ReadableCollection(JobMethods):
    """Documents that docstore itself can query, aggregate and map. `scan` returns one."""

    _source: LocalSource

    def __init__(
        self, documents: Scannable, neighbours: Neighbours | None = None, javascript: bool = False
    ) -> None:
        self._source, self.name = LocalSource(documents), documents.name
        self._neighbours, self._runs_javascript = neighbours, javascript is True

    def _hinted_order(self, hint: object) -> Spec:
        return queries.hinted_order(self._source.documents, hint)

    @checked
    def find(
        self,
        filter: Spec | None = None,
        projection: ProjectionSpec | None = None,
        skip: int = 0,
        limit: int = 0,
        no_cursor_timeout: bool = False,
        *,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        hint: SortSpec | None = None,
        max_time_ms: int | None = None,
        session: ClientSession | None = None,
        **hints: Unpack[Tunings],
    ) -> Cursor:
        """Return a cursor over the documents that match `filter`, with the fields in `projection`.

        >>> db.orders.find({"items.qty": {"$gte": 5}}, ["status"]).to_list()
        [{'_id': 1, 'status': 'A'}, {'_id': 3, 'status': 'B'}]
        """
        if session is not None:
            self._joining(session)  # This only checks it. The cursor joins it as it reads.
        query = query_specification(self._sent(filter), self._sent(let), self._permit())
        projected = projection_specification(projection, self._codec)
        cursor = Cursor(self, self._source, query, projected, session)
        cursor.hint(hint).max_time_ms(max_time_ms)
        return (cursor.sort(sort) if sort else cursor).skip(skip).limit(limit)

    @checked
    def find_one(
        self,
        filter: object = None,
        projection: ProjectionSpec | None = None,
        skip: int = 0,
        limit: int = 0,
        no_cursor_timeout: bool = False,
        *,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        hint: SortSpec | None = None,
        **hints: Unpack[TimedHints],
    ) -> Doc | None:
        """Return the first document that `find` would, or None. A filter may be just an `_id`.

        >>> db.orders.find_one(3)
        {'_id': 3, 'status': 'B', 'items': [{'sku': 'tea', 'qty': 9}]}
        """
        if type(filter) is not dict and not isinstance(filter, Mapping | None):
            filter = {"_id": filter}
        is_plain = projection is None and not (skip or limit or sort or let or hint)
        if is_plain and (found := queries.look_up(self._source, self._sent(filter))) is not None:
            return self._codec.received(found) if found else None
        with self.find(filter, projection, skip, 1, sort=sort, let=let, hint=hint) as cursor:
            return next(cursor, None)

    @checked
    def count_documents(
        self, filter: Spec, *, skip: int = 0, limit: int | None = None, **hints: Unpack[QueryHints]
    ) -> int:
        """Count the documents that match `filter`. The filter `{}` matches all of them.

        >>> db.orders.count_documents({"status": "A"})
        2
        """
        query = query_specification(self._sent(filter), permit=self._permit())
        return queries.count_documents(self._source, query, skip, limit)

    @checked
    def distinct(self, key: str, filter: Spec | None = None, **hints: Unpack[QueryHints]) -> Array:
        """Return each value on the path `key` once, among the documents that match `filter`.

        >>> db.orders.distinct("items.sku", {"status": "A"})
        ['pears', 'tea']
        """
        return self.find(filter).distinct(key)

    # fmt: off
    @overload
    def aggregate(self, pipeline: Sequence[Spec], *, let: Spec | None = None,
        db: Others | None = None, explain: Literal[False] = False,
        **options: Unpack[PipelineOptions]) -> CommandCursor: ...
    @overload
    def aggregate(self, pipeline: Sequence[Spec], *, let: Spec | None = None,
        db: Others | None = None, explain: Literal[True],
        **options: Unpack[PipelineOptions]) -> Doc: ...
    # fmt: on
    @checked
    def aggregate(
        self,
        pipeline: Sequence[Spec],
        *,
        let: Spec | None = None,
        db: Others | None = None,
        explain: bool = False,
        **options: Unpack[PipelineOptions],
    ) -> CommandCursor | Doc:
        """Run a pipeline on every core. `let` gives it variables.

        A scan's `$lookup` joins a file in the same folder. `db` says where else to look: it is a
        database, which `$out` can write to, or a dict of names and collections. With `explain`,
        read no document, and return the plan, which says which stages are compiled.

        >>> db.orders.aggregate([{"$sortByCount": "$status"}]).to_list()
        [{'_id': 'A', 'count': 2}, {'_id': 'B', 'count': 1}]
        """
        refuse_others("aggregate's cursor", mapping("cursor", options.pop("cursor", None)))
        around = self._neighbours if self.database is None else self.database
        catalog = _catalog(around if db is None else ours(db))
        permit = self._permit(options)
        arguments = self._source, self._sent(pipeline), catalog, self._sent(let), options, permit
        if explain:
            return aggregation.explain(*arguments)
        return CommandCursor(self._codec.each_received(aggregation.aggregate(*arguments)))


def _catalog(db: object) -> Catalog | None:
    match db:
        case None:
            return None
        case BaseDatabase():
            return db._catalog()
        case Neighbours():
            return db.catalog()
        case Mapping():
            own = {name: ours(each) for name, each in db.items()}
            sources = {name: x._source for name, x in own.items() if isinstance(x, BaseCollection)}
            if len(sources) == len(own):
                return catalog_of(sources)
    raise refusal(f"db must be a database, or a dict of names and collections, not {brief(db)}")


class Step(ReadableCollection):
    """A job's results, as `{"_id": key, "value": value}`, with its `counts` and `counters`."""

    def __init__(
        self,
        results: Scannable,
        counts: dict[str, int],
        counters: dict[str, int],
        origin: BaseCollection,
    ) -> None:
        super().__init__(results, javascript=origin._runs_javascript)
        self.counts, self.counters = counts, counters
        # Holding the origin itself would keep every earlier step's results.
        self._home: BaseDatabase | None = (
            origin._home if isinstance(origin, Step) else origin.database
        )

    def _stored_javascript(self) -> Doc:
        return stored_javascript_of(self._home)


# fmt: off
@overload
def map_reduce(inputs: Inputs, reduce: Reduce | None, out: None = None,
    full_response: Literal[False] = False, **options: Unpack[JoinOptions]) -> list[Doc]: ...
@overload
def map_reduce(inputs: Inputs, reduce: Reduce | None, out: C,
    full_response: Literal[False] = False, **options: Unpack[JoinOptions]) -> C: ...
@overload
def map_reduce(inputs: Inputs, reduce: Reduce | None, out: object = None, *,
    full_response: Literal[True], **options: Unpack[JoinOptions]) -> Doc: ...
@overload
def map_reduce(inputs: Inputs, reduce: Reduce | None, out: object = None,
    full_response: bool = False, *, explain: bool = False,
    **options: Unpack[JoinOptions]) -> Any: ...
# fmt: on
@checked
def map_reduce(
    inputs: Inputs,
    reduce: Reduce | None,
    out: object = None,
    full_response: bool = False,
    *,
    explain: bool = False,
    **options: Unpack[JoinOptions],
) -> object:
    """Run one job over several inputs, each `(collection, map)` or `(collection, map, query)`.

    A key's values come in the order of the inputs. A name in `out` is in the first input's
    database. The rest is as in `Collection.map_reduce`.

    >>> returns = docstore.scan([{"sku": "tea", "qty": 4}])
    >>> inputs = [(db.orders, by_sku), (returns, lambda this: emit(this.sku, -this.qty))]
    >>> docstore.map_reduce(inputs, add_up)
    [{'_id': 'pears', 'value': 7}, {'_id': 'tea', 'value': 6}]
    """
    if selecting := options.keys() & set(SELECTING):
        raise refusal(f"{min(selecting)} cannot span inputs; write (collection, map, query)")
    feeds, collections = [], []
    for each in inputs if isinstance(inputs, list | tuple) and inputs else [inputs]:
        collection, map, query = _checked_input(each)
        feeds.append(collection._feed(map, {**options, "query": query}))
        collections.append(collection)
    first = next((each for each in collections if each.database is not None), collections[0])
    return answer(feeds, reduce, out, first, full_response, explain, options)


def _checked_input(given: Any) -> tuple[BaseCollection, Map, object]:
    match given:
        case [named, map, *query] if len(query) < 2:
            if isinstance(collection := ours(named), BaseCollection):
                return collection, map, query[0] if query else None
    raise refusal(f"inputs are a list of (collection, map), not {brief(given)}")
