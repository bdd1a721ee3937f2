"""Run one job, from its options to its response."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from docstore.backends.job_ids import JobId, Place, Signature
from docstore.backends.seams import Commit, Moment, Selection, Source, refuse_emptying
from docstore.client.out import Destination
from docstore.execution.arguments import (
    bypasses_validation,
    mapping,
    refuse_others,
    sort_specification,
)
from docstore.execution.jobs.diagnosis import warn_of_absent_fields
from docstore.execution.jobs.signatures import signature_of
from docstore.execution.jobs.stored_results import folded
from docstore.execution.mistakes import report, survey_for, why_nothing_matched
from docstore.execution.surveys import Survey
from mapreduce.data.partitions import Stream, total_size
from mapreduce.errors import codes, refusal
from mapreduce.executors.settings import SETTINGS
from mapreduce.job.engine import Map, MapReduce, Reduce
from mapreduce.job.steps import FromInput
from mapreduce.native import InlineResults
from mapreduce.shuffle.tally import Tally, counting
from mapreduce.shuffle.tasks import Output

SELECTING = ("query", "sort", "limit", "collation")
_ENGINE = ("finalize", "combine", "scope", "on_error", *SETTINGS)
_OBSOLETE = ("nonAtomic", "jsMode", "verbose")  # A server accepts these too, to no effect.


class Feed(NamedTuple):
    """One of a job's inputs."""

    source: Source
    map: Map
    options: Mapping[str, Any]
    """Where its query, sort and limit are."""


def run_job(
    feeds: Sequence[Feed],
    reduce: Reduce | None,
    out: Destination | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    started = time.monotonic()
    known = (*SELECTING, *_ENGINE, *_OBSOLETE, "job_id")
    refuse_others("map_reduce", {k: v for k, v in options.items() if k not in known}, known)
    selections = [_selection(feed.options) for feed in feeds]
    if reduce is None and out is not None and out.mode == "reduce":
        raise refusal("a job with no reduce cannot reduce into its output; use merge")
    job = MapReduce(
        [feed.map for feed in feeds],
        reduce,
        results=InlineResults if out is None else out.results,
        **{name: options[name] for name in _ENGINE if name in options},
    )
    job_id = _job_id(options.get("job_id"), feeds, out)
    commit = Commit("replace", job_id=job_id, bypass_validation=bypasses_validation(options))
    response: dict[str, Any] = {} if out is None else {"result": out.reported}
    if out is not None:
        out.target.check()
    with ExitStack() as finished:
        if out is not None and job_id is not None and out.target.has_finished(job_id):
            output = Output(iter(()), Tally())
        else:
            output = _run(job, feeds, selections, finished)
            _diagnose(job, output.tally, feeds, selections, out)
            if out is None:
                response["results"] = job.inline(output)
            else:
                _commit(job, output, out, commit)
    counts = output.tally.counts
    if options.get("on_error") == "skip":
        response["skipped"] = {"count": counts["skipped"], "first": output.tally.faults}
    return response | {
        "counts": {name: counts[name] for name in ("input", "emit", "reduce", "output")},
        "counters": dict(sorted(output.tally.counters.items())),
        "timeMillis": round((time.monotonic() - started) * 1000),
        "ok": 1.0,
    }


def _run(
    job: MapReduce, feeds: Sequence[Feed], selections: list[Selection], finished: ExitStack
) -> Output:
    with Moment() as moment, ExitStack() as reading:
        inputs = [
            reading.enter_context(
                feed.source.read(replace(selection, moment=moment), own.fields, job.settings)
            )
            for feed, selection, own in zip(feeds, selections, job.mappers, strict=True)
        ]
        sizes = list(map(total_size, inputs))
        marked = (FromInput(each, number) for number, own in enumerate(inputs) for each in own)
        partitions = Stream(marked, None if None in sizes else sum(filter(None, sizes)))
        return finished.enter_context(job.run(partitions))


def _diagnose(
    job: MapReduce,
    tally: Tally,
    feeds: Sequence[Feed],
    selections: list[Selection],
    out: Destination | None,
) -> None:
    replaced = out.target if out is not None and out.mode == "replace" else None
    for number, (feed, selection) in enumerate(zip(feeds, selections, strict=True)):
        if tally.counts[f"input {number}"]:
            warn_of_absent_fields(job, number, tally, feed.source)
            continue
        subject = f"the query on {feed.source.name!r}" if feeds[1:] else "the query"
        for survey in selection.surveys:
            assert isinstance(survey, Survey)
            report(why_nothing_matched(subject, survey, feed.source), replaced)
        if replaced is not None:
            refuse_emptying(feed.source, replaced)


def signature(feeds: Sequence[Feed], mode: str, beside: Place) -> Signature:
    selections = [_selection(feed.options) for feed in feeds]
    return signature_of(mode, [feed.source for feed in feeds], selections, beside)


def _selection(options: Mapping[str, Any]) -> Selection:
    limit = options.get("limit")
    is_whole = isinstance(limit, int | float) and not isinstance(limit, bool) and limit % 1 == 0
    if limit is not None and not (is_whole and limit > 0):
        raise refusal(
            f"limit must be a whole number from 1, not {limit!r}; or leave it out", codes.BAD_LIMIT
        )
    try:
        query, sort = (
            mapping("query", options.get("query")),
            sort_specification(options.get("sort")),
        )
        surveys = (survey_for(query),) if query else ()
        collation = options.get("collation")
        return Selection(query, sort, limit and int(limit), collation, surveys=surveys)
    except (TypeError, ValueError) as error:
        raise refusal(str(error)) from None


def _job_id(job_id: object, feeds: Sequence[Feed], out: Destination | None) -> JobId | None:
    if job_id is None:
        return None
    if out is None:
        raise refusal("job_id is remembered by the output collection; pass out, or leave it out")
    if not (isinstance(job_id, str) and job_id):
        raise refusal(f"job_id must be a string such as '2020-03-01', not {job_id!r}")
    return JobId(job_id, signature(feeds, out.mode, out.target.place))


def _commit(job: MapReduce, output: Output, out: Destination, commit: Commit) -> None:
    if out.mode == "merge":
        out.target.write(output.blocks, replace(commit, mode="merge"))
    elif out.mode == "reduce":
        with ExitStack() as opened:
            opened.enter_context(counting(output.tally))
            functions = opened.enter_context(job.opened())

            def blocks() -> Iterator[bytes]:
                yield from output.blocks
                job.parcel.refuse_alterations()  # This must come before the commit.

            out.target.write(
                blocks(), replace(commit, mode="merge", fold=partial(folded, functions))
            )
    else:
        out.target.write(output.blocks, commit)
