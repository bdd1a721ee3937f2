"""Compile an update (operators, a pipeline or a replacement), and find the places it writes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any, Final, NamedTuple

from bson import Regex

from docstore.language.clauses import (
    LOGICAL_OPERATORS,
    Clause,
    Condition,
    Expr,
    Logic,
    Where,
    leaves,
    parse_filter,
)
from docstore.language.expressions import new_scope
from docstore.language.filters import compile_clause
from docstore.language.operands import mismatch
from docstore.language.paths import DBREF_FIELDS, Path, descend, get, split, value_at
from docstore.language.query import Query
from docstore.language.stages import compile_reshaping
from docstore.language.update_operators import MODIFIERS, UNSET, Modifier, setting
from docstore.language.values import MISSING, Array, Doc, Predicate, order_of, type_name, unique
from mapreduce.errors import brief, codes, refusal, suggestion
from mapreduce.native import with_attributes

UPDATE_OPERATORS = (*MODIFIERS, "$rename")

_ELEMENTS: Final = re.compile(r"\$\[(.*)\]")
_IDENTIFIER: Final = re.compile(r"[a-z][a-zA-Z0-9]*")
_MOST_PADDING: Final = 1_500_000


class Update(NamedTuple):
    change: Callable[[Doc, bool], Doc]
    """Takes a document that it may alter, and whether an upsert is making it."""
    is_replacement: bool = False

    def applied(self, document: Doc, is_new: bool = False) -> Doc:
        old = document.get("_id", MISSING)
        identity = order_of(old), type_name(old)
        new = (result := self.change(document, is_new)).get("_id", MISSING)
        if old is not MISSING and (order_of(new), type_name(new)) != identity:
            raise refusal(
                "an update cannot change _id; insert a new document", codes.IMMUTABLE_FIELD
            )
        return result

    def upserted(self, query: Query) -> Doc:
        """The document to insert when none matches, starting from the query's equalities."""
        stated = unique(_equalities(query.tree)).values()
        known = [each for each in stated if not self.is_replacement or each[0][0] == "_id"]
        _refuse_conflicts((path for path, _ in known), codes.NOT_SINGLE_VALUE_FIELD)
        seed: Doc = {}
        for path, value in known:
            _modify(seed, path, setting(with_attributes(value)))
        return self.applied(seed, is_new=True)


def _keeping_id(make: Callable[[Doc], Doc]) -> Callable[[Doc, bool], Doc]:
    return lambda old, is_new: {"_id": old["_id"], **make(old)} if "_id" in old else make(old)


def compile_replacement(replacement: Doc) -> Update:
    if names := [name for name in replacement if name[:1] == "$" and name not in DBREF_FIELDS]:
        raise refusal(
            f"a replacement cannot hold {names[0]}; use update_one",
            codes.DOLLAR_PREFIXED_FIELD_NAME,
        )
    return Update(_keeping_id(lambda old: replacement), is_replacement=True)


def compile_update(spec: Doc | Array, query: Query, array_filters: Array) -> Update:
    if isinstance(spec, list):
        if array_filters:
            raise refusal(
                "a pipeline takes no array_filters; use $map or $filter", codes.FAILED_TO_PARSE
            )
        return Update(_keeping_id(compile_reshaping(spec, new_scope(query.values))))
    edits, renames = _edits(spec)
    paths = [path for path, _, _ in edits]
    _refuse_conflicts([*paths, *(path for pair in renames for path in pair)])
    tests = _element_tests(array_filters, paths)
    position = query.compiled().position if any("$" in path for path in paths) else None

    def change(document: Doc, is_new: bool) -> Doc:
        matched = cache(partial(position, document)) if position and not is_new else lambda: None
        planned = [
            (place, modifier)
            for path, modifier, is_for_new in edits
            if is_new or not is_for_new
            for place in _expanded(document, path, tests, matched)
        ]
        for source, target in renames:
            planned += _moves(document, source, target)
        _refuse_conflicts(place for place, _ in planned)
        for place, modifier in sorted(planned, key=lambda edit: _as_a_server_orders(edit[0])):
            _modify(document, place, modifier)
        return document

    return Update(change)


def _edits(spec: Doc) -> tuple[list[tuple[Path, Modifier, bool]], list[tuple[Path, Path]]]:
    """Each path with its modifier and whether only an upsert uses it, and then the renames."""
    edits, renames = [], []
    for name, fields in spec.items():
        if name not in UPDATE_OPERATORS:
            raise refusal(
                f"unknown update operator {name}; {suggestion(name, UPDATE_OPERATORS)}",
                codes.FAILED_TO_PARSE,
            )
        if not isinstance(fields, dict):
            raise refusal(
                f"{name} needs a document of fields, not {brief(fields)}", codes.FAILED_TO_PARSE
            )
        for dotted, operand in fields.items():
            path = _update_path(dotted)
            if name != "$rename":
                edits.append((path, MODIFIERS[name](operand), name == "$setOnInsert"))
            elif type(operand) is not str or any(map(_is_positional, path + split(operand))):
                raise mismatch(name, "a new name, and no positional $", operand)
            elif all(map(str.__eq__, path, split(operand))):
                raise mismatch(name, f"a new name that does not overlap {dotted!r}", operand)
            else:
                renames.append((path, _update_path(operand)))
    return edits, renames


def _moves(document: Doc, source: Path, target: Path) -> list[tuple[Path, Modifier]]:
    if (value := value_at(document, source)) is MISSING:
        # Nothing moves, but a path that runs through a scalar must still be refused.
        return [(source, Modifier(lambda old: old, creates=False))]
    if descend(document, source)[1] or descend(document, target)[1]:
        raise refusal(f"$rename cannot move {brief(value)} into or out of an array; use a pipeline")
    return [(source, UNSET), (target, setting(value))]


def _as_a_server_orders(path: Path) -> list[str]:
    """New fields are added by name, and numbers by value."""
    return [part.zfill(20) if part.isdigit() else part for part in path]


def _equalities(query: Clause) -> Iterator[tuple[Path, object]]:
    """The paths for which a query allows just one value, each with that value."""
    for clause in leaves(query):
        match clause:
            case Logic("$or", branches) if len(set(map(repr, branches))) == 1:
                yield from _equalities(branches[0])
            case Condition("$eq", path, value):
                yield path, value
            case Condition("$in", path, list(values)) if len(unique(values)) == 1:
                if not isinstance(values[0], Regex):
                    yield path, values[0]


def _update_path(dotted: str) -> Path:
    path = split(dotted)
    if "" in path:
        raise refusal(
            f"the path {dotted!r} has an empty part; name a field in each", codes.EMPTY_FIELD_NAME
        )
    if path[0].startswith("$") and path[0] not in DBREF_FIELDS:
        raise refusal(
            f"the path {dotted!r} cannot start with $; name a field first",
            codes.DOLLAR_PREFIXED_FIELD_NAME,
        )
    if path.count("$") > 1:
        raise refusal(f"the path {dotted!r} has two positional $; use $[name] and array_filters")
    return path


def _is_positional(part: str) -> bool:
    return part == "$" or bool(_ELEMENTS.fullmatch(part))


def _element_tests(filters: Array, paths: Iterable[Path]) -> dict[str, Predicate]:
    """For each `$[name]` in the paths, the test of an element."""
    tests: dict[str, Predicate] = {}
    for spec in filters:
        tree = parse_filter(spec if isinstance(spec, dict) else {})
        names = set(map(_first_name, leaves(tree, LOGICAL_OPERATORS)))
        if len(names) != 1 or not _IDENTIFIER.fullmatch(name := names.pop()):
            raise refusal(
                f"an array filter is on one name, as in {{'x.qty': 1}}: {brief(spec)}",
                codes.FAILED_TO_PARSE,
            )
        if f"$[{name}]" in tests:
            raise refusal(f"two array filters are on {name!r}; join them", codes.FAILED_TO_PARSE)
        tests[f"$[{name}]"] = _on(name, compile_clause(tree).matches)
    used = {part for path in paths for part in path if _ELEMENTS.fullmatch(part)} - {"$[]"}
    if odd := used ^ tests.keys():
        raise refusal(
            f"{min(odd)} needs both a place in a path and one of the array_filters",
            codes.FAILED_TO_PARSE,
        )
    return tests | {"$[]": lambda element: True}


def _first_name(clause: Clause) -> str:
    return clause.path[0] if not isinstance(clause, Logic | Expr | Where) and clause.path else ""


def _on(name: str, matches: Callable[[Doc], bool]) -> Predicate:
    return lambda element: matches({name: element})


def _expanded(
    document: Doc, path: Path, tests: Mapping[str, Predicate], position: Callable[[], int | None]
) -> Iterator[Path]:
    """The plain paths that a positional one stands for in a document."""
    depth = next((at for at, part in enumerate(path) if part == "$" or part in tests), None)
    if depth is None:
        yield path
        return
    above, part, below = path[:depth], path[depth], path[depth + 1 :]
    if part == "$":
        if (matched := position()) is None:
            raise refusal(f"the filter matched no element for {'.'.join(path)!r}; add a condition")
        indexes = [matched]
    elif type(array := value_at(document, above)) is list:
        indexes = [at for at, element in enumerate(array) if tests[part](element)]
    else:
        raise refusal(f"{'.'.join(above)!r} must be an array for {part}; filter on its $type")
    for index in indexes:
        yield from _expanded(document, (*above, str(index), *below), tests, position)


def _refuse_conflicts(
    paths: Iterable[Path], code: int = codes.CONFLICTING_UPDATE_OPERATORS
) -> None:
    for outer, inner in pairwise(sorted(paths)):
        if inner[: len(outer)] == outer:
            raise refusal(
                f"updating {'.'.join(inner)!r} conflicts with updating {'.'.join(outer)!r}; "
                "change each field once",
                code,
            )


def _modify(document: Doc, path: Path, modifier: Modifier) -> None:
    """Change one place, in the document itself."""
    parent: Any = document
    for depth, part in enumerate(path, 1):
        is_index = type(parent) is list and part.isascii() and part.isdigit() and len(part) < 20
        if not is_index and not isinstance(parent, dict):
            if modifier is UNSET:
                return
            place = ".".join(path[: depth - 1])
            raise refusal(
                f"{place!r} holds {brief(parent)}, which can have no field {part!r}",
                codes.PATH_NOT_VIABLE,
            )
        old = value_at(parent, (str(int(part)),)) if is_index else get(parent, part, MISSING)
        if old is MISSING and not modifier.creates:
            return
        if depth == len(path):
            new = modifier.change(old)
        elif old is MISSING:
            new = {}
        else:
            new = old
        if is_index:
            if int(part) - len(parent) > _MOST_PADDING:
                raise refusal(
                    f"index {part} lies over {_MOST_PADDING:,} past the array's end",
                    codes.CANNOT_BACKFILL_ARRAY,
                )
            parent += [None] * (int(part) + 1 - len(parent))
            parent[int(part)] = None if new is MISSING else new
        elif new is MISSING:
            del parent[part]
        else:
            parent[part] = new
        parent = new
