"""`$setWindowFields`: sort each partition of the documents, and add computed columns to it."""

from collections.abc import Iterable, Iterator
from typing import Final

from docstore.language.accumulators import ACCUMULATORS
from docstore.language.expressions.scope import Scope, options_of
from docstore.language.expressions.signatures import mismatch
from docstore.language.native import Cell
from docstore.language.paths import split_strictly
from docstore.language.sorts import compile_sort
from docstore.language.stages.frame_results import accumulated
from docstore.language.stages.frames import Order, compile_frames
from docstore.language.stages.kinds import Context, Documents, Group, Keyed, Stage, Step, also
from docstore.language.stages.window_functions import OVER_A_WINDOW, WITHOUT_A_WINDOW, Column, Use
from docstore.language.trees import assign, tree_of
from docstore.language.values import MISSING, Doc
from mapreduce.errors import codes, refusal, suggestion
from mapreduce.native import Collector


def _set_window_fields(operand: object, context: Context) -> list[Step]:
    given = options_of(context.name, operand, "output", "partitionBy sortBy")
    order = Order(context.document(given.get("sortBy", {})))
    sort, partition = compile_sort(order.spec), context.scope.compile(given.get("partitionBy"))
    outputs = context.document(given["output"])
    columns = [_column(spec, order, context.scope) for spec in outputs.values()]
    cells = [Cell() for _ in columns]
    tree = tree_of(zip(map(split_strictly, outputs), cells, strict=True))

    def feed(documents: Documents, pairs: Collector) -> None:
        for document in documents:
            if type(key := partition(document)) is list:
                raise mismatch("partitionBy", "a value that is no array", key)
            pairs.add(None if key is MISSING else key, document)

    def finish(groups: Iterable[Group]) -> Iterator[Doc]:
        for _, members in groups:
            documents = sorted(members, key=sort.key)
            for document, *row in zip(
                documents, *(each(documents) for each in columns), strict=True
            ):
                for cell, value in zip(cells, row, strict=True):
                    cell.value = value
                yield assign(document, tree, document)

    return [Keyed(feed, finish, also(sort.fields, context.scope.fields))]


def _column(spec: object, order: Order, scope: Scope) -> Column:
    if not isinstance(spec, dict) or len(names := [*spec.keys() - {"window"}]) != 1:
        raise mismatch("each output", "one function, and perhaps a window", spec)
    use = Use(names[0], spec[names[0]], order, scope)
    if use.name in WITHOUT_A_WINDOW:
        if "window" in spec:
            raise refusal(f"{use.name} takes no window; leave it out", codes.FAILED_TO_PARSE)
        return WITHOUT_A_WINDOW[use.name](use)
    if use.name in OVER_A_WINDOW:
        accumulator = OVER_A_WINDOW[use.name](use)
    elif use.name in ACCUMULATORS:
        accumulator = ACCUMULATORS[use.name](use.name, use.operand, scope)
    else:
        mend = suggestion(use.name, [*ACCUMULATORS, *OVER_A_WINDOW, *WITHOUT_A_WINDOW])
        raise refusal(
            f"unknown or unsupported window function {use.name}; {mend}", codes.FAILED_TO_PARSE
        )
    frames = compile_frames(spec.get("window", {}), order)
    return lambda documents: accumulated(accumulator, documents, frames(documents))


STAGES: Final[dict[str, Stage]] = {"$setWindowFields": _set_window_fields}
