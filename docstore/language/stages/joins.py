"""The stages that read another collection, or run pipelines of their own."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any, Final

from bson import Int64

from docstore.language.expressions.scope import field_name, options_of
from docstore.language.expressions.signatures import mismatch, operands_of
from docstore.language.expressions.variables import bindings
from docstore.language.filters import compile_filter
from docstore.language.paths import Path, compared_values, fields_of, gather, replaced
from docstore.language.stages.kinds import (
    Catalog,
    Context,
    Documents,
    InOrder,
    Stage,
    Step,
    also,
    document_operand,
    only,
    run_in_memory,
)
from docstore.language.stages.reshaping import field_path
from docstore.language.values import MISSING, Array, Doc, Expression, unique, whole
from mapreduce.errors import refusal
from mapreduce.fields import union

Filing = tuple[Callable[[Doc], Array], Expression]
"""How to file the foreign documents, and the values under which a document finds its own."""


def _collection(name: Any) -> str:
    if type(name) is not str or not name:
        raise mismatch("this stage", "the name of a collection in the same database", name)
    return name


def _lookup(operand: Any, context: Context) -> list[Step]:
    given = options_of("$lookup", operand, "from as", "localField foreignField let pipeline")
    if ("localField" in given) != ("foreignField" in given) or len(given) == 2 + ("let" in given):
        raise refusal("give both localField and foreignField, or a pipeline", 9)
    foreign, target = _collection(given["from"]), field_path(given["as"])
    scope, bind = bindings("let", given.get("let", {}), context.scope)
    mentions = len(scope.used)
    pipeline = context.compile(given.get("pipeline", []), scope)
    own = [scope.variables[name] for name in given.get("let", {})]
    filing: Filing | None = None
    if "localField" in given:
        local = field_path(given["localField"])
        scope.reads.append(fields_of(local))
        file = partial(compared_values, path=field_path(given["foreignField"]))
        filing = file, partial(_local_values, local)
    elif any(variable in own for variable in scope.used[mentions:]):
        pairs = list(_equalities(pipeline.spec))
        filing = (
            scope.anew().compile([[field for field, _ in pairs]]),
            scope.compile([[variable for _, variable in pairs]]),
        )

    def apply(documents: Documents, catalog: Catalog) -> Iterator[Doc]:
        found = None
        for document in documents:
            if filing:
                file, values = filing
                bind(document)
                candidates = catalog.index(foreign, file)(values(document))
                found = list(run_in_memory(pipeline, candidates, catalog))
            elif found is None:
                found = list(catalog.run(pipeline, foreign))
            yield replaced(document, target, found)

    return [InOrder(apply, also(scope.fields))]


def _local_values(path: Path, document: Doc) -> Array:
    return list(gather(document, path)) or [None]


def _equalities(stages: Array) -> Iterator[tuple[str, str]]:
    """Each field that the leading `$match` stages equate with a variable. They make the join."""
    for stage in takewhile(lambda stage: "$match" in stage, stages):
        test = stage["$match"].get("$expr")
        for each in operands_of(test.get("$and", test) if isinstance(test, dict) else []):
            match each:
                case {"$eq": [str(left), str(right)]}:
                    variable, field = sorted([left, right])
                    if re.match(r"\$\$[a-z]", variable) and re.match(r"\$[^$]", field):
                        yield field, variable


def _present_values(document: Doc, path: Path) -> Array:
    """In a graph, null does not lead to a document that lacks the field."""
    return [each for each in compared_values(document, path, MISSING) if each is not MISSING]


def _graph_lookup(operand: Any, context: Context) -> list[Step]:
    required = "from startWith connectFromField connectToField as"
    given = options_of(
        context.name, operand, required, "maxDepth depthField restrictSearchWithMatch"
    )
    foreign, start = _collection(given["from"]), context.scope.compile(given["startWith"])
    source, sink, target = (field_path(given[name]) for name in required.split()[2:])
    depth_field = field_path(given["depthField"]) if "depthField" in given else None
    restriction = document_operand(given.get("restrictSearchWithMatch", {}), context)
    is_allowed = compile_filter(restriction, context.scope).matches
    if (deepest := whole(given.get("maxDepth", 2**62))) is None or deepest < 0:
        raise mismatch("maxDepth", "a whole number from 0", given["maxDepth"])

    file = partial(_present_values, path=sink)

    def reached(document: Doc, catalog: Catalog) -> Iterator[Doc]:
        probe, seen = catalog.index(foreign, file), set[bytes]()
        frontier = [value for value in operands_of(start(document)) if value is not MISSING]
        for depth in count():
            found = filter(is_allowed, probe(frontier))
            fresh = [each for key, each in unique(found).items() if key not in seen]
            if not fresh or depth > deepest:
                return
            seen.update(unique(fresh))
            frontier = [value for each in fresh for value in gather(each, source)]
            for each in fresh:
                yield replaced(each, depth_field, Int64(depth)) if depth_field else each

    def apply(documents: Documents, catalog: Catalog) -> Documents:
        return (replaced(each, target, list(reached(each, catalog))) for each in documents)

    return [InOrder(apply, also(context.scope.fields))]


def _union_with(operand: Any, context: Context) -> list[Step]:
    options = operand if isinstance(operand, dict) else {"coll": operand}
    given = options_of(context.name, options, "coll", "pipeline")
    foreign = _collection(given["coll"])
    pipeline = context.compile(given.get("pipeline", []), context.scope)

    def apply(documents: Documents, catalog: Catalog) -> Iterator[Doc]:
        yield from documents
        yield from catalog.run(pipeline, foreign)

    return [InOrder(apply, also())]


def _facet(operand: Any, context: Context) -> list[Step]:
    if not document_operand(operand, context):
        raise refusal("name at least one pipeline", 40169)
    names = list(map(field_name, operand))
    pipelines = [context.compile(spec, context.scope) for spec in operand.values()]
    if any("$facet" in stage for spec in operand.values() for stage in spec):
        raise refusal("a $facet cannot hold another; put them side by side", 40600)

    def apply(documents: Documents, catalog: Catalog) -> Iterator[Doc]:
        run = catalog.keep(documents)
        yield dict(zip(names, map(list, map(run, pipelines)), strict=True))

    return [InOrder(apply, only(union(*(each.fields_at(0) for each in pipelines))))]


STAGES: Final[dict[str, Stage]] = {
    "$lookup": _lookup,
    "$graphLookup": _graph_lookup,
    "$unionWith": _union_with,
    "$facet": _facet,
}
