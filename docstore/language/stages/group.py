"""`$group`, and the stages that are built on it: those that count, and those that fill buckets."""

import math
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Final

from docstore.language.accumulators import Accumulator, compile_accumulator
from docstore.language.expressions import parse_expression
from docstore.language.expressions.scope import Scope, field_name, is_call
from docstore.language.native import ArrayOf, add_pairs
from docstore.language.native_states import group_documents, saved_states
from docstore.language.numbers import fitted
from docstore.language.operands import checked_count, mismatch, options_of
from docstore.language.stages import order
from docstore.language.stages.kinds import (
    Context,
    Documents,
    Engine,
    Group,
    InOrder,
    Keyed,
    Pipeline,
    Step,
    only,
)
from docstore.language.stages.outlines import Grouping
from docstore.language.values import (
    MISSING,
    Array,
    Doc,
    Expression,
    Number,
    is_nan,
    is_number,
    order_of,
)
from mapreduce.errors import brief, codes, refusal, suggestion
from mapreduce.native import Collector

Rounder = Callable[[float, bool], Number]
"""Gives the nearest round number strictly above a finite number, or strictly below it."""

_COUNT: Final = {"count": {"$sum": 1}}


def _group_step(key: Expression, key_spec: object, outputs: Doc, scope: Scope) -> Keyed:
    """Each document sends its key a row, which holds an input for each accumulator.

    `key_spec` is an expression that gives what `key` gives, and is for the machine.
    """
    names = tuple(map(field_name, outputs))
    accumulators = [compile_accumulator(name, outputs[name], scope) for name in names]
    if any(each.begin for each in accumulators):
        return _unfolded_step(key, names, accumulators, scope)
    starts = tuple(each.start for each in accumulators)
    row = accumulators[0].input if len(names) == 1 else ArrayOf(each.input for each in accumulators)

    def feed(documents: Documents, pairs: Collector) -> None:
        add_pairs(pairs.add, key, row, documents)

    finish = partial(group_documents, names, starts)
    step = Keyed(feed, finish, only(scope.fields), partial(saved_states, starts))
    terms = [
        (name, operator, parse_expression(operand))
        for name in outputs
        for operator, operand in outputs[name].items()
    ]
    return replace(step, outline=Grouping(parse_expression(key_spec), terms))


def _unfolded_step(
    key: Expression, names: tuple[str, ...], accumulators: list[Accumulator], scope: Scope
) -> Keyed:
    """Each document goes whole to its key, for states that must see every input themselves."""
    starts = tuple(each.start for each in accumulators)
    inputs = ArrayOf(each.input for each in accumulators)
    row = inputs if names[1:] else lambda document: inputs(document)[0]

    def feed(documents: Documents, pairs: Collector) -> None:
        add_pairs(pairs.add, key, lambda document: document, documents)

    def begun(groups: Iterable[Group]) -> Iterator[Group]:
        for its_key, documents in groups:
            for begin in filter(None, (each.begin for each in accumulators)):
                begin(its_key)
            yield its_key, map(row, documents)

    return Keyed(feed, lambda each: group_documents(names, starts, begun(each)), only(scope.fields))


def group(operand: object, context: Context) -> list[Step]:
    outputs = dict(context.document(operand))
    if "_id" not in outputs:
        raise refusal(
            "a group needs an _id; for one group of all, use None", codes.GROUP_WITHOUT_ID
        )
    key = outputs.pop("_id")
    if isinstance(key, dict) and not is_call(key):
        if any(type(each) in (bool, int, float) for each in key.values()):
            raise mismatch("a group's _id", "expressions such as '$name', or $literal", key)
        if len(key) == 1:  # As on a server, a lone part is null where it is missing.
            key = {name: {"$ifNull": [key[name], None]} for name in key}
    return [_group_step(context.scope.compile(key), key, outputs, context.scope)]


def count(operand: object, context: Context) -> list[Step]:
    if operand == "_id":
        raise mismatch("$count", "a name other than _id", operand)
    stages = [{"$group": {"_id": None, field_name(operand): {"$sum": 1}}}, {"$unset": "_id"}]
    return list(context.compile(stages, context.scope).steps)


def _checked_key(name: str, key: object) -> object:
    if not is_call(key) and not (type(key) is str and key.startswith("$")):
        raise mismatch(name, "a path such as '$name', or an expression", key)
    return key


def sort_by_count(operand: object, context: Context) -> list[Step]:
    counted = group({"_id": _checked_key(context.name, operand), **_COUNT}, context)
    return [*counted, *order.sort({"count": -1}, context)]


def bucket(operand: object, context: Context) -> list[Step]:
    given = options_of("$bucket", operand, "groupBy boundaries", "default output")
    value = context.scope.compile(_checked_key("groupBy", given["groupBy"]))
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
    spec = {"$let": {"vars": {"x": given["groupBy"]}, "in": _bucket_of("$$x", bounds, default)}}
    return [_group_step(key, spec, outputs, context.scope)]


def _bucket_of(value: str, bounds: Array, default: object) -> Doc:
    quoted = [{"$literal": each} for each in bounds]
    branches = [{"case": {"$lt": [value, high]}, "then": low} for low, high in pairwise(quoted)]
    is_within = {"$and": [{"$gte": [value, quoted[0]]}, {"$lt": [value, quoted[-1]]}]}
    within = {"case": is_within, "then": {"$switch": {"branches": branches}}}
    otherwise = {} if default is MISSING else {"default": {"$literal": default}}
    return {"$switch": {"branches": [within], **otherwise}}


def _power_of_two(number: float, upward: bool) -> Number:
    fraction, exponent = math.frexp(number)
    exponent -= 0 if upward else 1 + (fraction == 0.5)
    if exponent >= sys.float_info.max_exp:
        return math.inf
    return fitted(2**exponent) if exponent >= 0 else 2.0**exponent


def _in_series(series: str, number: float, upward: bool) -> float:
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


def bucket_auto(operand: object, context: Context) -> list[Step]:
    given = options_of("$bucketAuto", operand, "groupBy buckets", "output granularity")
    count, granularity = checked_count("buckets", given["buckets"]), given.get("granularity")
    if granularity is not None and str(granularity) not in _GRANULARITIES:
        mend = suggestion(granularity, _GRANULARITIES)
        raise refusal(
            f"unknown or unsupported granularity {brief(granularity)}; {mend}",
            codes.UNKNOWN_GRANULARITY,
        )
    key = {"$ifNull": [_checked_key("groupBy", given["groupBy"]), None]}
    outputs = context.document(given.get("output") or _COUNT)
    for output in outputs.values():
        match output:
            case {"$accumulator": {"initArgs": spec}}:
                context.scope.constant("initArgs", spec, codes.BUCKET_KEY_IN_INIT_ARGS)

    def grouped(by: object, outputs: Doc) -> Pipeline:
        return context.compile([{"$group": {**outputs, "_id": by}}], context.scope)

    def apply(documents: Documents, engine: Engine) -> Iterator[Doc]:
        """One pass finds the bounds, and another fills the buckets."""
        run = engine.keep(documents)
        tallies = [(each["_id"], each["count"]) for each in run(grouped(key, _COUNT))]
        buckets = list(_buckets(tallies, count, _GRANULARITIES.get(str(granularity))))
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
    tallies: list[tuple[Any, int]], count: int, rounder: Rounder | None
) -> Iterator[tuple[Doc, object]]:
    """Yield each bucket's bounds and its last value, given how many documents have each value.

    A bucket takes its share of the documents, and then any that tie with the last of them.
    """

    def rounded(number: Any, upward: bool) -> Any:
        return rounder(number, upward) if rounder and number and not math.isinf(number) else number

    values, sizes = [value for value, _ in tallies], [size for _, size in tallies]
    for each in values:
        if rounder and (not is_number(each) or is_nan(each) or each < 0):
            raise mismatch("a granularity", "numbers from 0", each)
    share = max(1, int(sum(sizes) / count + 0.5))
    start, high = 0, None
    while start < len(values):
        end, taken, count = start, 0, count - 1
        is_last = count == 0  # The last bucket takes all that is left.
        while end < len(values) and (taken < share or is_last):
            end, taken = end + 1, taken + sizes[end]
        low = high if start else rounded(values[0], False)
        high = rounded(values[end - 1], True)
        while rounder and end < len(values) and values[end] < high:
            end += 1
        if end < len(values) and not (rounder and high):
            high = rounded(values[end], False)
        yield {"min": low, "max": high}, values[end - 1]
        start = end
