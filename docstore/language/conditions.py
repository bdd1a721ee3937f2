"""The shapes that operators compile to, and how each becomes a filter once it has a path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple, Protocol

from docstore.language.paths import NO_INDEX, Path, fields_of, get, locate
from docstore.language.values import MISSING, Doc, Predicate
from mapreduce.fields import Fields, union

Locator = Callable[[Any], int | None]

_PRECEDENCE: Final = (
    "$elemMatch",
    "$eq",
    "$lte",
    "$lt",
    "$gt",
    "$gte",
    "$regex",
    "$mod",
    "$exists",
    "$in",
)
"""The order in which the server tries clauses; the operators not listed come after these."""


def nowhere(value: Any) -> None:
    return None


class Witness(NamedTuple):
    """A clause that can tell which array element met it."""

    order: tuple[int, Path]
    index_in: Locator


@dataclass(frozen=True, slots=True)
class Filter:
    matches: Callable[[Doc], bool]
    fields: Fields
    witnesses: Sequence[Witness] = ()

    def position(self, document: Doc) -> int | None:
        """For a document that matches, give the array index that a positional `$` stands for.

        Of several clauses that each matched an element, the last that the server tries decides.
        """
        ordered = sorted(self.witnesses, key=lambda witness: witness.order)
        indexes = (witness.index_in(document) for witness in reversed(ordered))
        return next((index for index in indexes if index is not None), None)


class Condition(Protocol):
    @property
    def test(self) -> Predicate:
        """Judge one value as it is, without looking at its elements, as `$elemMatch` needs."""

    def on(self, path: Path) -> Filter:
        """Judge a document by the values on `path`."""


@dataclass(frozen=True, slots=True)
class Some:
    """Holds when some value on the path passes `test`."""

    test: Predicate
    elements: bool = True
    """Whether an array at the end of the path offers its elements too."""
    native: frozenset[type] = frozenset()
    quick: Predicate = bool
    """Equals `test` on values of the `native` types. It is a builtin, so it costs no frame."""
    index_in: Locator = nowhere
    """For a test of a whole array, which element passed."""
    operator: str = "$eq"

    def on(self, path: Path) -> Filter:
        test, elements, native, quick = self.test, self.elements, self.native, self.quick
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

            def recording(value: Any) -> bool:
                tested[0] = value
                return test(value)

            index = locate(document, path, recording, elements)
            return self.index_in(tested[0]) if index == NO_INDEX else index

        rank = (*_PRECEDENCE, self.operator).index(self.operator)
        matches = matches_field if len(path) == 1 else matches_path
        return Filter(matches, fields_of(path), [Witness((rank, path), position)])


@dataclass(frozen=True, slots=True)
class Not:
    condition: Condition

    @property
    def test(self) -> Predicate:
        test = self.condition.test
        return lambda value: not test(value)

    def on(self, path: Path) -> Filter:
        return none_of([self.condition.on(path)])


@dataclass(frozen=True, slots=True)
class Every:
    """Holds when all its conditions do, though each may be met by another element."""

    conditions: Sequence[Condition]

    @property
    def test(self) -> Predicate:
        return _conjunction([condition.test for condition in self.conditions])

    def on(self, path: Path) -> Filter:
        general = all_of([condition.on(path) for condition in self.conditions])
        match self.conditions, path:
            case [Some() as low, Some() as high], [name] if low.native & high.native:
                return replace(general, matches=_between(name, low, high, general))
        return general


def _between(name: str, low: Some, high: Some, general: Filter) -> Predicate:
    """Check both bounds of a range in one call rather than three."""
    native, above, below, otherwise = (
        low.native & high.native,
        low.quick,
        high.quick,
        general.matches,
    )

    def matches(document: Doc) -> bool:
        value = get(document, name)
        return above(value) and below(value) if type(value) in native else otherwise(document)

    return matches


def all_of(filters: Sequence[Filter]) -> Filter:
    witnesses = [witness for each in filters for witness in each.witnesses]
    return Filter(_conjunction([each.matches for each in filters]), _fields(filters), witnesses)


def any_of(filters: Sequence[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    return Filter(_disjunction([each.matches for each in filters]), _fields(filters))


def none_of(filters: Sequence[Filter]) -> Filter:
    matches = any_of(filters).matches
    return Filter(lambda document: not matches(document), _fields(filters))


def _fields(filters: Sequence[Filter]) -> Fields:
    return union({}, *(each.fields for each in filters))


# Both join by halves: `and` and `or` beat a loop, and thousands of clauses still nest shallowly.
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
