"""The accumulators of `$group`, `$bucket` and windows."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, Final, NamedTuple

from docstore.language import statistics
from docstore.language.expressions.scope import Scope, options_of
from docstore.language.expressions.signatures import mismatch
from docstore.language.expressions.summaries import PICKS, OfAscending, checked_count, percentile_of
from docstore.language.native import Cell
from docstore.language.sorts import compile_sort
from docstore.language.values import MISSING, Array, Doc, Expression, is_number, unique
from mapreduce.errors import brief, codes, refusal, suggestion


class Accumulator(NamedTuple):
    """A function of a group's inputs, in input order. A missing input counts as null."""

    input: Expression
    result: Callable[[Array], Any]
    fold: Callable[[Array], Array]
    """Shortens some inputs to a list that stands for them. Such lists merge by joining."""
    of_ascending: OfAscending | None = None
    """For one whose `fold` must keep every number: its result, given them in order."""


Builder = Callable[[str, Any, Scope], Accumulator]


def compile_accumulator(field: str, spec: Any, scope: Scope) -> Accumulator:
    if not isinstance(spec, dict) or len(spec) != 1:
        raise refusal(
            f"{field!r} needs one accumulator, such as {{'$first': ...}}, not {brief(spec)}",
            codes.NOT_AN_ACCUMULATOR,
        )
    [(name, operand)] = spec.items()
    if name not in ACCUMULATORS:
        mend = suggestion(name, ACCUMULATORS)
        raise refusal(
            f"unknown or unsupported accumulator {name}; {mend}", codes.UNKNOWN_ACCUMULATOR
        )
    return ACCUMULATORS[name](name, operand, scope)


def _single(name: str, operand: Any, scope: Scope) -> Expression:
    if isinstance(operand, list):
        raise mismatch(name, "one operand", operand)
    return scope.compile(operand)


def _plain(result: Callable[[Array], Any], fold: Callable[[Array], Array] | None = None) -> Builder:
    """Without a `fold`, a result stands for the inputs that gave it."""
    return lambda name, operand, scope: Accumulator(
        _single(name, operand, scope), result, fold or (lambda values: [result(values)])
    )


def _gathering(keep: Callable[[Array], Array]) -> Builder:
    """Each input is a list, so that a missing value can be an empty one."""

    def result(values: Array) -> Array:
        return keep(list(chain.from_iterable(values)))

    def build(name: str, operand: Any, scope: Scope) -> Accumulator:
        value = _single(name, operand, scope)
        return Accumulator(
            lambda document: [] if (found := value(document)) is MISSING else [found],
            result,
            lambda values: [result(values)],
        )

    return build


def _count(name: str, operand: Any, scope: Scope) -> Accumulator:
    options_of(name, operand, "")
    return Accumulator(Cell(1), statistics.total, statistics.fold_sum)


def _picking(name: str, operand: Any, scope: Scope) -> Accumulator:
    given = options_of(name, operand, "input n")
    pick = partial(PICKS[name], checked_count(name, scope.constant("n", given["n"])))
    return Accumulator(scope.compile(given["input"]), pick, pick)


def _ranked(name: str, operand: Any, scope: Scope) -> Accumulator:
    is_many = name.endswith("N")
    given = options_of(name, operand, "sortBy output" + " n" * is_many)
    count = checked_count(name, scope.constant("n", given.get("n", 1)))
    if not isinstance(given["sortBy"], dict):
        raise mismatch(name, "a document for sortBy", given["sortBy"])
    sort, output = compile_sort(given["sortBy"]), scope.compile(given["output"])
    scope.reads.append(sort.fields)
    wanted = slice(count) if name.startswith("$top") else slice(-count, None)

    def entry(document: Doc) -> Array:
        return [sort.key(document), None if (value := output(document)) is MISSING else value]

    def fold(entries: Array) -> Array:
        return sorted(entries, key=itemgetter(0))[wanted]

    def result(entries: Array) -> Any:
        outputs = [value for _, value in fold(entries)]
        return outputs if is_many else next(iter(outputs), None)

    return Accumulator(entry, result, fold)


def _percentile(name: str, operand: Any, scope: Scope) -> Accumulator:
    spec, of_ascending = percentile_of(name, operand, scope)
    return Accumulator(
        scope.compile(spec),
        lambda values: of_ascending(statistics.ascending(values)),
        lambda values: list(filter(is_number, values)),
        of_ascending,
    )


ACCUMULATORS: Final[dict[str, Builder]] = {
    "$sum": _plain(statistics.total, statistics.fold_sum),
    "$count": _count,
    "$avg": _plain(statistics.mean, statistics.fold_mean),
    "$min": _plain(partial(statistics.extreme, min)),
    "$max": _plain(partial(statistics.extreme, max)),
    "$first": _plain(lambda values: values[0] if values else None, lambda values: values[:1]),
    "$last": _plain(lambda values: values[-1] if values else None, lambda values: values[-1:]),
    "$push": _gathering(lambda values: values),
    "$addToSet": _gathering(lambda values: list(unique(values).values())),
    "$mergeObjects": _plain(statistics.merged),
    "$stdDevPop": _plain(partial(statistics.deviation, 0), statistics.fold_deviation),
    "$stdDevSamp": _plain(partial(statistics.deviation, 1), statistics.fold_deviation),
    "$median": _percentile,
    "$percentile": _percentile,
    **dict.fromkeys(PICKS, _picking),
    **dict.fromkeys(("$top", "$topN", "$bottom", "$bottomN"), _ranked),
}
