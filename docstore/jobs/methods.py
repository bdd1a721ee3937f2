"""The mapReduce methods of every collection."""

from collections.abc import Mapping
from typing import Any

from docstore.backends.seams import Source, Target
from docstore.jobs.output import INLINE, destination
from docstore.jobs.running import run_job
from mapreduce.errors import brief, refusal
from mapreduce.job import Map, Reduce


class JobMethods:
    as_source: Source
    as_target: Target | None = None
    database: Any = None

    def map_reduce(
        self, map: Map, reduce: Reduce, out: Any = None, full_response: bool = False, **options: Any
    ) -> Any:
        """Run a job, as PyMongo 3 did.

        Returns the output collection; the whole response for `full_response` or
        `out={"inline": 1}`; or with no `out`, a list of `{"_id": key, "value": value}`.
        """
        output = destination(out, self.database)
        response = run_job(self.as_source, map, reduce, output, options)
        if full_response or (output is None and out is not None):
            return response
        return response["results"] if output is None else output.collection

    def inline_map_reduce(
        self, map: Map, reduce: Reduce, full_response: bool = False, **options: Any
    ) -> Any:
        """Run a job, and return its results in key order, or the whole response."""
        if options.pop("out", INLINE) != INLINE:
            raise refusal("inline_map_reduce takes no out; call map_reduce to store the results")
        return self.map_reduce(map, reduce, None, full_response, **options)

    def mapReduce(self, map: Map, reduce: Reduce, options: Any = None, **more: Any) -> Any:
        """The shell's spelling: `options` is a dict that may hold `out`, or just a name."""
        if isinstance(options, str):
            options = {"out": options}
        if not isinstance(options, Mapping | None):
            raise refusal(f"mapReduce takes its options as a dict, not {brief(options)}")
        return self.map_reduce(map, reduce, **{**(options or {}), **more})
