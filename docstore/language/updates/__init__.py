"""Compile an update: operators, a pipeline, or a whole replacement."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from bson import Regex

from docstore.language.clauses import Clause, Condition, Logic, leaves
from docstore.language.expressions import new_scope
from docstore.language.expressions.signatures import mismatch
from docstore.language.paths import DBREF_FIELDS, Path, descend, split, value_at
from docstore.language.query import Query
from docstore.language.stages import compile_reshaping
from docstore.language.updates.modifiers import MODIFIERS, UNSET, Modifier, setting
from docstore.language.updates.places import (
    element_tests,
    expanded,
    is_positional,
    modify,
    refuse_conflicts,
    update_path,
)
from docstore.language.values import MISSING, Array, Doc, order_of, type_name, unique
from mapreduce.errors import brief, codes, refusal, suggestion
from mapreduce.native import with_attributes

UPDATE_OPERATORS = (*MODIFIERS, "$rename")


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
        refuse_conflicts((path for path, _ in known), codes.NOT_SINGLE_VALUE_FIELD)
        seed: Doc = {}
        for path, value in known:
            modify(seed, path, setting(with_attributes(value)))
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
    refuse_conflicts([*paths, *(path for pair in renames for path in pair)])
    tests = element_tests(array_filters, paths)
    position = query.filter.position if any("$" in path for path in paths) else None

    def change(document: Doc, is_new: bool) -> Doc:
        matched = cache(partial(position, document)) if position and not is_new else lambda: None
        planned = [
            (place, modifier)
            for path, modifier, is_for_new in edits
            if is_new or not is_for_new
            for place in expanded(document, path, tests, matched)
        ]
        for source, target in renames:
            planned += _moves(document, source, target)
        refuse_conflicts(place for place, _ in planned)
        for place, modifier in sorted(planned, key=lambda edit: _as_a_server_orders(edit[0])):
            modify(document, place, modifier)
        return document

    return Update(change)


def _edits(spec: Doc) -> tuple[list[tuple[Path, Modifier, bool]], list[tuple[Path, Path]]]:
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
            path = update_path(dotted)
            if name != "$rename":
                edits.append((path, MODIFIERS[name](operand), name == "$setOnInsert"))
            elif type(operand) is not str or any(map(is_positional, path + split(operand))):
                raise mismatch(name, "a new name, and no positional $", operand)
            elif all(map(str.__eq__, path, split(operand))):
                raise mismatch(name, f"a new name that does not overlap {dotted!r}", operand)
            else:
                renames.append((path, update_path(operand)))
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
