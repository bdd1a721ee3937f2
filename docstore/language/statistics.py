"""What accumulators and expressions work out from many values.

Sums are exact until their last rounding. So a `fold_...` function can shorten any stretch of the
values to a list that stands for it, and the answer is the same wherever the input was cut.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

from bson import Int64

from docstore.language.native import all_are
from docstore.language.numbers import EXACT, fitted, is_long
from docstore.language.values import INT32, Array, Doc, Number, is_nan, is_null, is_number
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes
from mapreduce.native.scalars import DECIMAL128


def total(values: Array) -> Number:
    if all_are(values, int) and (small := sum(values)) in INT32:
        return small
    if all_are(values, float) and values:
        return _float_sum(values)
    parts = fold_sum(values)
    if any(type(part) is Decimal for part in parts):
        return DECIMAL128.plus(reduce(EXACT.add, map(Decimal, parts)))
    if any(type(part) is float for part in parts):
        whole = sum(part for part in parts if type(part) is not float)
        floats = [part for part in parts if type(part) is float]
        return _float_sum([float(whole), float(whole - int(float(whole))), *floats])
    return fitted(sum(parts), *parts)


def fold_sum(values: Array) -> Array:
    """A few numbers with the same exact sum, and the same widest kind."""
    if all_are(values, int) and (small := sum(values)) in INT32:
        return [small]
    integers = [value for value in values if type(value) in (int, Int64)]
    parts: Array = [sum(integers), *[Int64(0)] * any(map(is_long, integers))]
    if floats := [value for value in values if type(value) is float]:
        parts.append(rest := _float_sum(floats))
        while rest and math.isfinite(rest):
            floats.append(-rest)
            parts.append(rest := _float_sum(floats))
    if decimals := [value for value in values if type(value) is Decimal]:
        parts.append(reduce(EXACT.add, decimals))
    return parts


def _float_sum(values: list[float]) -> float:
    try:
        return math.fsum(values)
    except (OverflowError, ValueError):
        return sum(values)


def mean(values: Array) -> Number | None:
    [(count, parts)] = fold_mean(values)
    if not count:
        return None
    whole = total(parts)
    return DECIMAL128.divide(whole, count) if isinstance(whole, Decimal) else float(whole) / count


def fold_mean(values: Array) -> Array:
    """One tuple, which no BSON value is: a count, and the parts of a sum."""
    numbers = [value for value in values if is_number(value)]
    count = len(numbers)
    for earlier in values:
        if type(earlier) is tuple:
            count += earlier[0]
            numbers += earlier[1]
    return [(count, fold_sum(numbers))]


def deviation(correction: int, values: Array) -> float | None:
    [(count, linear, square)] = fold_deviation(values)
    if count <= correction:
        return None
    try:
        return math.sqrt((square - linear * linear / count) / (count - correction))
    except OverflowError:
        return math.inf


def fold_deviation(values: Array) -> Array:
    """One tuple: a count, and the exact sums of the numbers and of their squares."""
    numbers = [float(value) for value in values if is_number(value)]
    linear: Counter[int] = Counter()
    square: Counter[int] = Counter()
    for top, bottom in map(float.as_integer_ratio, filter(math.isfinite, numbers)):
        linear[bottom] += top
        square[bottom * bottom] += top * top
    sums: Array = [sum(map(Fraction, each.values(), each), Fraction()) for each in (linear, square)]
    own = (len(numbers), *(sums if all(map(math.isfinite, numbers)) else [math.nan] * 2))
    earlier = (value for value in values if type(value) is tuple)
    return [tuple(map(sum, zip(own, *earlier, strict=True)))]


def extreme(pick: Callable[..., Any], values: Array) -> Any:
    if all_are(values, int) or all_are(values, str):
        return pick(values, default=None)
    return pick((value for value in values if not is_null(value)), key=key_bytes, default=None)


def extremes(is_descending: bool, count: int, values: Array) -> Array:
    present = (value for value in values if not is_null(value))
    return sorted(present, key=key_bytes, reverse=is_descending)[:count]


def is_ranked(value: Any) -> bool:
    """Whether a percentile counts the value."""
    return is_number(value) and not is_nan(value)


def ascending(values: Array) -> list[float]:
    return sorted(map(float, filter(is_ranked, values)))


def percentiles(shares: list[float], numbers: Sequence[float]) -> Array:
    """For each share, the least of the ascending numbers that at least that share do not exceed."""
    ranks = (max(0, math.ceil(share * len(numbers)) - 1) for share in shares)
    return [numbers[rank] if numbers else None for rank in ranks]


def merged(values: Array) -> Doc:
    result: Doc = {}
    for value in values:
        if isinstance(value, dict):
            result.update(value)
        elif not is_null(value):
            raise refusal(
                f"$mergeObjects takes documents, not {brief(value)}", codes.MERGE_OBJECTS_TYPE
            )
    return result
