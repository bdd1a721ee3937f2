"""The accumulators of `$group`, `$bucket` and windows."""

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from docstore.language.accumulator_states import Distinct, Ranked, Start
from docstore.language.expressions.javascript import Accumulation
from docstore.language.expressions.scope import Scope
from docstore.language.expressions.summaries import PICKS, SUMMARIES, percentile_of
from docstore.language.native import Cell
from docstore.language.native_states import First, Last, Pushed, Sum
from docstore.language.operands import checked_count, mismatch, options_of
from docstore.language.sorts import compile_sort
from docstore.language.values import MISSING, Array, Doc, Expression
from mapreduce.errors import brief, codes, refusal, suggestion


class Accumulator(NamedTuple):
    input: Expression
    """What a document adds to the state. A missing value is added as null."""
    start: Start
    begin: Callable[[object], None] | None = None
    """Told each group's key, if the state needs it. Such a state cannot be saved or merged."""


def compile_accumulator(field: str, spec: object, scope: Scope) -> Accumulator:
    if not isinstance(spec, dict) or len(spec) != 1:
        raise refusal(
            f"{field!r} needs one accumulator, such as {{'$first': ...}}, not {brief(spec)}",
            codes.NOT_AN_ACCUMULATOR,
        )
    [(name, operand)] = spec.items()
    if name not in OF_GROUPS:
        mend = suggestion(name, OF_GROUPS)
        raise refusal(
            f"unknown or unsupported accumulator {name}; {mend}", codes.UNKNOWN_ACCUMULATOR
        )
    return OF_GROUPS[name](name, operand, scope)


def _plain(start: Start, name: str, operand: object, scope: Scope) -> Accumulator:
    if isinstance(operand, list):
        raise mismatch(name, "one operand", operand)
    return Accumulator(scope.compile(operand), start)


def _listed(start: Start, name: str, operand: object, scope: Scope) -> Accumulator:
    """Each input is a list, so that a missing value can be an empty list and differ from null."""
    value = _plain(start, name, operand, scope).input
    return Accumulator(lambda each: [] if (found := value(each)) is MISSING else [found], start)


def _count(name: str, operand: object, scope: Scope) -> Accumulator:
    options_of(name, operand, "")
    return Accumulator(Cell(1), Sum)


def _picking(name: str, operand: object, scope: Scope) -> Accumulator:
    given = options_of(name, operand, "input n")
    start = partial(PICKS[name], checked_count(name, scope.constant("n", given["n"])))
    return Accumulator(scope.compile(given["input"]), start)


def _ranked(name: str, operand: object, scope: Scope) -> Accumulator:
    is_many = name.endswith("N")
    given = options_of(name, operand, "sortBy output n" if is_many else "sortBy output")
    count = checked_count(name, scope.constant("n", given.get("n", 1)))
    if not isinstance(given["sortBy"], dict):
        raise mismatch(name, "a document for sortBy", given["sortBy"])
    sort, output = compile_sort(given["sortBy"]), scope.compile(given["output"])
    scope.reads.append(sort.fields)

    def entry(document: Doc) -> Array:
        return [sort.key(document), None if (value := output(document)) is MISSING else value]

    start = partial(Ranked, count, is_top=name.startswith("$top"), is_many=is_many)
    return Accumulator(entry, start)


def _percentile(name: str, operand: object, scope: Scope) -> Accumulator:
    spec, start = percentile_of(name, operand, scope)
    return Accumulator(scope.compile(spec), start)


def _in_javascript(name: str, operand: object, scope: Scope) -> Accumulator:
    state = Accumulation(name, operand, scope)
    return Accumulator(state.input, lambda: state, state.begin)


ACCUMULATORS: Final[dict[str, Callable[[str, object, Scope], Accumulator]]] = {
    **{name: partial(_plain, start) for name, start in SUMMARIES.items()},
    "$count": _count,
    "$first": partial(_plain, First),
    "$last": partial(_plain, Last),
    "$push": partial(_listed, Pushed),
    "$addToSet": partial(_listed, Distinct),
    **dict.fromkeys(("$median", "$percentile"), _percentile),
    **dict.fromkeys(PICKS, _picking),
    **dict.fromkeys(("$top", "$topN", "$bottom", "$bottomN"), _ranked),
}
OF_GROUPS: Final = {**ACCUMULATORS, "$accumulator": _in_javascript}
"""A group takes these. A window takes only the `ACCUMULATORS`."""
