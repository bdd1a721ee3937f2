"""Run one aggregation, here or on a server, and report its likely mistakes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pymongo.command_cursor import CommandCursor
from pymongo.errors import OperationFailure

from docstore.backends.mongodb.dialects import is_real
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.seams import Catalog, Moment, Source, Target, refuse_emptying
from docstore.execution.arguments import (
    bypasses_validation,
    outermost_scope,
    settings_in,
    specification,
)
from docstore.execution.pipelines.blocks import documents_in
from docstore.execution.pipelines.diagnosis import Diagnosis
from docstore.execution.pipelines.flow import Flow, leading_selection
from docstore.execution.pipelines.outputs import Output, compile_output, stored_blocks
from docstore.execution.pipelines.programs import Programs, programs_for
from docstore.execution.surveys import LEADING_MATCH, report, survey_for, why_nothing_matched
from docstore.language.expressions.javascript import Permit
from docstore.language.expressions.scope import Scope
from docstore.language.stages import OUTPUT_STAGES, compile_pipeline
from docstore.language.stages.blame import Blaming
from docstore.language.stages.kinds import InOrder, Keyed, Pipeline
from docstore.language.values import Array, Doc
from mapreduce.data.spool import Spool
from mapreduce.errors import brief, codes, refusal
from mapreduce.job.plans import reason_not_to_compile
from mapreduce.job.skips import report_skips, tally_of_skips
from mapreduce.native import TooDeep
from mapreduce.shuffle.tally import Tally, skipping


def aggregate(
    source: Source,
    stages: Sequence[Mapping[str, object]],
    database: Catalog | None,
    let: object,
    options: Mapping[str, Any],
    permit: Permit | None,
) -> Iterator[Doc]:
    settings, skipped = settings_in(options), tally_of_skips(options.get("on_error"))
    compiles = not reason_not_to_compile(options.get("compile", True), settings.workers)
    pipeline, output = _checked(stages, database, let, permit)
    spec = pipeline.spec
    diagnosis, tally = Diagnosis(spec, source, database), Tally()
    replaced = output.target if output and output.commit.mode == "replace" else None
    try:
        with Moment() as moment, skipping(skipped):
            flow = Flow(partial(_source_in, database), settings, moment, compiles, skipped)
            results = Spool(flow.blocks(pipeline, source, tally, diagnosis.surveys))
        is_filtered = bool(leading_selection(pipeline)[1].query.spec)
        report_skips(skipped, was_all=not tally.counts["read"] and not is_filtered)
        diagnosis.report(bool(tally.counts["read"]), any(results), replaced)
        if output is None:
            return documents_in(results, plain=True)
        if replaced is not None and not any(results):
            refuse_emptying(source, replaced)
        commit = replace(output.commit, bypass_validation=bypasses_validation(options))
        with Blaming(f"stage {len(spec) + 1} ({next(iter(stages[-1]))})"):
            output.target.write(stored_blocks(documents_in(results), commit), commit)
    except (RecursionError, TooDeep):
        raise refusal(
            "the pipeline builds a value that nests too deeply; flatten it", codes.OVERFLOW
        ) from None
    return iter(())


def explain(
    source: Source,
    stages: Sequence[Mapping[str, object]],
    database: Catalog | None,
    let: object,
    options: Mapping[str, Any],
    permit: Permit | None,
) -> Doc:
    """Say which stages would be compiled, and how the source would be read."""
    pipeline, _ = _checked(stages, database, let, permit)
    start, selection = leading_selection(pipeline)
    middle = pipeline.next_step((Keyed, InOrder), start)
    access = source.access(selection, pipeline.fields_at(start))
    reason = reason_not_to_compile(options.get("compile", True), options.get("workers"))
    if not access.is_bson and not selection.sort:
        reason = reason or "the source gives Python objects"
    programs = Programs(why=[reason]) if reason else programs_for(pipeline, start, middle)
    how = dict.fromkeys(pipeline.labels[start:middle] if programs.map else (), "compiled")
    if programs.map:
        how[pipeline.labels[middle]] = "compiled" if programs.reduce else "partly compiled"
    if access.filter:
        how[pipeline.labels[0]] = access.filter
    labels = (f"stage {number} ({next(iter(each))})" for number, each in enumerate(stages, 1))
    plan = {"stages": {each: how.get(each, "interpreted") for each in labels}, **access.described()}
    return plan | {"why": [*(f"{LEADING_MATCH}: {each}" for each in access.why), *programs.why]}


def _checked(
    stages: object, database: Catalog | None, let: object, permit: Permit | None
) -> tuple[Pipeline, Output | None]:
    if not isinstance(stages, list | tuple):
        raise TypeError(f"a pipeline must be a list of stages, not {brief(stages)}")
    spec, scope = specification("pipeline", {"": stages})[""], outermost_scope(let, permit)
    output = _take_output(spec, scope, database)
    return compile_pipeline(spec, scope), output


def _take_output(spec: Array, scope: Scope, database: Catalog | None) -> Output | None:
    last = spec[-1] if spec and isinstance(spec[-1], dict) else {}
    if len(last) != 1 or (name := next(iter(last))) not in OUTPUT_STAGES:
        return None
    try:
        output = compile_output(name, spec.pop()[name], scope, _needed(database))
        output.target.check(output.commit.rule if name == "$merge" else None)
    except OperationFailure as error:
        raise OperationFailure(f"stage {len(spec) + 1} ({name}): {error}", error.code) from None
    return output


def _source_in(database: Catalog | None, name: str) -> Source:
    return _needed(database).source(name)


def _needed(database: Catalog | None) -> Catalog:
    if database is None:
        raise refusal("a scan has no other collections; pass db=, or --db on the command line")
    return database


def aggregate_on_server(
    source: ServerSource, database: Catalog, pipeline: Any, options: Mapping[str, Any]
) -> CommandCursor[Doc]:
    """The server runs the pipeline, and only its leading `$match` is checked here."""

    def run(stages: list[Doc]) -> CommandCursor[Doc]:
        return source.collection.aggregate(stages, **options)

    def check(query: Doc, replaced: Target | None) -> None:
        if not list(run([{"$match": query}, {"$limit": 1}, {"$project": {"_id": 1}}])):
            report(why_nothing_matched(LEADING_MATCH, survey_for(query), source), replaced)

    match pipeline:
        case [{"$match": dict(query)}, *later] if query:
            match later:
                case [*_, {"$out": str(name)}]:
                    check(query, database.target(name))
                case [*_, {"$out": {"db": str(other), "coll": str(name)}}]:
                    check(query, database.sibling(other).target(name))
                case [*_, {"$merge": _}]:
                    check(query, None)  # A merge may change the source, so the check comes first.
                case _:
                    cursor = run(pipeline)
                    # Only PyMongo's cursor knows, before it is read, that it has no results.
                    if not is_real(source.collection) or not cursor.alive:
                        check(query, None)
                    return cursor
    return run(pipeline)
