"""Make an operator of a plain function. Its signature gives the operands and their types."""

import inspect
import re
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import cache, cached_property
from inspect import Parameter
from typing import Final, NamedTuple

from bson import Int64

from docstore.language.expressions.scope import Operator, Scope
from docstore.language.moments import as_datetime, zone_named
from docstore.language.native import Call, Cell
from docstore.language.operands import mismatch, operands_of, options_of
from docstore.language.values import (
    Array,
    Doc,
    Expression,
    Number,
    is_null,
    unique,
    whole,
)
from mapreduce.errors import codes, refusal
from mapreduce.native import Document, key_bytes

ABSENT: Final = object()
"""The default of an operand for which leaving it out differs from every value."""


class Members(dict[bytes, object]):
    """An array operand that is searched: the first of each set of equal elements, by its key."""

    def __init__(self, array: Array) -> None:
        super().__init__(unique(array))
        self.array = array

    @cached_property
    def places(self) -> dict[bytes, int]:
        return {key_bytes(self.array[at]): at for at in reversed(range(len(self.array)))}


def _as_members(operand: Expression) -> Expression:
    """Key an array once, though a constant, a variable or a loop may give it many times."""
    last = Members([])

    def evaluate(document: Doc) -> object:
        nonlocal last
        if type(value := operand(document)) is not list:
            return value
        if value is not last.array:
            last = Members(value)
        return last

    return evaluate


class _Kind(NamedTuple):
    title: str
    types: frozenset[type]
    convert: Callable[[object], object] = lambda value: None
    prepare: Callable[[Expression], Expression] = lambda operand: operand


_KINDS: Final[dict[object, _Kind]] = {
    Number: _Kind("a number", frozenset({int, Int64, float, Decimal})),
    int: _Kind("a whole number", frozenset({int}), whole),
    int | Int64: _Kind("an integer", frozenset({int, Int64})),
    str: _Kind("a string", frozenset({str})),
    Array: _Kind("an array", frozenset({list})),
    Members: _Kind("an array", frozenset({Members}), prepare=_as_members),
    Doc: _Kind("a document", frozenset({dict, Document})),
    datetime: _Kind("a date in the years 1 to 9999", frozenset({datetime}), as_datetime),
    tzinfo: _Kind(
        "a time zone's name",
        frozenset(),
        lambda name: zone_named(name) if type(name) is str else None,
    ),
}


@cache
def _parameters(function: Callable[..., object]) -> list[Parameter]:
    return list(inspect.signature(function).parameters.values())


def positional(function: Callable[..., object], nulls: bool = True) -> Operator:
    """Takes a list of operands. With `nulls`, a null where a type is named gives null."""

    def build(name: str, operand: object, scope: Scope) -> Expression:
        specs, parameters = operands_of(operand), _parameters(function)
        is_variadic = bool(parameters) and parameters[-1].kind is Parameter.VAR_POSITIONAL
        least = sum(each.default is Parameter.empty for each in parameters) - is_variadic
        if len(specs) < least or (len(specs) > len(parameters) and not is_variadic):
            most = "" if least == len(parameters) else f" to {len(parameters)}"
            count = f"at least {least}" if is_variadic else f"{least}{most}"
            raise refusal(
                f"{name} takes {count} operands, not {len(specs)}", codes.WRONG_OPERAND_COUNT
            )
        padded = [*parameters, *parameters[-1:] * len(specs)][: len(specs)]
        kinds = [_KINDS.get(each.annotation) for each in padded]
        return _call(name, function, list(map(scope.compile, specs)), kinds, nulls, is_variadic)

    return build


def named(function: Callable[..., object], nulls: bool = True) -> Operator:
    """Takes a document of operands, named as the parameters are, in camel case."""

    def build(name: str, operand: object, scope: Scope) -> Expression:
        parameters = {
            re.sub("_(.)", lambda letter: letter[1].upper(), each.name): each
            for each in _parameters(function)
        }
        required = [key for key, each in parameters.items() if each.default is Parameter.empty]
        optional = [key for key in parameters if key not in required]
        given = options_of(name, operand, " ".join(required), " ".join(optional))
        operands, kinds = [], []
        for key, each in parameters.items():
            operands.append(scope.compile(given[key]) if key in given else Cell(each.default))
            kinds.append(_KINDS.get(each.annotation) if key in given else None)
        return _call(name, function, operands, kinds, nulls, is_variadic=False)

    return build


def _call(
    name: str,
    function: Callable[..., object],
    operands: Sequence[Expression],
    kinds: Sequence[_Kind | None],
    nulls: bool,
    is_variadic: bool,
) -> Expression:
    def otherwise(*values: object) -> object:
        pairs = list(zip(values, kinds, strict=False))
        # A list of any length is read from the left, so a wrong type may come before a null.
        if nulls and not is_variadic and any(kind and is_null(value) for value, kind in pairs):
            return None
        converted = []
        for value, kind in pairs:
            if kind is None or type(value) in kind.types:
                converted.append(value)
            elif nulls and is_null(value):
                return None
            elif (fitting := kind.convert(value)) is not None:
                converted.append(fitting)
            else:
                raise mismatch(name, kind.title, value, len(converted))
        return function(*converted)

    types = [kind.types if kind else None for kind in kinds]
    pairs = zip(operands, kinds, strict=True)
    prepared = [kind.prepare(operand) if kind else operand for operand, kind in pairs]
    return Call(function, prepared, types, otherwise, nulls and is_variadic)
