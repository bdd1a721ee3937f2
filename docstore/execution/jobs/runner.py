"""Run one job, from its options to its response."""

import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Final, Literal

from docstore.backends.seams import Commit, JobId, Moment, Place, Source, refuse_emptying
from docstore.execution.arguments import Spec, bypasses_validation
from docstore.execution.jobs.destinations import AnyResults, Destination, StepResults, folded
from docstore.execution.jobs.feeds import Feed, signature
from docstore.execution.surveys import report, why_nothing_matched
from docstore.language.values import Doc
from mapreduce.data.partitions import Stream, total_size
from mapreduce.errors import refusal
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.executors.settings import SETTINGS
from mapreduce.job.engine import MapReduce, Reduce
from mapreduce.job.misspellings import MissingFieldWarning, absent, nearest
from mapreduce.job.steps import FromInput
from mapreduce.native import InlineResults
from mapreduce.shuffle.tally import Tally, counting
from mapreduce.shuffle.tasks import Output

_ENGINE = ("finalize", "combine", "scope", "on_error", "compile", *SETTINGS)


def run_job(
    feeds: Sequence[Feed], reduce: Reduce | None, out: Destination | None, options: Spec
) -> Doc:
    """Run a job and return its response. With no `out`, the response holds the results."""
    started = time.monotonic()
    job = checked_job(feeds, reduce, out, options)
    job_id = _job_id(options.get("job_id"), feeds, out)
    mode: Final = "replace" if out is None or out.mode == "replace" else "merge"
    commit = Commit(mode, job_id=job_id, bypass_validation=bypasses_validation(options))
    response: Doc = {} if out is None else {"result": out.reported}
    if out is not None:
        out.target.check()
    with ExitStack() as finished:
        if out is not None and job_id is not None and out.target.has_finished(job_id):
            output = Output(iter(()), Tally())
        else:
            output = _run(job, feeds, finished)
            diagnose(job, output.tally, feeds, out)
            with output.tally.timing("output"):
                if out is None:
                    response["results"] = job.inline(output)
                else:
                    _commit(job, output, out, commit)
    return response | summary(output.tally, options, started)


def summary(tally: Tally, options: Spec, started: float) -> Doc:
    """The part of a response that says what a job did."""
    response: Doc = {}
    counts = tally.counts
    if options.get("verbose"):
        response["timing"] = {name: round(x * 1000) for name, x in tally.seconds.items()}
        response["handedBack"] = counts["handed back"]
        response["keysHandedBack"] = counts["keys handed back"]
    if options.get("on_error") == "skip":
        response["skipped"] = {"count": counts["skipped"], "first": tally.faults}
    return response | {
        "counts": {name: counts[name] for name in ("input", "emit", "reduce", "output")},
        "counters": dict(sorted(tally.counters.items())),
        "timeMillis": round((time.monotonic() - started) * 1000),
        "ok": 1.0,
    }


def checked_job(
    feeds: Sequence[Feed],
    reduce: Reduce | None,
    out: Destination | None,
    options: Spec,
    half: Literal["map", "reduce"] | None = None,
) -> MapReduce:
    if options.get("incremental") and not half:
        raise refusal(
            "only map_reduce, of one source into a collection, can be incremental; "
            "pass the collection to keep up to date as out, or leave incremental out"
        )
    if reduce is None and out is not None and out.mode == "reduce":
        raise refusal("a job with no reduce cannot reduce into its output; use merge")
    return MapReduce(
        [feed.map for feed in feeds],
        reduce,
        results=InlineResults if out is None else out.results,
        half=half,
        stored=lambda: ChainMap(*(dict(feed.read_stored()) for feed in feeds)),
        **{name: options[name] for name in _ENGINE if name in options},
    )


def run_step(feed: Feed, reduce: Reduce | None, options: Spec) -> tuple[StepResults, Doc]:
    """Run a job whose results are held for the next job. Return them, and the response."""
    held = StepResults()
    response = run_job([feed], reduce, Destination("replace", held, held.name, AnyResults), options)
    origin = feed.source.place  # A later job's job_id knows a step by what it was made from.
    held.place = Place(origin.database, str(signature([feed], "step", origin)))
    if not response["counts"]["input"]:
        mistakes = (each for survey in feed.surveys for each in survey.mistakes(""))
        held.is_meant = feed.source.exists() and not any(each.has_mend for each in mistakes)
    return held, response


def _run(job: MapReduce, feeds: Sequence[Feed], finished: ExitStack) -> Output:
    with Moment() as moment, ExitStack() as reading:
        inputs = []
        for feed, mapper in zip(feeds, job.steps.mappers, strict=True):
            selection = replace(feed.selection, moment=moment, skipped=job.skipped)
            read = feed.source.read(selection, mapper.fields, job.settings)
            inputs.append(reading.enter_context(read))
        sizes = list(map(total_size, inputs))
        marked = (FromInput(each, number) for number, own in enumerate(inputs) for each in own)
        partitions = Stream(marked, None if None in sizes else sum(filter(None, sizes)))
        return finished.enter_context(job.run(partitions))


def diagnose(job: MapReduce, tally: Tally, feeds: Sequence[Feed], out: Destination | None) -> None:
    """Warn of likely mistakes, and raise if one of them would empty the target."""
    replaced = out.target if out is not None and out.mode == "replace" else None
    for number, feed in enumerate(feeds):
        if tally.counts[f"input {number}"]:
            _warn_of_absent_fields(job, number, tally, feed.source)
            continue
        subject = f"the query on {feed.source.name!r}" if feeds[1:] else "the query"
        for survey in feed.surveys:
            report(why_nothing_matched(subject, survey, feed.source), replaced)
        if replaced is not None:
            refuse_emptying(feed.source, replaced)


def _warn_of_absent_fields(job: MapReduce, number: int, tally: Tally, source: Source) -> None:
    present = {path for owner, path in tally.present if owner == number}
    paths = absent(job.steps.mappers[number].fields, present)
    examples = source.examples() if paths else []
    for path in paths:
        guess = nearest(path, examples)
        mend = f": did you mean {guess!r}?" if guess and guess != path[-1] else ""
        message = f"map reads {'.'.join(path)!r}, which no input document has{mend}"
        warn_caller(message, MissingFieldWarning)


def _job_id(job_id: object, feeds: Sequence[Feed], out: Destination | None) -> JobId | None:
    if job_id is None:
        return None
    if out is None:
        raise refusal("job_id is remembered by the output collection; pass out, or leave it out")
    if not (isinstance(job_id, str) and job_id):
        raise refusal(f"job_id must be a string such as '2020-03-01', not {job_id!r}")
    return JobId(job_id, signature(feeds, out.mode, out.target.place))


def _commit(job: MapReduce, output: Output, out: Destination, commit: Commit) -> None:
    def checked_blocks() -> Iterator[bytes]:
        yield from output.blocks
        job.parcel.refuse_alterations()  # Raising here prevents the commit.

    if out.mode == "reduce":
        with counting(output.tally), job.opened() as functions:
            out.target.write(checked_blocks(), replace(commit, fold=partial(folded, functions)))
    else:
        out.target.write(output.blocks, commit)
