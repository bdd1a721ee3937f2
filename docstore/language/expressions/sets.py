"""Expressions on arrays taken as sets."""

from typing import Final

from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import positional
from docstore.language.values import Array, is_true, unique


def _union(*arrays: Array) -> Array:
    found = unique(element for array in arrays for element in array)
    return [found[key] for key in sorted(found)]


def _intersection(*arrays: Array) -> Array:
    first, *others = map(unique, arrays or [[]])
    return [first[key] for key in sorted(first) if all(key in other for other in others)]


def _difference(left: Array, right: Array) -> Array:
    unwanted = unique(right)
    return [value for key, value in unique(left).items() if key not in unwanted]


def _equals(first: Array, second: Array, *others: Array) -> bool:
    return all(unique(first).keys() == unique(other).keys() for other in (second, *others))


def _is_subset(part: Array, whole: Array) -> bool:
    return unique(part).keys() <= unique(whole).keys()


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
