"""Compile a filter's tree to closures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from docstore.language.clauses import (
    Clause,
    Condition,
    ElementMatch,
    Expr,
    Logic,
    Unknown,
    parse_filter,
)
from docstore.language.expressions import new_scope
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


class Witness(NamedTuple):
    """A clause that can tell which array element met it."""

    order: tuple[int, Path]
    index_in: Callable[[Doc], int | None]


class Equality(NamedTuple):
    """Some value on the path has one of the keys."""

    path: Path
    keys: frozenset[bytes]


class Filter(NamedTuple):
    matches: Predicate
    fields: Fields
    witnesses: Sequence[Witness] = ()
    equalities: Sequence[Equality] = ()
    """Each of these holds for every document that matches."""
    leaf: tuple[Path, ValueTest] | None = None
    """The path and the test, if the filter is one test of one path."""
    opposite: "Filter | None" = None
    """The filter that this one negates."""

    def position(self, document: Doc) -> int | None:
        """For a document that matches, give the array index that a positional `$` stands for.

        Of several clauses that each matched an element, the last that the server tries decides.
        """
        ordered = sorted(self.witnesses, key=lambda witness: witness.order)
        indexes = (witness.index_in(document) for witness in reversed(ordered))
        return next((index for index in indexes if index is not None), None)


def compile_filter(spec: Doc, scope: Scope | None = None) -> Filter:
    """Parse a filter and compile it, so that a mistake is refused before any reading."""
    return compile_clause(parse_filter(spec), scope or new_scope())


def compile_clause(clause: Clause, scope: Scope) -> Filter:
    match clause:
        case Condition(path, operator, operand):
            return _on_path(path, operator, VALUE_TESTS[operator](operand))
        case ElementMatch():
            return _on_path(clause.path, "$elemMatch", array_test(clause, scope))
        case Logic(operator, clauses):
            join = {"$and": _all_of, "$or": _any_of, "$nor": _none_of}[operator]
            return join([compile_clause(each, scope) for each in clauses])
        case Expr(term):
            scope = scope.anew()
            evaluate = scope.compile(term)
            return Filter(lambda document: is_true(evaluate(document)), scope.fields)
        case Unknown():
            raise refusal(clause.complaint)


def array_test(clause: ElementMatch, scope: Scope) -> ValueTest:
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
    test, elements, native, quick, keys, index_in = wanted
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

    def position(document: Doc) -> int | None:
        tested = [MISSING]

        def recording(value: object) -> bool:
            tested[0] = value
            return test(value)

        index = locate(document, path, recording, elements)
        return index_in(tested[0]) if index == NO_INDEX else index

    matches = matches_field if len(path) == 1 else matches_path
    witnesses = [Witness((_RANKS.get(operator, len(_RANKS)), path), position)]
    equalities = [Equality(path, keys)] if keys else []
    return Filter(matches, fields_of(path), witnesses, equalities, (path, wanted))


def _all_of(filters: Sequence[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    witnesses = [witness for each in filters for witness in each.witnesses]
    equalities = [equality for each in filters for equality in each.equalities]
    tests = _merged(filters) if len(filters) > _FEW else [each.matches for each in filters]
    matches = _conjunction(tests)
    match [each.leaf for each in filters]:
        case [([name], low), ([other], high)] if name == other and low.native & high.native:
            matches = _between(name, low, high, matches)
    return Filter(matches, _fields(filters), witnesses, equalities)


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
    return Filter(_disjunction([each.matches for each in filters]), _fields(filters))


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
        if each.leaf and len(each.leaf[1].keys) == 1:
            [(path, keys)] = each.equalities
            wanted[path] |= keys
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
    others = _disjunction([each.matches for each in filters if not each.equalities])

    def matches(document: Doc) -> bool:
        for path, branches in filed.items():
            for key in _keys_on(document, path):
                if any(branch(document) for branch in branches.get(key, ())):
                    return True
        return others(document)

    return matches


def _fields(filters: Sequence[Filter]) -> Fields:
    return union({}, *(each.fields for each in filters))


# These two join their tests by halves: `and` and `or` are faster than a loop, and thousands of
# clauses still nest shallowly.
def _conjunction(tests: Sequence[Predicate]) -> Predicate:
    if len(tests) < 2:
        return tests[0] if tests else lambda value: True
    half = len(tests) // 2
    first, second = _conjunction(tests[:half]), _conjunction(tests[half:])
    return lambda value: first(value) and second(value)


def _disjunction(tests: Sequence[Predicate]) -> Predicate:
    if len(tests) < 2:
        return tests[0] if tests else lambda value: False
    half = len(tests) // 2
    first, second = _disjunction(tests[:half]), _disjunction(tests[half:])
    return lambda value: first(value) or second(value)
