"""Expressions that bind variables."""

from collections.abc import Callable
from itertools import islice
from typing import Final

from docstore.language.expressions.scope import Operator, Scope
from docstore.language.operands import mismatch, options_of
from docstore.language.values import MISSING, Array, Doc, Expression, is_null, is_true, whole


def bindings(what: str, spec: object, scope: Scope) -> tuple[Scope, Callable[[Doc], None]]:
    """A scope with more variables, and the function that sets them from a document."""
    if not isinstance(spec, dict):
        raise mismatch(what, "a document of variables", spec)
    inner, cells = scope.with_variables(spec)
    pairs = list(zip(cells, map(scope.compile, spec.values()), strict=True))

    def bind(document: Doc) -> None:
        for cell, expression in pairs:
            cell.value = expression(document)

    return inner, bind


def _let(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "vars in")
    inner, bind = bindings(name, given["vars"], scope)
    body = inner.compile(given["in"])

    def evaluate(document: Doc) -> object:
        bind(document)
        return body(document)

    return evaluate


def over_array(name: str, source: Expression, loop: Callable[[Array, Doc], object]) -> Expression:
    def evaluate(document: Doc) -> object:
        if type(array := source(document)) is list:
            return loop(array, document)
        if is_null(array):
            return None
        raise mismatch(name, "an array", array)

    return evaluate


def _map(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "input in", "as")
    inner, [this] = scope.with_variables([given.get("as", "this")])
    body = inner.compile(given["in"])

    def loop(array: Array, document: Doc) -> Array:
        results = []
        for this.value in array:
            results.append(None if (result := body(document)) is MISSING else result)
        return results

    return over_array(name, scope.compile(given["input"]), loop)


def _filter(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "input cond", "as limit")
    inner, [this] = scope.with_variables([given.get("as", "this")])
    test, limit = inner.compile(given["cond"]), scope.compile(given.get("limit"))

    def loop(array: Array, document: Doc) -> Array:
        def passes(element: object) -> bool:
            this.value = element
            return is_true(test(document))

        most = limit(document) if array else None
        if not is_null(most) and (whole(most) or 0) < 1:
            raise mismatch(name, "a limit from 1", most, 1)
        return list(islice(filter(passes, array), whole(most)))

    return over_array(name, scope.compile(given["input"]), loop)


def _reduce(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "input initialValue in")
    inner, [this, so_far] = scope.with_variables(["this", "value"])
    initial, body = scope.compile(given["initialValue"]), inner.compile(given["in"])

    def loop(array: Array, document: Doc) -> object:
        so_far.value = initial(document)
        for this.value in array:
            so_far.value = body(document)
        return so_far.value

    return over_array(name, scope.compile(given["input"]), loop)


OPERATORS: Final[dict[str, Operator]] = {
    "$literal": lambda name, operand, scope: scope.compile(operand),
    "$let": _let,
    "$map": _map,
    "$filter": _filter,
    "$reduce": _reduce,
}
