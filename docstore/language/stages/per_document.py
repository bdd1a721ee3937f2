"""The stages that take one document at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Final

from bson import Int64

from docstore.language.clauses import parse_filter
from docstore.language.expressions import parse_expression
from docstore.language.filters import compile_clause
from docstore.language.native import Cell, unwound
from docstore.language.operands import mismatch, operands_of, options_of
from docstore.language.paths import Path, descend, replaced, split_strictly
from docstore.language.projections import compile_projection
from docstore.language.stages.kinds import Context, Documents, Match, PerDocument, Step, also, only
from docstore.language.stages.outlines import Filtering, Reshaping, Unwinding
from docstore.language.trees import assign, flatten, tree_of
from docstore.language.values import MISSING, Doc, Expression, is_flag, is_null, is_true
from mapreduce.errors import codes, refusal
from mapreduce.native.fields import Fields, along, union

_VERDICTS: Final = {name: name.lower() for name in ("KEEP", "PRUNE", "DESCEND")}


def match(operand: object, context: Context) -> list[Step]:
    clause = parse_filter(query := context.document(operand))
    test = compile_clause(clause, context.scope)
    apply, outline = partial(filter, test.matches), Filtering(clause)
    return [Match(apply, also(test.fields), outline=outline, query=query, clause=clause)]


def project(operand: object, context: Context) -> list[Step]:
    if not (spec := context.document(operand)):
        raise refusal("name at least one field", codes.EMPTY_PROJECTION)
    projection = compile_projection(spec, None, context.scope)

    def needs(wanted: Fields) -> Fields:
        kept = projection.kept
        if kept is not None and wanted is not None:
            kept = {name: kept[name] for name in kept if name in wanted}
        return union(wanted if kept is None else kept, projection.read)

    flags = {name: x for name, x in spec.items() if is_flag(x)}
    dropped = tuple(name for name in flags if not is_true(flags[name]))
    kept = None if projection.kept is None else ("_id", *flags)
    computed = {name: spec[name] for name in spec if name not in flags}
    outline = _reshaping(spec, kept, dropped, computed)
    return [PerDocument(partial(map, projection.apply), needs, outline=outline)]


def _reshaping(
    spec: Doc, kept: tuple[str, ...] | None, dropped: tuple[str, ...], computed: Doc
) -> Reshaping | None:
    if any("." in dotted for dotted, _ in flatten(spec)):
        return None
    return Reshaping(kept, dropped, {name: parse_expression(computed[name]) for name in computed})


def unset(operand: object, context: Context) -> list[Step]:
    names = operands_of(operand)
    if not all(type(name) is str for name in names) or len(set(names)) < len(names):
        raise mismatch("$unset", "a field's name, or a list of different ones", operand)
    return project(dict.fromkeys(names, 0), context)


def add_fields(operand: object, context: Context) -> list[Step]:
    computed = context.document(operand)
    tree = tree_of(
        (split_strictly(dotted), context.scope.compile(spec)) for dotted, spec in flatten(computed)
    )

    def needs(wanted: Fields) -> Fields:
        if wanted is not None:
            wanted = {name: wanted[name] for name in wanted if not callable(tree.get(name))}
        return union(wanted, context.scope.fields)

    apply = partial(map, lambda document: assign(document, tree, document))
    return [PerDocument(apply, needs, outline=_reshaping(computed, None, (), computed))]


def replace_with(operand: object, context: Context) -> list[Step]:
    new_root = context.scope.compile(operand)

    def apply(document: Doc) -> Doc:
        return context.document(new_root(document))

    return [PerDocument(partial(map, apply), only(context.scope.fields))]


def replace_root(operand: object, context: Context) -> list[Step]:
    return replace_with(options_of(context.name, operand, "newRoot")["newRoot"], context)


def unwind(operand: object, context: Context) -> list[Step]:
    options = operand if isinstance(operand, dict) else {"path": operand}
    options_of("$unwind", options, "path", "preserveNullAndEmptyArrays includeArrayIndex")
    if not isinstance(options["path"], str) or not options["path"].startswith("$"):
        raise mismatch("$unwind", "a path that starts with $", options["path"])
    path = split_strictly(options["path"][1:])
    keeps_empty = options.get("preserveNullAndEmptyArrays", False)
    if not isinstance(keeps_empty, bool):
        raise mismatch("preserveNullAndEmptyArrays", "true or false", keeps_empty)
    index = field_path(options["includeArrayIndex"]) if "includeArrayIndex" in options else None
    needs = also(along(path, {}))
    outline = Unwinding(path[0], keeps_empty) if len(path) == 1 and not index else None
    if outline and not keeps_empty:
        apply, lend = (partial(unwound, name=path[0], is_borrowed=each) for each in (False, True))
        return [PerDocument(apply, needs, lend, outline)]
    return [PerDocument(partial(_unwound, path, keeps_empty, index), needs, outline=outline)]


def field_path(text: object) -> Path:
    if type(text) is not str:
        raise mismatch("this stage", "a field's name", text)
    return split_strictly(text)


def _unwound(
    path: Path, keeps_empty: bool, index: Path | None, documents: Documents
) -> Iterator[Doc]:
    for document in documents:
        value, rest = descend(document, path)
        value = MISSING if rest else value
        if type(value) is list and value:
            for number, element in enumerate(value):
                copy = replaced(document, path, element)
                yield replaced(copy, index, Int64(number)) if index else copy
        elif keeps_empty or not (is_null(value) or value == []):
            copy = replaced(document, path, MISSING) if type(value) is list else document
            yield replaced(copy, index, None) if index else copy


def redact(operand: object, context: Context) -> list[Step]:
    root = Cell()
    variables: dict[str, Expression] = {**context.scope.variables, "ROOT": root}
    variables |= {name: Cell(verdict) for name, verdict in _VERDICTS.items()}
    changing: tuple[Expression, ...] = (*context.scope.changing, root)
    judge = replace(context.scope, variables=variables, changing=changing).compile(operand)

    def redacted(value: object) -> object:
        if type(value) is list:
            return [each for each in map(redacted, value) if each is not MISSING]
        if not isinstance(value, dict) or (verdict := judge(value)) == "keep":
            return value
        if verdict == "prune":
            return MISSING
        if verdict != "descend":
            raise mismatch("$redact", "$$KEEP, $$PRUNE or $$DESCEND", verdict)
        return {name: each for name in value if (each := redacted(value[name])) is not MISSING}

    def apply(documents: Documents) -> Iterator[Doc]:
        for root.value in documents:
            if isinstance(document := redacted(root.value), dict):
                yield document

    return [PerDocument(apply, only(None))]
