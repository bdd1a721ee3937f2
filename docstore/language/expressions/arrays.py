"""Expressions on arrays, and on arrays taken as sets."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Final

from docstore.language.expressions.scope import Operator, Scope
from docstore.language.expressions.signatures import ABSENT, Members, positional
from docstore.language.expressions.variables import over_array
from docstore.language.operands import mismatch, options_of
from docstore.language.sorts import element_sorter
from docstore.language.values import (
    INT32,
    MISSING,
    Array,
    Doc,
    Expression,
    is_null,
    is_true,
    order_of,
    unique,
    whole,
)
from mapreduce.errors import codes, refusal

_LONGEST_RANGE = 6_500_000  # A server's 100 MB.


def _int32(name: str, value: object, position: int, least: int = INT32.start) -> int:
    number = whole(value)
    if number is None or not least <= number < INT32.stop:
        raise mismatch(name, f"a whole number from {least} to {INT32[-1]}", value, position)
    return number


def search_bounds(name: str, start: object, end: object, position: int = 2) -> tuple[int, int]:
    return _int32(name, start, position, least=0), _int32(name, end, position + 1, least=0)


def _element_at(array: Array, index: int) -> object:
    return array[index] if -len(array) <= _int32("$arrayElemAt", index, 1) < len(array) else MISSING


def _end(index: int, array: Array) -> object:
    return array[index] if array else MISSING


def _slice(array: Array, first: int, count: object = ABSENT) -> Array | None:
    _int32("$slice", first, 1)
    if count is ABSENT:
        return array[first:] if first < 0 else array[:first]
    start = max(0, len(array) + first) if first < 0 else first
    return None if is_null(count) else array[start : start + _int32("$slice", count, 2, least=1)]


def _concatenated(*arrays: Array) -> Array:
    return list(chain.from_iterable(arrays))


def _reversed(array: Array) -> Array:
    return array[::-1]


def _size(array: Array) -> int:
    return len(array)


def _in(value: object, members: Members) -> bool:
    return order_of(value) in members


def _index_of(members: Members, value: object, start: object = 0, end: object = INT32[-1]) -> int:
    wanted, array = order_of(value), members.array
    start, end = search_bounds("$indexOfArray", start, end)
    indexes = range(max(start, members.places.get(wanted, end)), min(end, len(array)))
    return next((index for index in indexes if order_of(array[index]) == wanted), -1)


def _range(start: int, end: int, step: int = 1) -> Array:
    if not step:
        raise refusal("$range cannot step by 0", codes.RANGE_STEP_ZERO)
    numbers = range(*map(partial(_int32, "$range"), (start, end, step), range(3)))
    if len(numbers) > _LONGEST_RANGE:
        raise refusal(
            f"$range gives at most {_LONGEST_RANGE:,} numbers; narrow it",
            codes.EXCEEDED_MEMORY_LIMIT,
        )
    return list(numbers)


def _sort_array(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "input sortBy")
    sort = element_sorter(given["sortBy"])
    return over_array(name, scope.compile(given["input"]), lambda array, _: sort(array))


def _zip(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "inputs", "useLongestLength defaults")
    specs, is_padded = given["inputs"], given.get("useLongestLength", False)
    if not isinstance(specs, list) or not specs or not isinstance(is_padded, bool):
        raise refusal(
            f"{name} takes a list of inputs, and true or false for the longest", codes.BAD_ZIP
        )
    fillers = given.get("defaults") or [None] * len(specs)
    if not isinstance(fillers, list) or len(fillers) != len(specs):
        raise mismatch(name, "a default for each input", fillers)
    if given.get("defaults") and not is_padded:
        raise refusal(
            f"{name} uses defaults only with useLongestLength; add it", codes.ZIP_DEFAULTS_UNUSED
        )

    def gathered(*arrays: Array) -> tuple[Array, ...]:
        return arrays

    inputs, defaults = positional(gathered)(name, specs, scope), scope.compile(fillers)

    def evaluate(document: Doc) -> Array | None:
        if (arrays := inputs(document)) is None:
            return None
        length = (max if is_padded else min)(map(len, arrays))
        pairs = list(zip(arrays, defaults(document), strict=True))
        return [
            [each[at] if at < len(each) else pad for each, pad in pairs] for at in range(length)
        ]

    return evaluate


OPERATORS: Final[dict[str, Operator]] = {
    "$arrayElemAt": positional(_element_at),
    "$first": positional(partial(_end, 0)),
    "$last": positional(partial(_end, -1)),
    "$slice": positional(_slice),
    "$concatArrays": positional(_concatenated),
    "$reverseArray": positional(_reversed),
    "$size": positional(_size, nulls=False),
    "$in": positional(_in, nulls=False),
    "$indexOfArray": positional(_index_of),
    "$range": positional(_range, nulls=False),
    "$sortArray": _sort_array,
    "$zip": _zip,
}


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


def _is_subset(left: Members, right: Members) -> bool:
    return left.keys() <= right.keys()


def _are_true(quantifier: Callable[[Iterable[bool]], bool], array: Array) -> bool:
    return quantifier(map(is_true, array))


SET_OPERATORS: Final[dict[str, Operator]] = {
    "$setUnion": positional(_union),
    "$setIntersection": positional(_intersection),
    "$setDifference": positional(_difference),
    "$setEquals": positional(_equals, nulls=False),
    "$setIsSubset": positional(_is_subset, nulls=False),
    "$allElementsTrue": positional(partial(_are_true, all), nulls=False),
    "$anyElementTrue": positional(partial(_are_true, any), nulls=False),
}
