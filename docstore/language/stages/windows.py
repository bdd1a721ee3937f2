"""`$setWindowFields` and its functions: sort each partition, and add computed columns to it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Final, NamedTuple, Self

from docstore.language.accumulator_states import Covariance
from docstore.language.accumulators import ACCUMULATORS, Accumulator
from docstore.language.expressions.scope import Scope
from docstore.language.moments import UNIT_MILLIS
from docstore.language.native import Cell
from docstore.language.native_states import Sum
from docstore.language.numbers import minus, plus, quotient, times
from docstore.language.operands import checked_count, mismatch, options_of
from docstore.language.paths import split_strictly
from docstore.language.sorts import compile_sort
from docstore.language.stages.frames import Order, accumulated, compile_frames
from docstore.language.stages.kinds import Context, Documents, Group, Keyed, Step, also
from docstore.language.trees import assign, tree_of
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
from mapreduce.errors import codes, refusal, suggestion
from mapreduce.native import Collector
from mapreduce.native.scalars import millis_of

Column = Callable[[list[Doc]], Array]
"""Gives a value for each document of a sorted partition."""


class Use(NamedTuple):
    """One output of a `$setWindowFields`: a function's name, and what it is compiled with."""

    name: str
    operand: object
    order: Order
    scope: Scope


def _rank(use: Use) -> Column:
    options_of(use.name, use.operand, "")
    if len(use.order.spec) != 1:
        raise refusal(f"{use.name} needs a sortBy with exactly one field", codes.RANK_WITHOUT_SORT)
    # For $documentNumber no two documents tie, so each is its own key.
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
    output = use.scope.compile(given["output"])
    default = use.scope.constant("default", given.get("default"))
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


def _running(
    step: Callable[[object, object], object], value: Expression, documents: list[Doc]
) -> Array:
    return list(accumulate([None, *map(value, documents)], step))[1:]


def _linear_fill(use: Use) -> Column:
    value = use.scope.compile(use.operand)
    by_number, by_date = (use.order.positions(use.name, unit) for unit in (None, "millisecond"))
    [dotted] = use.order.spec
    position = use.scope.compile(f"${dotted}")

    def column(documents: list[Doc]) -> Array:
        is_dated = not is_number(position(documents[0]))
        xs = list(map(millis_of, by_date(documents))) if is_dated else by_number(documents)
        if len(set(xs)) < len(xs):
            raise refusal(
                f"{use.name} needs the values of {dotted!r} to differ", codes.REPEATED_SORT_VALUE
            )
        ys: Array = [None if is_null(y) else _number(use.name, y) for y in map(value, documents)]
        for left, right in pairwise([at for at, y in enumerate(ys) if y is not None]):
            slope = quotient(minus(ys[right], ys[left]), minus(xs[right], xs[left]))
            for at in range(left + 1, right):
                ys[at] = plus(ys[left], times(slope, minus(xs[at], xs[left])))
        return ys

    return column


def _number(name: str, value: object) -> Number:
    if not is_number(value):
        raise mismatch(name, "numbers", value)
    return value


def _alpha(name: str, given: Doc) -> Number:
    """The weight of the newest value in a moving average."""
    if "N" in given:
        count = checked_count("N", given["N"])
        if "alpha" not in given:
            return 2 / (count + 1)
    elif is_number(alpha := given.get("alpha")) and not is_nan(alpha) and 0 < alpha < 1:
        return alpha
    raise mismatch(name, "either N, or an alpha between 0 and 1", given)


def _moving_average(use: Use) -> Column:
    given = options_of(use.name, use.operand, "input", "N alpha")
    use.order.require(use.name)
    value = use.scope.compile(given["input"])
    alpha = _alpha(use.name, given)

    def step(average: object, new: object) -> object:
        if not is_number(new):
            return average
        if not is_number(average):
            return times(new, 1.0)
        return plus(times(new, alpha), times(average, minus(1, alpha)))

    return partial(_running, step, value)


@dataclass(slots=True)
class _Derivative:
    """Each input is a point: a position on the sort field, and a value."""

    scale: int
    ends: list[list[Number]] = field(default_factory=list)
    """The first point and the last, once there is one."""

    def add(self, values: Array) -> None:
        if values:
            self.ends = [(self.ends or values)[0], values[-1]]

    def merge(self, later: Self) -> None:
        self.add(later.ends)

    def result(self) -> Number | None:
        if not self.ends:
            return None
        (x1, y1), (x2, y2) = self.ends
        run = minus(x2, x1)
        return times(quotient(minus(y2, y1), run), self.scale) if run else None


@dataclass
class _Integral(_Derivative):
    doubled_areas: Sum = field(default_factory=Sum)

    def add(self, values: Array) -> None:
        sides = pairwise(self.ends[1:] + values)
        self.doubled_areas.add([times(minus(x2, x1), plus(y1, y2)) for (x1, y1), (x2, y2) in sides])
        super().add(values)

    def merge(self, later: Self) -> None:
        self.add(later.ends[:1])
        self.doubled_areas.merge(later.doubled_areas)
        super().add(later.ends)

    def result(self) -> Number | None:
        if not self.doubled_areas.count:
            return (0 if self.scale == 1 else 0.0) if self.ends else None
        return quotient(self.doubled_areas.result(), 2 * self.scale)


def _over_points(state: type[_Derivative], use: Use) -> Accumulator:
    given = options_of(use.name, use.operand, "input", "unit")
    if (unit := given.get("unit")) is not None and str(unit) not in UNIT_MILLIS:
        raise mismatch(use.name, "a unit from millisecond to week", unit)
    value, positions = use.scope.compile(given["input"]), use.order.positions(use.name, unit)

    def point(document: Doc) -> Array:
        [x] = positions([document])
        return [millis_of(x) if unit else x, _number(use.name, value(document))]

    return Accumulator(point, partial(state, UNIT_MILLIS.get(str(unit), 1)))


def _covariance(correction: int, use: Use) -> Accumulator:
    return Accumulator(use.scope.compile(use.operand), partial(Covariance, correction))


WITHOUT_A_WINDOW: Final[dict[str, Callable[[Use], Column]]] = {
    **dict.fromkeys(("$rank", "$denseRank", "$documentNumber"), _rank),
    "$shift": _shift,
    "$locf": _last_observation,
    "$linearFill": _linear_fill,
    "$expMovingAvg": _moving_average,
}

OVER_A_WINDOW: Final[dict[str, Callable[[Use], Accumulator]]] = {
    "$derivative": partial(_over_points, _Derivative),
    "$integral": partial(_over_points, _Integral),
    "$covariancePop": partial(_covariance, 0),
    "$covarianceSamp": partial(_covariance, 1),
}


def set_window_fields(operand: object, context: Context) -> list[Step]:
    given = options_of(context.name, operand, "output", "partitionBy sortBy")
    order = Order(context.document(given.get("sortBy", {})))
    sort, partition = compile_sort(order.spec), context.scope.compile(given.get("partitionBy"))
    outputs = context.document(given["output"])
    columns = [_column(spec, order, context.scope) for spec in outputs.values()]
    cells = [Cell() for _ in columns]
    tree = tree_of(zip(map(split_strictly, outputs), cells, strict=True))

    def feed(documents: Documents, pairs: Collector) -> None:
        for document in documents:
            if type(key := partition(document)) is list:
                raise mismatch("partitionBy", "a value that is no array", key)
            pairs.add(None if key is MISSING else key, document)

    def finish(groups: Iterable[Group]) -> Iterator[Doc]:
        for _, members in groups:
            documents = sorted(members, key=sort.key)
            for document, *row in zip(
                documents, *(each(documents) for each in columns), strict=True
            ):
                for cell, value in zip(cells, row, strict=True):
                    cell.value = value
                yield assign(document, tree, document)

    return [Keyed(feed, finish, also(sort.fields, context.scope.fields))]


def _column(spec: object, order: Order, scope: Scope) -> Column:
    if not isinstance(spec, dict) or len(names := [*spec.keys() - {"window"}]) != 1:
        raise mismatch("each output", "one function, and perhaps a window", spec)
    use = Use(names[0], spec[names[0]], order, scope)
    if use.name in WITHOUT_A_WINDOW:
        if "window" in spec:
            raise refusal(f"{use.name} takes no window; leave it out", codes.FAILED_TO_PARSE)
        return WITHOUT_A_WINDOW[use.name](use)
    if use.name in OVER_A_WINDOW:
        accumulator = OVER_A_WINDOW[use.name](use)
    elif use.name in ACCUMULATORS:
        accumulator = ACCUMULATORS[use.name](use.name, use.operand, scope)
    else:
        mend = suggestion(use.name, [*ACCUMULATORS, *OVER_A_WINDOW, *WITHOUT_A_WINDOW])
        raise refusal(
            f"unknown or unsupported window function {use.name}; {mend}", codes.FAILED_TO_PARSE
        )
    frames = compile_frames(spec.get("window", {}), order)
    return lambda documents: accumulated(accumulator, documents, frames(documents))
