"""Comparisons and conditions. An operand that cannot matter is never evaluated."""

import operator
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Final

from docstore.language.expressions.scope import Operator, Scope
from docstore.language.expressions.signatures import positional
from docstore.language.operands import mismatch, operands_of, options_of
from docstore.language.values import Doc, Expression, is_null, is_true, order_of
from mapreduce.errors import codes, refusal

_ORDERED_AS_IN_PYTHON: Final = frozenset({int, str, datetime})


def _comparison(relation: Callable[..., int]) -> Operator:
    def compare(left: object, right: object) -> object:
        if type(left) is type(right) and type(left) in _ORDERED_AS_IN_PYTHON:
            return relation(left, right)
        return relation(order_of(left), order_of(right))

    return positional(compare)


def _quantified(
    quantifier: Callable[[Iterable[bool]], bool], name: str, operand: object, scope: Scope
) -> Expression:
    tests = list(map(scope.compile, operands_of(operand)))
    return lambda document: quantifier(is_true(test(document)) for test in tests)


def _cond(name: str, operand: object, scope: Scope) -> Expression:
    if not isinstance(operand, list):
        given = options_of(name, operand, "if then else")
        operand = given["if"], given["then"], given["else"]
    if len(operand) != 3:
        raise refusal(f"{name} takes 3 operands, not {len(operand)}", codes.WRONG_OPERAND_COUNT)
    test, then, otherwise = map(scope.compile, operand)
    return lambda document: (then if is_true(test(document)) else otherwise)(document)


def _if_null(name: str, operand: object, scope: Scope) -> Expression:
    if len(operands_of(operand)) < 2:
        raise refusal(
            f"{name} takes at least 2 operands: a value, and its stand-in",
            codes.IF_NULL_OPERAND_COUNT,
        )
    *choices, last = map(scope.compile, operands_of(operand))

    def evaluate(document: Doc) -> object:
        for choice in choices:
            if not is_null(value := choice(document)):
                return value
        return last(document)

    return evaluate


def _switch(name: str, operand: object, scope: Scope) -> Expression:
    given = options_of(name, operand, "branches", "default")
    if not isinstance(given["branches"], list) or not given["branches"]:
        raise mismatch(name, "a list of one or more branches", given["branches"])
    checked = (options_of("a branch of $switch", each, "case then") for each in given["branches"])
    branches = [(scope.compile(each["case"]), scope.compile(each["then"])) for each in checked]
    default = scope.compile(given["default"]) if "default" in given else None

    def evaluate(document: Doc) -> object:
        for test, then in branches:
            if is_true(test(document)):
                return then(document)
        if default is None:
            raise refusal("no branch of $switch matched; give it a default", codes.NO_SWITCH_BRANCH)
        return default(document)

    return evaluate


OPERATORS: Final[dict[str, Operator]] = {
    "$eq": _comparison(operator.eq),
    "$ne": _comparison(operator.ne),
    "$gt": _comparison(operator.gt),
    "$gte": _comparison(operator.ge),
    "$lt": _comparison(operator.lt),
    "$lte": _comparison(operator.le),
    "$cmp": _comparison(lambda left, right: (left > right) - (left < right)),
    "$and": partial(_quantified, all),
    "$or": partial(_quantified, any),
    "$not": positional(lambda value: not is_true(value)),
    "$cond": _cond,
    "$ifNull": _if_null,
    "$switch": _switch,
}
