"""Compile a projection: keep or drop a tree of fields, then trim the arrays that it names."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from docstore.language.clauses import element_match
from docstore.language.expressions import new_scope
from docstore.language.expressions.scope import Scope, is_call
from docstore.language.filters import array_test
from docstore.language.native import DocumentOf
from docstore.language.paths import Path, descend, fields_of, replaced, split, split_strictly
from docstore.language.query import Query
from docstore.language.trees import KEEPS_SCALARS, assign, exclude, flatten, include, tree_of
from docstore.language.values import INT32, Doc, Expression, is_flag, is_nan, is_number, is_true
from mapreduce.errors import codes, refusal
from mapreduce.native.fields import Fields, along, union

Step = Callable[[Doc, Doc], Doc]
"""Takes the result so far and the original document, and gives the next result."""

_AGAINST_THE_FIRST: Final = {
    "exclude": codes.EXCLUSION_IN_INCLUSION,
    "include": codes.INCLUSION_IN_EXCLUSION,
    "$": codes.INCLUSION_IN_EXCLUSION,
    "call": codes.COMPUTED_IN_EXCLUSION,
    "value": codes.LITERAL_IN_EXCLUSION,
}
"""The kinds of entry that include or exclude, with the code for one that contradicts the first."""


class Projection(NamedTuple):
    apply: Callable[[Doc], Doc]
    kept: Fields
    """What passes through. None means all that is not dropped."""
    read: Fields

    @property
    def fields(self) -> Fields:
        return union(self.kept, self.read)


class _Entry(NamedTuple):
    """What a projection asks for at one path."""

    path: Path
    kind: str  # "include", "exclude", "call", "value", "$", or an operator's name
    step: Step | None = None
    also_reads: tuple[Fields, ...] = ()
    expression: Expression | None = None


def compile_projection(spec: Doc, query: Query | None, scope: Scope | None = None) -> Projection:
    """`query` is the filter that a positional `$` refers to. A pipeline's stage has none."""
    scope = (scope or new_scope(query.values if query else None)).anew()
    entries = [_entry(dotted, value, query, scope) for dotted, value in flatten(spec)]
    tree_of((entry.path, None) for entry in entries)  # Refuses a collision among any of them.
    steps = [entry.step for entry in entries if entry.step]
    computed = tree_of((each.path, each.expression) for each in entries if each.expression)
    read = union(scope.fields, *(fields for entry in entries for fields in entry.also_reads))
    if _is_inclusion(entries):
        paths = [entry.path for entry in entries if entry.kind in ("include", "$", "$slice")]
        if all(entry.path[0] != "_id" for entry in entries):
            paths.append(("_id",))
        branches = {
            each.path[:depth]
            for each in entries
            if each.expression
            for depth in range(1, len(each.path))
        }
        marks = [(*branch, KEEPS_SCALARS) for branch in branches]
        shape, tree = include, tree_of((path, None) for path in (*paths, *marks))
        kept = union({}, *map(fields_of, paths), *(along(branch, {}) for branch in branches))
        if not tree and not steps:
            return Projection(DocumentOf(computed), kept, read)
    else:
        dropped = ((each.path, None) for each in entries if each.kind == "exclude")
        shape, tree, kept = exclude, tree_of(dropped), None

    def apply(document: Doc) -> Doc:
        result = shape(document, tree)
        if computed:
            result = assign(result, computed, document)
        for step in steps:
            result = step(result, document)
        return result

    return Projection(apply, kept, read)


def _is_inclusion(entries: list[_Entry]) -> bool:
    kinds = [entry.kind for entry in entries]
    if "$" in kinds and kinds.count("$") + kinds.count("$elemMatch") > 1:
        if "$elemMatch" not in kinds:
            code = codes.SECOND_POSITIONAL
        elif kinds.index("$") < kinds.index("$elemMatch"):
            code = codes.ELEM_MATCH_AFTER_POSITIONAL
        else:
            code = codes.POSITIONAL_AFTER_ELEM_MATCH
        raise refusal(
            "a positional $ cannot be used with another or with $elemMatch; keep one", code
        )
    # `_id` may go against the rest, so it decides only when nothing else does.
    deciding = [
        each.kind
        for each in entries
        if each.kind in _AGAINST_THE_FIRST
        and (each.path != ("_id",) or each.kind not in ("include", "exclude"))
    ]
    for kind in deciding:
        if (kind == "exclude") != (deciding[0] == "exclude"):
            raise refusal(
                "a projection cannot both include and exclude, except _id; do one",
                _AGAINST_THE_FIRST[kind],
            )
    if deciding:
        return deciding[0] != "exclude"
    return "include" in kinds or ("$elemMatch" in kinds and "$slice" not in kinds)


def _entry(dotted: str, value: object, query: Query | None, scope: Scope) -> _Entry:
    if dotted.endswith(".$") and query is not None:
        if not (is_flag(value) and is_true(value)):
            raise refusal(
                f"the positional projection {dotted!r} can only include; use 1",
                codes.POSITIONAL_EXCLUSION,
            )
        return _positional(split_strictly(dotted.removesuffix(".$")), query)
    if "$" in split(dotted)[1:]:
        raise refusal(
            f"the positional $ in {dotted!r} must come last; end the path there",
            codes.POSITIONAL_NOT_LAST,
        )
    path = split_strictly(dotted)
    if is_flag(value):
        return _Entry(path, "include" if is_true(value) else "exclude")
    if value == {}:
        raise refusal(
            f"the projection of {dotted!r} is empty; use 1 or 0", codes.EMPTY_SUB_PROJECTION
        )
    match value:
        case {"$slice": [str() | dict() | list(), *_]}:
            pass  # The expression of that name.
        case dict() if query is not None and len(value) == 1:
            [(name, operand)] = value.items()
            if name in PROJECTION_OPERATORS:
                return PROJECTION_OPERATORS[name](path, operand)
    if isinstance(value, dict) and is_call(value):
        scope.refuse_unknown(next(iter(value)), codes.UNKNOWN_PROJECTION_OPERATOR)
    return _Entry(path, "call" if is_call(value) else "value", expression=scope.compile(value))


def _slice(path: Path, operand: object) -> _Entry:
    given = operand if isinstance(operand, list) else [operand]
    match operand, [_clamped(each) for each in given]:
        case list(), [int(skip), int(count)] if count > 0:
            pass
        case _, [int(count)] if given is not operand:
            skip, count = min(count, 0), abs(count)
        case _:
            # A server goes on to read these operands as those of the expression $slice.
            code = codes.SLICE_OF_NO_ARRAY if len(given) in (2, 3) else codes.BAD_SLICE
            raise refusal(f"$slice needs a count or [skip, count above 0], not {operand!r}", code)

    def trim(value: object, rest: Path) -> Any:
        if not rest:
            return value[skip:][:count] if type(value) is list else value
        if type(value) is list:
            return [trim(each, rest) if isinstance(each, dict) else each for each in value]
        if isinstance(value, dict) and rest[0] in value:
            return {**value, rest[0]: trim(value[rest[0]], rest[1:])}
        return value

    return _Entry(path, "$slice", lambda result, original: trim(result, path))


def _clamped(value: object) -> int | None:
    if not is_number(value):
        return None
    return 0 if is_nan(value) else int(max(INT32[0], min(value, INT32[-1])))


def _first_match(path: Path, operand: object) -> _Entry:
    if len(path) > 1:
        raise refusal(
            f"$elemMatch cannot project the nested {'.'.join(path)!r}; use .$",
            codes.NESTED_ELEM_MATCH,
        )
    name, index_in = path[0], array_test(element_match(path, operand)).index_in

    def step(result: Doc, original: Doc) -> Doc:
        if (index := index_in(original.get(name))) is None:
            result.pop(name, None)
        else:
            result[name] = [original[name][index]]
        return result

    return _Entry(path, "$elemMatch", step, (fields_of(path),))


def _positional(path: Path, query: Query) -> _Entry:
    matched = query.compiled()

    def step(result: Doc, original: Doc) -> Doc:
        array, rest = descend(result, path)
        if type(array) is not list:
            return result
        index = matched.position(original)
        if index is None or index >= len(array):
            raise refusal(
                f"the filter matched no element for '{'.'.join(path)}.$'; "
                "give it a condition on that array, outside $or and $not",
                codes.POSITIONAL_UNMATCHED,
            )
        return replaced(result, path[: len(path) - len(rest)], [array[index]])

    return _Entry(path, "$", step, (matched.fields,))


PROJECTION_OPERATORS: Final[dict[str, Callable[[Path, object], _Entry]]] = {
    "$slice": _slice,
    "$elemMatch": _first_match,
}
