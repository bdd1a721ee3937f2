"""Compile a pipeline. A new stage is a function and a row in `STAGES`."""

from collections.abc import Callable
from typing import Final

from pymongo.errors import OperationFailure

from docstore.language.expressions.scope import Scope
from docstore.language.stages import group, joins, order, per_document, windows
from docstore.language.stages.kinds import Context, PerDocument, Pipeline, Step
from docstore.language.values import Array, Doc
from mapreduce.errors import brief, codes, refusal, suggestion

MAX_STAGES: Final = 200
OUTPUT_STAGES: Final = ("$out", "$merge")
_RESHAPING: Final = ("$addFields", "$set", "$project", "$unset", "$replaceRoot", "$replaceWith")

STAGES: Final[dict[str, Callable[[object, Context], list[Step]]]] = {
    "$match": per_document.match,
    "$project": per_document.project,
    "$addFields": per_document.add_fields,
    "$set": per_document.add_fields,
    "$unset": per_document.unset,
    "$replaceRoot": per_document.replace_root,
    "$replaceWith": per_document.replace_with,
    "$unwind": per_document.unwind,
    "$redact": per_document.redact,
    "$sort": order.sort,
    "$skip": order.skip,
    "$limit": order.limit,
    "$sample": order.sample,
    "$group": group.group,
    "$count": group.count,
    "$sortByCount": group.sort_by_count,
    "$bucket": group.bucket,
    "$bucketAuto": group.bucket_auto,
    "$lookup": joins.lookup,
    "$graphLookup": joins.graph_lookup,
    "$unionWith": joins.union_with,
    "$facet": joins.facet,
    "$setWindowFields": windows.set_window_fields,
}


def compile_pipeline(spec: object, scope: Scope) -> Pipeline:
    """Check a whole pipeline, so that a mistake is refused before any reading."""
    if not isinstance(spec, list):
        raise refusal(f"a pipeline is a list of stages, not {brief(spec)}", codes.TYPE_MISMATCH)
    if len(spec) > MAX_STAGES:
        raise refusal(
            f"a pipeline has at most {MAX_STAGES} stages; split it with $out", codes.TOO_MANY_STAGES
        )
    steps: list[Step] = []
    labels: list[str] = []
    for number, stage in enumerate(spec, 1):
        if not isinstance(stage, dict) or len(stage) != 1:
            cause = f"must be a document with one field, such as $match, not {brief(stage)}"
            raise refusal(f"stage {number} {cause}", codes.BAD_STAGE)
        [(name, operand)] = stage.items()
        try:
            steps += _steps(operand, Context(name, scope.anew(), spec[number:], compile_pipeline))
        except OperationFailure as error:
            raise OperationFailure(f"stage {number} ({name}): {error}", error.code) from None
        labels += [f"stage {number} ({name})"] * (len(steps) - len(labels))
    return Pipeline(spec, scope, steps, labels)


def _steps(operand: object, context: Context) -> list[Step]:
    if context.name in OUTPUT_STAGES:
        raise refusal(
            "it can only end the outermost pipeline; move it there", codes.OUTPUT_NOT_LAST
        )
    if context.name not in STAGES:
        mend = suggestion(context.name, [*STAGES, *OUTPUT_STAGES])
        raise refusal(f"unknown or unsupported stage; {mend}", codes.UNKNOWN_STAGE)
    return STAGES[context.name](operand, context)


def compile_reshaping(spec: Array, scope: Scope) -> Callable[[Doc], Doc]:
    """A pipeline that makes one document of another, as in an update."""
    steps = [each for each in compile_pipeline(spec, scope).steps if isinstance(each, PerDocument)]
    if others := [name for stage in spec for name in stage if name not in _RESHAPING]:
        raise refusal(
            f"{others[0]} cannot change a document; use {', '.join(_RESHAPING)}",
            codes.INVALID_OPTIONS,
        )

    def reshape(document: Doc) -> Doc:
        for step in steps:
            [document] = step.apply([document])
        return document

    return reshape
