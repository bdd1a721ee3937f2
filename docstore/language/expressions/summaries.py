"""The accumulators that are also expressions, over an array or over their operands."""

from functools import partial
from typing import Any, Final

from docstore.language.accumulator_states import (
    Deviation,
    FirstN,
    LastN,
    MaxN,
    Merged,
    MinN,
    Percentiles,
    Start,
)
from docstore.language.expressions.scope import Operator, Scope
from docstore.language.expressions.signatures import named, positional
from docstore.language.native_states import Average, Extreme, Sum, result_of
from docstore.language.operands import checked_count, mismatch, options_of
from docstore.language.values import Array, Expression, is_nan, is_number

SUMMARIES: Final[dict[str, Start]] = {
    "$sum": Sum,
    "$avg": Average,
    "$min": partial(Extreme, False),
    "$max": partial(Extreme, True),
    "$stdDevPop": partial(Deviation, 0),
    "$stdDevSamp": partial(Deviation, 1),
    "$mergeObjects": Merged,
}
PICKS: Final = {"$firstN": FirstN, "$lastN": LastN, "$minN": MinN, "$maxN": MaxN}


def percentile_of(name: str, operand: object, scope: Scope) -> tuple[object, Start]:
    """The input of a `$median` or a `$percentile`, and what starts its state."""
    given = options_of(name, operand, "input method" if name == "$median" else "input method p")
    if given["method"] != "approximate":
        raise mismatch(name, "the method 'approximate'", given["method"])
    if name == "$median":
        return given["input"], partial(Percentiles, None)
    shares = scope.constant("p", given["p"])
    are_numbers = type(shares) is list and all(is_number(p) and not is_nan(p) for p in shares)
    if not (are_numbers and shares and all(0 <= share <= 1 for share in shares)):
        raise mismatch(name, "for p a list of numbers from 0 to 1", shares)
    return given["input"], partial(Percentiles, list(map(float, shares)))


def _of_operands(start: Start) -> Operator:
    def apply(*values: Any) -> object:
        is_array = len(values) == 1 and type(values[0]) is list
        return result_of(start, values[0] if is_array else list(values))

    return positional(apply, nulls=False)


def _picking(name: str) -> Operator:
    def pick(input: Array, n: int) -> object:
        return result_of(partial(PICKS[name], checked_count(name, n)), input)

    return named(pick, nulls=False)


def _percentile(name: str, operand: object, scope: Scope) -> Expression:
    spec, start = percentile_of(name, operand, scope)
    return _of_operands(start)(name, [spec], scope)


OPERATORS: Final[dict[str, Operator]] = {
    **{name: _of_operands(start) for name, start in SUMMARIES.items()},
    "$median": _percentile,
    "$percentile": _percentile,
    **{name: _picking(name) for name in PICKS},
}
