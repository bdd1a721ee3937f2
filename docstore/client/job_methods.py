"""The mapReduce methods of every collection."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from docstore.backends.job_ids import Place
from docstore.backends.seams import Source, Target
from docstore.client.out import INLINE, STEP, as_ours, destination, is_collection
from docstore.execution.jobs.runner import SELECTING, Feed, run_job, signature
from mapreduce.errors import brief, refusal
from mapreduce.job.engine import Map, Reduce

if TYPE_CHECKING:
    from docstore.client.step import Step


class JobMethods:
    as_source: Source
    as_target: Target | None = None
    database: Any = None

    def map_reduce(
        self,
        map: Map,
        reduce: Reduce | None,
        out: Any = None,
        full_response: bool = False,
        **options: Any,
    ) -> Any:
        """Run a job, as PyMongo 3 did.

        Returns the output collection; the whole response for `full_response` or
        `out={"inline": 1}`; or with no `out`, a list of `{"_id": key, "value": value}`.
        """
        return _answer(
            [Feed(self.as_source, map, options)], reduce, out, self.database, full_response, options
        )

    def step(self, map: Map, reduce: Reduce | None, **options: Any) -> "Step":
        """Run a job whose results are a collection with no name, which goes once it is unused."""
        step: Step = self.map_reduce(map, reduce, STEP, **options)
        return step

    def inline_map_reduce(
        self, map: Map, reduce: Reduce | None, full_response: bool = False, **options: Any
    ) -> Any:
        """Run a job, and return its results in key order, or the whole response."""
        if options.pop("out", INLINE) != INLINE:
            raise refusal("inline_map_reduce takes no out; call map_reduce to store the results")
        return self.map_reduce(map, reduce, None, full_response, **options)

    def mapReduce(self, map: Map, reduce: Reduce | None, options: Any = None, **more: Any) -> Any:
        """The shell's spelling: `options` is a dict that may hold `out`, or just a name."""
        if isinstance(options, str):
            options = {"out": options}
        if not isinstance(options, Mapping | None):
            raise refusal(f"mapReduce takes its options as a dict, not {brief(options)}")
        return self.map_reduce(map, reduce, **{**(options or {}), **more})


def map_reduce(
    inputs: Sequence[tuple[Any, ...]],
    reduce: Reduce | None,
    out: Any = None,
    full_response: bool = False,
    **options: Any,
) -> Any:
    """Run one job over several inputs, each `(collection, map)` or `(collection, map, query)`.

    A key's values come in the order of the inputs. A name in `out` is in the first database.
    """
    if selecting := options.keys() & set(SELECTING):
        raise refusal(f"{min(selecting)} cannot span inputs; write (collection, map, query)")
    feeds, databases = [], []
    each: Any
    for each in inputs if isinstance(inputs, list | tuple) and inputs else [inputs]:
        match each:
            case [collection, map, *query] if len(query) < 2 and is_collection(
                own := as_ours(collection)
            ):
                feeds.append(Feed(own.as_source, map, {"query": query[0] if query else None}))
                databases.append(own.database)
            case _:
                raise refusal(f"inputs are a list of (collection, map), not {brief(each)}")
    database = next((each for each in databases if each is not None), None)
    return _answer(feeds, reduce, out, database, full_response, options)


def _answer(
    feeds: list[Feed],
    reduce: Reduce | None,
    out: Any,
    database: Any,
    full_response: bool,
    options: Mapping[str, Any],
) -> Any:
    output = destination(out, database)
    response = run_job(feeds, reduce, output, options)
    if output is None:
        return response if full_response or out is not None else response["results"]
    if isinstance(out, Mapping) and out == STEP:
        output.collection.counts, output.collection.counters = (
            response["counts"],
            response["counters"],
        )
        first = feeds[0].source.place  # For a job_id, a step is known by what it was made from.
        output.collection.held.place = Place(first.database, str(signature(feeds, "step", first)))
        response["result"] = output.collection
    return response if full_response else output.collection
