"""Expressions on arrays taken as sets."""

from typing import Final

from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import Members, positional
from docstore.language.values import Array, is_true, unique


def _union(*arrays: Array) -> Array:
    found = unique(element for array in arrays for element in array)
    return [found[key] for key in sorted(found)]


def _intersection(*sets: Members) -> Array:
    fewest = min(sets, key=len, default=())
    return [sets[0][key] for key in sorted(fewest) if all(key in each for each in sets)]


def _difference(left: Members, right: Members) -> Array:
    return [value for key, value in left.items() if key not in right]


def _equals(first: Members, second: Members, *others: Members) -> bool:
    return all(first.keys() == other.keys() for other in (second, *others))


def _is_subset(part: Members, whole: Members) -> bool:
    return part.keys() <= whole.keys()


def _all_true(array: Array) -> bool:
    return all(map(is_true, array))


def _any_true(array: Array) -> bool:
    return any(map(is_true, array))


OPERATORS: Final[dict[str, Operator]] = {
    "$setUnion": positional(_union),
    "$setIntersection": positional(_intersection),
    "$setDifference": positional(_difference),
    "$setEquals": positional(_equals, nulls=False),
    "$setIsSubset": positional(_is_subset, nulls=False),
    "$allElementsTrue": positional(_all_true, nulls=False),
    "$anyElementTrue": positional(_any_true, nulls=False),
}
