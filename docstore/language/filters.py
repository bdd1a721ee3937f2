"""Compile a filter's tree to closures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Final, NamedTuple

from docstore.language.clauses import (
    Clause,
    Condition,
    ElementMatch,
    Expr,
    Logic,
    Unknown,
    Where,
    has,
    leaves,
)
from docstore.language.expressions import new_scope
from docstore.language.expressions.javascript import compile_where
from docstore.language.expressions.scope import Scope
from docstore.language.operators import VALUE_TESTS, ValueTest
from docstore.language.paths import NO_INDEX, Path, compared_values, fields_of, get, locate
from docstore.language.values import MISSING, Doc, Predicate, is_true
from mapreduce.errors import refusal
from mapreduce.native import key_bytes
from mapreduce.native.fields import Fields, union

_PRECEDENCE: Final = "$elemMatch $eq $lte $lt $gt $gte $regex $mod $exists $in"
_RANKS: Final = {name: rank for rank, name in enumerate(_PRECEDENCE.split())}
"""The order in which the server tries clauses; the operators not listed come after these."""

_FEW: Final = 8
"""Up to this many clauses are tried one by one. More are looked up by a document's values."""


class Leaf(NamedTuple):
    """One test of the values on one path."""

    path: Path
    wanted: ValueTest
    rank: int

    def index_in(self, document: Doc) -> int | None:
        """The index of the array element that passed the test, if an element did."""
        tested = [MISSING]

        def recording(value: object) -> bool:
            tested[0] = value
            return self.wanted.test(value)

        index = locate(document, self.path, recording, self.wanted.elements)
        return self.wanted.index_in(tested[0]) if index == NO_INDEX else index


class Filter(NamedTuple):
    matches: Predicate
    fields: Fields
    required: Sequence[Leaf] = ()
    """Every document that matches passes each of these."""
    leaf: Leaf | None = None
    """The one test, if that is the whole filter."""
    opposite: "Filter | None" = None
    """The filter that this one negates."""

    @property
    def equalities(self) -> list[tuple[Path, frozenset[bytes]]]:
        """In every document that matches, some value on each path has one of that path's keys."""
        return [(leaf.path, leaf.wanted.keys) for leaf in self.required if leaf.wanted.keys]

    def position(self, document: Doc) -> int | None:
        """For a document that matches, give the array index that a positional `$` stands for.

        Of several clauses that each matched an element, the last that the server tries decides.
        """
        ordered = sorted(self.required, key=lambda leaf: (leaf.rank, leaf.path))
        indexes = (leaf.index_in(document) for leaf in reversed(ordered))
        return next((index for index in indexes if index is not None), None)


def compile_clause(clause: Clause, scope: Scope | None = None) -> Filter:
    """Refuses a bad operand before any document is read. `scope` has the variables for `$expr`."""
    match clause:
        case Condition(operator, path, operand):
            return _on_path(path, operator, VALUE_TESTS[operator](operand))
        case ElementMatch():
            return _on_path(clause.path, "$elemMatch", array_test(clause, scope))
        case Logic("$and") if has(Where, clause):
            # As on a server, JavaScript sees only the documents that pass the other clauses.
            ordered = sorted(leaves(clause), key=partial(has, Where))
            return _all_of([compile_clause(each, scope) for each in ordered])
        case Logic(operator, clauses):
            join = {"$and": _all_of, "$or": _any_of, "$nor": _none_of}[operator]
            return join([compile_clause(each, scope) for each in clauses])
        case Expr(term):
            scope = scope.anew() if scope else new_scope()
            evaluate = scope.compile(term)
            return Filter(lambda document: is_true(evaluate(document)), scope.fields)
        case Where(code):
            return Filter(*compile_where(code, scope or new_scope()))
        case Unknown():
            raise refusal(clause.complaint)


def array_test(clause: ElementMatch, scope: Scope | None = None) -> ValueTest:
    matches = compile_clause(clause.clause, scope).matches

    def has_fields(element: object) -> bool:
        if type(element) is list:  # BSON stores an array as a document, and the server sees one.
            return matches({str(index): value for index, value in enumerate(element)})
        return isinstance(element, dict) and matches(element)

    test = has_fields if clause.is_on_fields else matches

    def index_in(value: object) -> int | None:
        elements = value if type(value) is list else ()
        return next((index for index, element in enumerate(elements) if test(element)), None)

    return ValueTest(
        lambda value: type(value) is list and any(map(test, value)), False, index_in=index_in
    )


def _on_path(path: Path, operator: str, wanted: ValueTest) -> Filter:
    """Match a document in which some value on the path passes. With no path, judge one value."""
    test, elements, native, quick = wanted.test, wanted.elements, wanted.native, wanted.quick
    if not path:
        return Filter(test, None)
    name = path[0]

    def matches_field(document: Doc) -> bool:
        value = get(document, name, MISSING)
        if type(value) in native:
            return quick(value)
        return (elements and type(value) is list and any(map(test, value))) or test(value)

    def matches_path(document: Doc) -> bool:
        return locate(document, path, test, elements) is not None

    leaf = Leaf(path, wanted, _RANKS.get(operator, len(_RANKS)))
    return Filter(matches_field if len(path) == 1 else matches_path, fields_of(path), [leaf], leaf)


def _all_of(filters: Sequence[Filter]) -> Filter:
    tests = _merged(filters) if len(filters) > _FEW else [each.matches for each in filters]
    matches = _joined(tests, needs_all=True)
    match [each.leaf for each in filters]:
        case [Leaf([name], low), Leaf([other], high)] if name == other and low.native & high.native:
            matches = _between(name, low, high, matches)
    return Filter(matches, _fields(filters), [leaf for each in filters for leaf in each.required])


def _between(name: str, low: ValueTest, high: ValueTest, otherwise: Predicate) -> Predicate:
    """Check both bounds of a range in one call rather than three."""
    native, above, below = low.native & high.native, low.quick, high.quick

    def matches(document: Doc) -> bool:
        value = get(document, name)
        return above(value) and below(value) if type(value) in native else otherwise(document)

    return matches


def _any_of(filters: Sequence[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    if sum(bool(each.equalities) for each in filters) > _FEW:
        return Filter(_looked_up(filters), _fields(filters))
    return Filter(_joined([each.matches for each in filters], needs_all=False), _fields(filters))


def _none_of(filters: Sequence[Filter]) -> Filter:
    opposite = _any_of(filters)
    matches = opposite.matches
    return Filter(lambda document: not matches(document), opposite.fields, opposite=opposite)


def _keys_on(document: Doc, path: Path) -> set[bytes]:
    return set(map(key_bytes, compared_values(document, path)))


def _merged(filters: Sequence[Filter]) -> list[Predicate]:
    """The tests of a conjunction: one for all its equalities, and one for all their negations."""
    wanted: defaultdict[Path, set[bytes]] = defaultdict(set)
    unwanted, others = [], []
    for each in filters:
        if each.leaf and len(each.leaf.wanted.keys) == 1:
            wanted[each.leaf.path] |= each.leaf.wanted.keys
        elif each.opposite and each.opposite.equalities:
            unwanted.append(each.opposite)
        else:
            others.append(each.matches)

    def has_wanted(document: Doc) -> bool:
        return all(keys <= _keys_on(document, path) for path, keys in wanted.items())

    return [has_wanted, _none_of(unwanted).matches, *others]


def _looked_up(filters: Sequence[Filter]) -> Predicate:
    """A disjunction that files each branch under its rarest equality, and tries those it finds."""
    uses = Counter(equality for each in filters for equality in each.equalities)
    filed: defaultdict[Path, dict[bytes, list[Predicate]]] = defaultdict(dict)
    for each in filters:
        if each.equalities:
            path, keys = min(each.equalities, key=uses.__getitem__)
            for key in keys:
                filed[path].setdefault(key, []).append(each.matches)
    others = _joined([each.matches for each in filters if not each.equalities], needs_all=False)

    def matches(document: Doc) -> bool:
        for path, branches in filed.items():
            for key in _keys_on(document, path):
                if any(branch(document) for branch in branches.get(key, ())):
                    return True
        return others(document)

    return matches


def _fields(filters: Sequence[Filter]) -> Fields:
    return union({}, *(each.fields for each in filters))


def _joined(tests: Sequence[Predicate], needs_all: bool) -> Predicate:
    # The tests are joined by halves: `and` and `or` are faster than a loop, and thousands of
    # clauses still nest shallowly.
    if len(tests) < 2:
        return tests[0] if tests else lambda value: needs_all
    half = len(tests) // 2
    first, second = _joined(tests[:half], needs_all), _joined(tests[half:], needs_all)
    if needs_all:
        return lambda value: first(value) and second(value)
    return lambda value: first(value) or second(value)
