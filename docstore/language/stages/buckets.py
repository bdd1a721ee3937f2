"""The stages that group by ranges."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, Final, NamedTuple

from docstore.language.expressions.scope import options_of
from docstore.language.expressions.signatures import mismatch
from docstore.language.expressions.summaries import checked_count
from docstore.language.numbers import fitted
from docstore.language.stages.group import checked_key, group_step
from docstore.language.stages.kinds import (
    Context,
    Documents,
    Engine,
    InOrder,
    Pipeline,
    Stage,
    Step,
    only,
)
from docstore.language.values import MISSING, Array, Doc, Number, is_nan, is_number, order_of
from mapreduce.errors import brief, codes, refusal, suggestion

Rounder = Callable[[float, bool], Number]
"""Gives the nearest round number strictly above a number, or strictly below it."""

_COUNT: Final = {"count": {"$sum": 1}}


def _bucket(operand: object, context: Context) -> list[Step]:
    given = options_of("$bucket", operand, "groupBy boundaries", "default output")
    value = context.scope.compile(checked_key("groupBy", given["groupBy"]))
    bounds = context.scope.constant(
        "boundaries", given["boundaries"], codes.VARYING_BUCKET_BOUNDARY
    )
    keys = list(map(order_of, bounds)) if isinstance(bounds, list) else []
    if len(keys) < 2 or not all(low < high and low[0] == high[0] for low, high in pairwise(keys)):
        raise mismatch("boundaries", "two or more rising values of one type", bounds)
    default = context.scope.constant(
        "default", given.get("default", "$$REMOVE"), codes.VARYING_BUCKET_DEFAULT
    )
    if default is not MISSING and keys[0] <= order_of(default) < keys[-1]:
        raise mismatch("default", "a value outside the boundaries", default)

    def key(document: Doc) -> object:
        if 0 < (after := bisect_right(keys, order_of(found := value(document)))) < len(keys):
            return bounds[after - 1]
        if default is MISSING:
            shown = "a missing field" if found is MISSING else brief(found)
            raise refusal(f"{shown} is in no bucket; give $bucket a default", codes.NO_BUCKET)
        return default

    outputs = context.document(given.get("output", _COUNT))
    return [group_step(key, outputs, context.scope)]


def _power_of_two(number: float, upward: bool) -> Number:
    if math.isinf(number):
        return number
    fraction, exponent = math.frexp(number)
    exponent -= 0 if upward else 1 + (fraction == 0.5)
    return fitted(2**exponent) if exponent >= 0 else 2.0**exponent


def _in_series(series: str, number: float, upward: bool) -> float:
    if math.isinf(number):
        return number
    decade = math.floor(math.log10(number))
    near = [float(f"{each}e{decade + by}") for by in (-1, 0, 1, 2) for each in series.split()]
    return near[bisect_right(near, number) if upward else bisect_left(near, number) - 1]


_GRANULARITIES: Final[dict[str, Rounder]] = {
    "POWERSOF2": _power_of_two,
    "1-2-5": partial(_in_series, "1 2 5"),
    "R5": partial(_in_series, "1 1.6 2.5 4 6.3"),
    "R10": partial(_in_series, "1 1.25 1.6 2 2.5 3.15 4 5 6.3 8"),
    "E6": partial(_in_series, "1 1.5 2.2 3.3 4.7 6.8"),
    "E12": partial(_in_series, "1 1.2 1.5 1.8 2.2 2.7 3.3 3.9 4.7 5.6 6.8 8.2"),
}


class _Value(NamedTuple):
    value: Any
    documents: int


def _bucket_auto(operand: object, context: Context) -> list[Step]:
    given = options_of("$bucketAuto", operand, "groupBy buckets", "output granularity")
    count, granularity = checked_count("buckets", given["buckets"]), given.get("granularity")
    if granularity is not None and str(granularity) not in _GRANULARITIES:
        mend = suggestion(granularity, _GRANULARITIES)
        raise refusal(
            f"unknown or unsupported granularity {brief(granularity)}; {mend}",
            codes.UNKNOWN_GRANULARITY,
        )
    key = {"$ifNull": [checked_key("groupBy", given["groupBy"]), None]}
    outputs = context.document(given.get("output") or _COUNT)

    def grouped(by: object, outputs: Doc) -> Pipeline:
        return context.compile([{"$group": {**outputs, "_id": by}}], context.scope)

    def apply(documents: Documents, engine: Engine) -> Iterator[Doc]:
        """One pass finds the bounds, and another fills the buckets."""
        run = engine.keep(documents)
        values = [_Value(each["_id"], each["count"]) for each in run(grouped(key, _COUNT))]
        buckets = list(_buckets(values, count, _GRANULARITIES.get(str(granularity))))
        lasts = [last for _, last in buckets]
        for each in run(grouped(_place_among(key, lasts, range(len(lasts))), outputs)):
            yield {**each, "_id": buckets[each["_id"]][0]}

    return [InOrder(apply, only(grouped(key, outputs).fields_at(0)))]


def _place_among(key: object, lasts: Array, places: range) -> object:
    """An expression that finds the number of a key's bucket by binary search."""
    if len(places) < 2:
        return places.start
    lower, upper = places[: len(places) // 2], places[len(places) // 2 :]
    is_lower = {"$lte": [key, {"$literal": lasts[lower[-1]]}]}
    return {"$cond": [is_lower, _place_among(key, lasts, lower), _place_among(key, lasts, upper)]}


def _buckets(
    values: list[_Value], count: int, rounder: Rounder | None
) -> Iterator[tuple[Doc, object]]:
    """Yield each bucket's bounds and its last value.

    A bucket takes its share of the documents, and then any that tie with the last of them.
    """

    def rounded(number: Any, upward: bool) -> Any:
        return rounder(number, upward) if rounder and number else number

    for each in values if rounder else ():
        if not is_number(each.value) or is_nan(each.value) or each.value < 0:
            raise mismatch("a granularity", "numbers from 0", each.value)
    share = max(1, int(sum(each.documents for each in values) / count + 0.5))
    start, high = 0, None
    while start < len(values):
        end, taken, count = start, 0, count - 1
        while end < len(values) and (taken < share or not count):
            end, taken = end + 1, taken + values[end].documents
        low = high if start else rounded(values[0].value, False)
        high = rounded(values[end - 1].value, True)
        while rounder and end < len(values) and values[end].value < high:
            end += 1
        if end < len(values) and not (rounder and high):
            high = rounded(values[end].value, False)
        yield {"min": low, "max": high}, values[end - 1].value
        start = end


STAGES: Final[dict[str, Stage]] = {"$bucket": _bucket, "$bucketAuto": _bucket_auto}
