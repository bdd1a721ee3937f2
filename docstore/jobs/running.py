"""Run one job, from its options to its response."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from docstore.arguments import mapping, refuse_others, sort_specification
from docstore.backends.seams import Commit, Selection, Source, refuse_emptying
from docstore.jobs.diagnosis import warn_of_absent_fields
from docstore.jobs.output import Destination
from docstore.jobs.stored_results import StoredResults, folded
from mapreduce.engine import MapReduce
from mapreduce.errors import refusal
from mapreduce.job import Map, Reduce
from mapreduce.native import InlineResults
from mapreduce.settings import SETTINGS
from mapreduce.tally import Tally
from mapreduce.tasks import Output

_SELECTING = ("query", "sort", "limit", "collation")
_ENGINE = ("finalize", "combine", "scope", "on_error", *SETTINGS)
_OBSOLETE = ("nonAtomic", "jsMode", "verbose")  # A server accepts these too, to no effect.


def run_job(
    source: Source, map: Map, reduce: Reduce, out: Destination | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    started = time.monotonic()
    known = (*_SELECTING, *_ENGINE, *_OBSOLETE, "job_id")
    refuse_others("map_reduce", {k: v for k, v in options.items() if k not in known}, known)
    selection = _selection(options)
    job = MapReduce(
        map,
        reduce,
        results=InlineResults if out is None else StoredResults,
        **{name: options[name] for name in _ENGINE if name in options},
    )
    job_id = _job_id(options.get("job_id"), out)
    response: dict[str, Any] = {} if out is None else {"result": out.reported}
    if out is not None:
        out.target.check()
    with ExitStack() as finished:
        if out is not None and job_id is not None and out.target.has_finished(job_id):
            output = Output(iter(()), Tally())
        else:
            with source.read(selection, job.fields, job.settings) as partitions:
                output = finished.enter_context(job.run(partitions))
            warn_of_absent_fields(job, output.tally, source)
            if out is None:
                response["results"] = job.inline(output)
            else:
                _commit(job, output, source, out, job_id)
    counts = output.tally.counts
    if options.get("on_error") == "skip":
        response["skipped"] = {"count": counts["skipped"], "first": output.tally.faults}
    return response | {
        "counts": {name: counts[name] for name in ("input", "emit", "reduce", "output")},
        "counters": {},
        "timeMillis": round((time.monotonic() - started) * 1000),
        "ok": 1.0,
    }


def _selection(options: Mapping[str, Any]) -> Selection:
    limit = options.get("limit")
    is_whole = isinstance(limit, int | float) and not isinstance(limit, bool) and limit % 1 == 0
    if limit is not None and not (is_whole and limit > 0):
        raise refusal(f"limit must be a whole number from 1, not {limit!r}; or leave it out")
    try:
        query, sort = (
            mapping("query", options.get("query")),
            sort_specification(options.get("sort")),
        )
        return Selection(query, sort, limit and int(limit), options.get("collation"))
    except (TypeError, ValueError) as error:
        raise refusal(str(error)) from None


def _job_id(job_id: object, out: Destination | None) -> str | None:
    if job_id is not None and out is None:
        raise refusal("job_id is remembered by the output collection; pass out, or leave it out")
    if job_id is not None and not (isinstance(job_id, str) and job_id):
        raise refusal(f"job_id must be a string such as '2020-03-01', not {job_id!r}")
    return job_id


def _commit(
    job: MapReduce, output: Output, source: Source, out: Destination, job_id: str | None
) -> None:
    if out.mode == "merge":
        out.target.write(output.blocks, Commit("merge", None, job_id))
    elif out.mode == "reduce":
        with ExitStack() as opened:
            functions, _ = opened.enter_context(job.parcel.open("reduce"))

            def blocks() -> Iterator[bytes]:
                yield from output.blocks
                opened.close()  # Its check on shared state must come before the commit.

            out.target.write(blocks(), Commit("merge", partial(folded, functions), job_id))
    else:
        if not output.tally.counts["input"]:
            refuse_emptying(source, out.target)
        out.target.write(output.blocks, Commit("replace", None, job_id))
