"""The accumulators that are also expressions, over an array or over their operands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from docstore.language import statistics
from docstore.language.expressions.scope import Operator, Scope, options_of
from docstore.language.expressions.signatures import mismatch, named, positional
from docstore.language.values import Array, Expression, is_nan, is_number, whole

OfAscending = Callable[[Sequence[float]], Any]

PICKS: Final[dict[str, Callable[[int, Array], Array]]] = {
    "$firstN": lambda count, values: values[:count],
    "$lastN": lambda count, values: values[-count:],
    "$minN": partial(statistics.extremes, False),
    "$maxN": partial(statistics.extremes, True),
}


def checked_count(name: str, value: Any) -> int:
    if (count := whole(value) or 0) < 1:
        raise mismatch(name, "a whole number from 1", value, 1)
    return count


def percentile_of(name: str, operand: Any, scope: Scope) -> tuple[Any, OfAscending]:
    """The input of a `$median` or a `$percentile`, and the function of its sorted numbers."""
    given = options_of(name, operand, "input method" + " p" * (name == "$percentile"))
    if given["method"] != "approximate":
        raise mismatch(name, "the method 'approximate'", given["method"])
    if name == "$median":
        return given["input"], lambda numbers: statistics.percentiles([0.5], numbers)[0]
    shares = scope.constant("p", given["p"])
    are_numbers = type(shares) is list and all(is_number(p) and not is_nan(p) for p in shares)
    if not (are_numbers and shares and all(0 <= share <= 1 for share in shares)):
        raise mismatch(name, "for p a list of numbers from 0 to 1", shares)
    return given["input"], partial(statistics.percentiles, list(map(float, shares)))


def _of_operands(summary: Callable[[Array], Any]) -> Operator:
    def apply(*values: Any) -> Any:
        return summary(values[0] if len(values) == 1 and type(values[0]) is list else list(values))

    return positional(apply, nulls=False)


def _picking(name: str) -> Operator:
    def pick(input: Array, n: int) -> Array:
        return PICKS[name](checked_count(name, n), input)

    return named(pick, nulls=False)


def _percentile(name: str, operand: Any, scope: Scope) -> Expression:
    spec, summary = percentile_of(name, operand, scope)
    return _of_operands(lambda values: summary(statistics.ascending(values)))(name, [spec], scope)


OPERATORS: Final[dict[str, Operator]] = {
    "$sum": _of_operands(statistics.total),
    "$avg": _of_operands(statistics.mean),
    "$min": _of_operands(partial(statistics.extreme, min)),
    "$max": _of_operands(partial(statistics.extreme, max)),
    "$stdDevPop": _of_operands(partial(statistics.deviation, 0)),
    "$stdDevSamp": _of_operands(partial(statistics.deviation, 1)),
    "$mergeObjects": _of_operands(statistics.merged),
    "$median": _percentile,
    "$percentile": _percentile,
    **{name: _picking(name) for name in PICKS},
}
