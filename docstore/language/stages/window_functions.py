"""What `$setWindowFields` can compute, beyond the accumulators."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, Final, NamedTuple

from docstore.language.accumulators import Accumulator
from docstore.language.expressions.scope import Scope, options_of
from docstore.language.expressions.signatures import mismatch
from docstore.language.expressions.summaries import checked_count
from docstore.language.moments import UNIT_MILLIS, millis_of
from docstore.language.numbers import is_finite, minus, plus, quotient, times
from docstore.language.sorts import compile_sort
from docstore.language.stages.frames import Order
from docstore.language.statistics import fold_sum, total
from docstore.language.values import (
    MISSING,
    Array,
    Doc,
    Expression,
    Number,
    is_nan,
    is_null,
    is_number,
    whole,
)
from mapreduce.errors import codes, refusal

Column = Callable[[list[Doc]], Array]
"""Gives a value for each document of a sorted partition."""


class Use(NamedTuple):
    name: str
    operand: Any
    order: Order
    scope: Scope


def _rank(use: Use) -> Column:
    options_of(use.name, use.operand, "")
    if len(use.order.spec) != 1:
        raise refusal(f"{use.name} needs a sortBy with exactly one field", codes.RANK_WITHOUT_SORT)
    key = id if use.name == "$documentNumber" else compile_sort(use.order.spec).key

    def column(documents: list[Doc]) -> Array:
        ranks: Array = []
        for dense, (_, ties) in enumerate(groupby(documents, key), 1):
            ranks += [dense if use.name == "$denseRank" else len(ranks) + 1] * len(list(ties))
        return ranks

    return column


def _shift(use: Use) -> Column:
    given = options_of(use.name, use.operand, "output by", "default")
    use.order.require(use.name)
    output, default = use.scope.compile(given["output"]), given.get("default")
    default = use.scope.constant("default", default)
    if (by := whole(given["by"])) is None:
        raise mismatch(use.name, "a whole number to shift by", given["by"])

    def column(documents: list[Doc]) -> Array:
        places = range(by, len(documents) + by)
        values = (output(documents[at]) if 0 <= at < len(documents) else default for at in places)
        return [None if value is MISSING else value for value in values]

    return column


def _last_observation(use: Use) -> Column:
    value = use.scope.compile(use.operand)
    return partial(_running, lambda last, new: last if is_null(new) else new, value)


def _running(step: Callable[[Any, Any], Any], value: Expression, documents: list[Doc]) -> Array:
    return list(accumulate([None, *map(value, documents)], step))[1:]


def _linear_fill(use: Use) -> Column:
    value = use.scope.compile(use.operand)
    by_number, by_date = (use.order.positions(use.name, unit) for unit in (None, "millisecond"))
    [field] = use.order.spec

    def column(documents: list[Doc]) -> Array:
        is_dated = not is_number(use.scope.compile(f"${field}")(documents[0]))
        xs = list(map(millis_of, by_date(documents))) if is_dated else by_number(documents)
        if len(set(xs)) < len(xs):
            raise refusal(
                f"{use.name} needs the values of {field!r} to differ", codes.REPEATED_SORT_VALUE
            )
        ys = [None if is_null(y) else _number(use.name, y) for y in map(value, documents)]
        for left, right in pairwise([at for at, y in enumerate(ys) if y is not None]):
            slope = _slope([xs[left], ys[left]], [xs[right], ys[right]])
            for at in range(left + 1, right):
                ys[at] = plus(ys[left] or 0, times(slope, minus(xs[at], xs[left])))
        return ys

    return column


def _number(name: str, value: Any) -> Number:
    if not is_number(value):
        raise mismatch(name, "numbers", value)
    return value


def _slope(first: Array, last: Array) -> Any:
    run = minus(last[0], first[0])
    return quotient(minus(last[1], first[1]), run) if run else None


def _moving_average(use: Use) -> Column:
    given = options_of(use.name, use.operand, "input", "N alpha")
    use.order.require(use.name)
    value = use.scope.compile(given["input"])
    alpha = 2 / (checked_count("N", given["N"]) + 1) if "N" in given else given.get("alpha")
    if len(given) != 2 or not (
        is_number(alpha) and not is_nan(alpha) and 0 < alpha < 1 + ("N" in given)
    ):
        raise mismatch(use.name, "either N, or an alpha between 0 and 1", given)

    def step(average: Any, new: Any) -> Any:
        if not is_number(new):
            return average
        if average is None:
            return times(new, 1.0)
        return plus(times(new, alpha), times(average, minus(1, alpha)))

    return partial(_running, step, value)


def _over_points(
    result: Callable[[int, Array], Any], fold: Callable[[Array], Array], use: Use
) -> Accumulator:
    given = options_of(use.name, use.operand, "input", "unit")
    if (unit := given.get("unit")) is not None and str(unit) not in UNIT_MILLIS:
        raise mismatch(use.name, "a unit from millisecond to week", unit)
    value, positions = use.scope.compile(given["input"]), use.order.positions(use.name, unit)

    def point(document: Doc) -> Array:
        [x] = positions([document])
        return [millis_of(x) if unit else x, _number(use.name, value(document))]

    return Accumulator(point, partial(result, UNIT_MILLIS.get(str(unit), 1)), fold)


def _derivative(scale: int, points: Array) -> Any:
    slope = _slope(points[0], points[-1]) if points else None
    return None if slope is None else times(slope, scale)


def _ends(points: Array) -> Array:
    return [*points[:1], *points[1:][-1:]]


def _integral(scale: int, points: Array) -> Any:
    if not (areas := _doubled_areas(points)):
        return (0 if scale == 1 else 0.0) if points else None
    return quotient(total(areas), 2 * scale)


def _doubled_areas(points: Array) -> Array:
    """A tuple between two points holds the areas between them."""
    areas: Array = []
    for left, right in pairwise(points):
        if type(right) is tuple:
            areas += right
        elif type(left) is not tuple:
            areas.append(times(minus(right[0], left[0]), plus(left[1], right[1])))
    return areas


def _fold_integral(points: Array) -> Array:
    areas = _doubled_areas(points)
    return [points[0], tuple(fold_sum(areas)), points[-1]] if areas else points


def _fold_covariance(inputs: Array) -> Array:
    """One tuple: a count, and the exact sums of x, of y and of their product."""
    rows = [each for each in inputs if type(each) is tuple]
    for each in inputs:
        if type(each) is list and len(each) == 2 and all(map(is_number, each)):
            x, y = (Fraction(number) if is_finite(number) else math.nan for number in each)
            rows.append((1, x, y, x * y))
    return [tuple(map(sum, zip((0, 0, 0, 0), *rows, strict=True)))]


def _covariance(correction: int, use: Use) -> Accumulator:
    def result(inputs: Array) -> float | None:
        [(count, x, y, xy)] = _fold_covariance(inputs)
        return float((xy - x * y / count) / (count - correction)) if count > correction else None

    return Accumulator(use.scope.compile(use.operand), result, _fold_covariance)


WITHOUT_A_WINDOW: Final[dict[str, Callable[[Use], Column]]] = {
    **dict.fromkeys(("$rank", "$denseRank", "$documentNumber"), _rank),
    "$shift": _shift,
    "$locf": _last_observation,
    "$linearFill": _linear_fill,
    "$expMovingAvg": _moving_average,
}

OVER_A_WINDOW: Final[dict[str, Callable[[Use], Accumulator]]] = {
    "$derivative": partial(_over_points, _derivative, _ends),
    "$integral": partial(_over_points, _integral, _fold_integral),
    "$covariancePop": partial(_covariance, 0),
    "$covarianceSamp": partial(_covariance, 1),
}
