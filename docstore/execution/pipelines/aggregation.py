"""Run one aggregation, from its arguments to its results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from pymongo.errors import OperationFailure

from docstore.backends.seams import Catalog, Source, refuse_emptying
from docstore.execution.arguments import (
    bypasses_validation,
    outermost_scope,
    specification,
)
from docstore.execution.pipelines.diagnosis import Diagnosis
from docstore.execution.pipelines.flow import Flow
from docstore.execution.pipelines.legs import documents_in
from docstore.execution.pipelines.outputs import Output, compile_output, stored_blocks
from docstore.language.expressions.scope import Scope
from docstore.language.stages import OUTPUT_STAGES, compile_pipeline
from docstore.language.stages.blame import Blaming
from docstore.language.values import Array, Doc
from mapreduce.data.spool import Spool
from mapreduce.errors import brief, codes, refusal
from mapreduce.executors.settings import SETTINGS, Settings
from mapreduce.native import TooDeep
from mapreduce.shuffle.tally import Tally


def aggregate(
    source: Source,
    stages: Sequence[Mapping[str, object]],
    database: Catalog | None,
    let: object,
    options: Mapping[str, Any],
) -> Iterator[Doc]:
    settings = Settings(**{name: options[name] for name in SETTINGS if name in options})
    if not isinstance(stages, list | tuple):
        raise TypeError(f"a pipeline must be a list of stages, not {brief(stages)}")
    spec, scope = specification("pipeline", {"": stages})[""], outermost_scope(let)
    output = _take_output(spec, scope, database)
    pipeline = compile_pipeline(spec, scope)
    flow = Flow(lambda name: _needed(database).source(name), settings)
    diagnosis, tally = Diagnosis(spec, source, database), Tally()
    replaced = output.target if output and output.commit.mode == "replace" else None
    with _within_the_depth():
        with closing(flow):
            results = Spool(flow.blocks(pipeline, source, tally, diagnosis.surveys))
        diagnosis.report(bool(tally.counts["read"]), any(results), replaced)
        if output is None:
            return documents_in(results, plain=True)
        if replaced is not None and not any(results):
            refuse_emptying(source, replaced)
        commit = replace(output.commit, bypass_validation=bypasses_validation(options))
        with Blaming(f"stage {len(spec) + 1} ({next(iter(stages[-1]))})"):
            output.target.write(stored_blocks(documents_in(results), commit), commit)
    return iter(())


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


def _needed(database: Catalog | None) -> Catalog:
    if database is None:
        raise refusal("a scan has no other collections; pass db=, or --db on the command line")
    return database


@contextmanager
def _within_the_depth() -> Iterator[None]:
    try:
        yield
    except (RecursionError, TooDeep):
        raise refusal(
            "the pipeline builds a value that nests too deeply; flatten it", codes.OVERFLOW
        ) from None
