"""The shapes that operators compile to, and how each becomes a filter once it has a path."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple, Protocol

from docstore.language.paths import NO_INDEX, Path, compared_values, fields_of, get, locate
from docstore.language.values import MISSING, Doc, Predicate
from mapreduce.native import key_bytes
from mapreduce.native.fields import Fields, union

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

_FEW: Final = 8
"""Up to this many clauses are tried one by one. More are looked up by a document's values."""


def nowhere(value: Any) -> None:
    return None


class Witness(NamedTuple):
    """A clause that can tell which array element met it."""

    order: tuple[int, Path]
    index_in: Locator


class Equality(NamedTuple):
    """Some value on the path has one of the keys."""

    path: Path
    keys: frozenset[bytes]


@dataclass(frozen=True, slots=True)
class Filter:
    matches: Callable[[Doc], bool]
    fields: Fields
    witnesses: Sequence[Witness] = ()
    equalities: Sequence[Equality] = ()
    """Each of these holds for every document that matches."""
    is_equality: bool = False
    """Whether it asks only that its one path holds its one key."""
    opposite: "Filter | None" = None
    """The filter that this one negates."""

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
    keys: frozenset[bytes] | None = None
    """The keys of the values that pass, if that is all there is to `test`."""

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
        witnesses = [Witness((rank, path), position)]
        if self.keys is None:
            return Filter(matches, fields_of(path), witnesses)
        equalities = [Equality(path, self.keys)]
        return Filter(matches, fields_of(path), witnesses, equalities, len(self.keys) == 1)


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
    if len(filters) == 1:
        return filters[0]
    witnesses = [witness for each in filters for witness in each.witnesses]
    equalities = [equality for each in filters for equality in each.equalities]
    tests = _merged(filters) if len(filters) > _FEW else [each.matches for each in filters]
    return Filter(_conjunction(tests), _fields(filters), witnesses, equalities)


def any_of(filters: Sequence[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    if sum(bool(each.equalities) for each in filters) > _FEW:
        return Filter(_looked_up(filters), _fields(filters))
    return Filter(_disjunction([each.matches for each in filters]), _fields(filters))


def none_of(filters: Sequence[Filter]) -> Filter:
    opposite = any_of(filters)
    matches = opposite.matches
    return Filter(lambda document: not matches(document), opposite.fields, opposite=opposite)


def _keys_on(document: Doc, path: Path) -> set[bytes]:
    return set(map(key_bytes, compared_values(document, path)))


def _merged(filters: Sequence[Filter]) -> list[Predicate]:
    """The tests of a conjunction: one for all its equalities, and one for all their negations."""
    wanted: defaultdict[Path, set[bytes]] = defaultdict(set)
    unwanted, others = [], []
    for each in filters:
        if each.is_equality:
            [(path, keys)] = each.equalities
            wanted[path] |= keys
        elif each.opposite and each.opposite.equalities:
            unwanted.append(each.opposite)
        else:
            others.append(each.matches)

    def has_wanted(document: Doc) -> bool:
        return all(keys <= _keys_on(document, path) for path, keys in wanted.items())

    return [has_wanted, none_of(unwanted).matches, *others]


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
