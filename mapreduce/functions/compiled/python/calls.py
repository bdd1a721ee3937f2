"""Calls of built-in functions and methods. Each rule takes the call's own arguments, as syntax."""

import ast
import inspect
import math
import statistics
import string
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Final, Protocol

from bson import Int64, ObjectId

from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.python import formats
from mapreduce.functions.compiled.python.names import Names
from mapreduce.native import emit
from mapreduce.native.machine import Kind, takes
from mapreduce.native.machine.tree import (
    NONE,
    UNSET,
    Node,
    assign,
    constant,
    is_kind,
    node,
    only_if,
)
from mapreduce.shuffle.tally import counter

Rule = Callable[..., Node]


class Translator(Protocol):
    """What a rule may ask of the translator of the function that makes the call."""

    builder: Builder
    names: Names
    out_of_turn: set[ast.expr]
    """Arguments that may not be evaluated when Python would, and so must change nothing."""

    def expression(self, syntax: ast.expr) -> Node: ...

    def iterable(self, syntax: ast.expr, is_looped_over: bool = False) -> Node:
        """Something to go through at once. It may be a generator, a `range` or a dict's view."""

    def owner(self, syntax: ast.expr, key: ast.expr) -> Node:
        """A container of which only `key` is read."""

    def each(self, syntax: ast.expr, action: Callable[[Node], Node]) -> Node:
        """A loop that goes lazily through an iterable, and runs what `action` makes of an item."""

    def mapped(self, function: ast.expr, items: Node) -> Node:
        """A list of what a function, such as a `key`, gives for each item."""

    def note_effect(self, changed: ast.expr | None) -> None:
        """The call changes a container, or with None, it emits or counts."""


def by_rule(rule: Rule, translator: Translator, call: ast.Call, *first: ast.expr) -> Node:
    named = {each.arg or "": each.value for each in call.keywords}
    try:
        inspect.signature(rule).bind(translator, *first, *call.args, **named)
    except TypeError:
        raise Uncompilable(f"calls {ast.unparse(call.func)} with such arguments") from None
    translator.out_of_turn.update(named.values())
    return rule(translator, *first, *call.args, **named)


def _plain(operation: str, translator: Translator, /, *arguments: ast.expr) -> Node:
    if not takes(operation, len(arguments)):
        raise Uncompilable(f"calls {operation} with such arguments")
    return node(operation, *map(translator.expression, arguments))


def _optional(translator: Translator, argument: ast.expr | None) -> Node:
    if argument is None:
        return UNSET
    translator.out_of_turn.add(argument)
    return translator.expression(argument)


def _text(argument: ast.expr) -> str:
    if not isinstance(argument, ast.Constant) or not isinstance(argument.value, str):
        raise Uncompilable(f"uses {ast.unparse(argument)} where it needs a text in quotes")
    return argument.value


def _emit(translator: Translator, /, key: ast.expr, value: ast.expr) -> Node:
    if not translator.builder.is_map:
        raise Uncompilable("calls emit")
    translator.note_effect(None)
    return _plain("emit", translator, key, value)


def _counter(translator: Translator, /, name: ast.expr, n: ast.expr | None = None) -> Node:
    translator.note_effect(None)
    return node("counter", translator.expression(name), _optional(translator, n))


def _container(kind: str, translator: Translator, source: ast.expr | None = None, /) -> Node:
    return node(kind, node("[]") if source is None else translator.iterable(source))


def _dict(translator: Translator, source: ast.expr | None = None, /, **named: ast.expr) -> Node:
    if not named:
        return _container("dict", translator, source)
    if source is not None or "" in named:
        raise Uncompilable("calls dict with such arguments")
    pairs = ((constant(name), translator.expression(value)) for name, value in named.items())
    return node("{}", *(part for pair in pairs for part in pair))


def _sum(translator: Translator, items: ast.expr, /, start: ast.expr | None = None) -> Node:
    return node("sum", translator.iterable(items), _optional(translator, start))


def _of_items(operation: str, translator: Translator, items: ast.expr, /) -> Node:
    return node(operation, translator.iterable(items))


def _float_mean(translator: Translator, items: ast.expr, /) -> Node:
    listed = node("list", translator.iterable(items))
    return translator.builder.once(listed, lambda x: node("/", node("fsum", x), node("len", x)))


def _float(translator: Translator, value: ast.expr, /) -> Node:
    match value:
        case ast.Constant("inf" | "+inf" | "-inf" | "Infinity" | "-Infinity" as text):
            return constant(float(text))
    return node("float", translator.expression(value))


def _quotient_and_remainder(translator: Translator, left: ast.expr, right: ast.expr, /) -> Node:
    both = [translator.builder.variable() for _ in range(2)]
    given = map(assign, both, map(translator.expression, (left, right)))
    return node("block", *given, node("()", node("//", *both), node("%", *both)))


def _by_key(
    operation: str, translator: Translator, items: Node, key: ast.expr | None, last: Node
) -> Node:
    if key is None:
        return node(operation, items, UNSET, last)
    return translator.builder.once(
        node("list", items), lambda held: node(operation, held, translator.mapped(key, held), last)
    )


def _extreme(
    operation: str,
    translator: Translator,
    first: ast.expr,
    /,
    *others: ast.expr,
    key: ast.expr | None = None,
    default: ast.expr | None = None,
) -> Node:
    if others and default:
        raise Uncompilable(f"calls {operation} with such arguments")
    items = _plain("()", translator, first, *others) if others else translator.iterable(first)
    return _by_key(operation, translator, items, key, _optional(translator, default))


def _sorted(
    translator: Translator,
    items: ast.expr,
    /,
    *,
    key: ast.expr | None = None,
    reverse: ast.expr | None = None,
) -> Node:
    backwards = _optional(translator, reverse)
    return _by_key("sorted", translator, translator.iterable(items), key, backwards)


def _sort(
    translator: Translator,
    items: ast.expr,
    /,
    *,
    key: ast.expr | None = None,
    reverse: ast.expr | None = None,
) -> Node:
    translator.note_effect(items)
    held, copy, backwards = (translator.builder.variable() for _ in range(3))
    return node(
        "block",
        assign(held, translator.expression(items)),
        assign(backwards, constant(False) if reverse is None else translator.expression(reverse)),
        assign(copy, node("list", held)),
        node("refill", held, node("[]")),  # A key function sees the list empty, as in CPython.
        node("refill", held, _by_key("sorted", translator, copy, key, backwards)),
    )


def _quantified(stops_at: bool, translator: Translator, items: ast.expr, /) -> Node:
    """`any` and `all`."""

    def test(item: Node) -> Node:
        stop = node("return", constant(stops_at))
        return node("if", item, *((stop, NONE) if stops_at else (NONE, stop)))

    return node("body", translator.each(items, test), node("return", constant(not stops_at)))


def _next(translator: Translator, items: ast.expr, default: ast.expr | None = None, /) -> Node:
    if not isinstance(items, ast.GeneratorExp):
        raise Uncompilable("calls next on an iterator")
    first = translator.each(items, partial(node, "return"))
    if default is None:
        return node("body", first, node("give_up"))
    otherwise = _optional(translator, default)
    return translator.builder.once(
        otherwise, lambda held: node("body", first, node("return", held))
    )


_KINDS: Final[dict[object, Sequence[Kind]]] = {
    bool: [Kind.BOOLEAN],
    int: [Kind.BOOLEAN, Kind.INTEGER, Kind.LONG],
    Int64: [Kind.LONG],
    float: [Kind.FLOAT],
    str: [Kind.TEXT],
    datetime: [Kind.DATETIME],
    date: [Kind.DATETIME, Kind.DATE],
    ObjectId: [Kind.OBJECT_ID],
    list: [Kind.LIST],
    tuple: [Kind.TUPLE],
    dict: [Kind.DICT, Kind.ENCODED],
}


def _is_instance(translator: Translator, value: ast.expr, types: ast.expr, /) -> Node:
    def kinds(syntax: ast.expr) -> list[Kind]:
        match syntax:
            case ast.Tuple(parts):
                return [kind for part in parts for kind in kinds(part)]
            case ast.BinOp(left, ast.BitOr(), right) if ast.Tuple not in (type(left), type(right)):
                return kinds(left) + kinds(right)
        if type(named := translator.names.fixed(syntax)) is not type or named not in _KINDS:
            raise Uncompilable(f"tests for the type {ast.unparse(syntax)}")
        return list(_KINDS[named])

    return is_kind(translator.expression(value), *kinds(types))


_UNITS: Final = {"weeks": 604800, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def _timedelta(translator: Translator, /, **units: ast.expr) -> Node:
    if not units.keys() <= _UNITS.keys():
        raise Uncompilable("calls timedelta with such arguments")
    total = constant(timedelta())
    for unit, count in units.items():
        part = node("duration", translator.expression(count), constant(_UNITS[unit] * 1000))
        total = node("+", total, part)
    return total


def _format(translator: Translator, value: ast.expr, specification: ast.expr, /) -> Node:
    return formats.formatted(translator.builder, translator.expression(value), _text(specification))


_PLAIN: Final[Sequence[Callable[..., object]]] = (
    *(len, int, str, bool, abs, round, date, datetime),
    *(math.floor, math.ceil, math.trunc, math.isnan, math.sqrt, math.log, math.log10, math.exp),
)
"""Those that are the machine's operation of the same name."""

FUNCTIONS: Final[dict[object, Rule]] = {
    **{function: partial(_plain, function.__name__) for function in _PLAIN},
    **{kind: partial(_container, kind.__name__) for kind in (list, tuple, set)},
    dict: _dict,
    emit: _emit,
    counter: _counter,
    float: _float,
    divmod: _quotient_and_remainder,
    sum: _sum,
    math.fsum: partial(_of_items, "fsum"),
    statistics.fmean: _float_mean,
    statistics.mean: partial(_of_items, "mean"),
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    sorted: _sorted,
    any: partial(_quantified, True),
    all: partial(_quantified, False),
    next: _next,
    isinstance: _is_instance,
    timedelta: _timedelta,
    format: _format,
}


def _get(
    translator: Translator, owner: ast.expr, key: ast.expr, default: ast.expr | None = None, /
) -> Node:
    operands = translator.owner(owner, key), translator.expression(key)
    return node(".get", *operands, _optional(translator, default))


def _split(
    translator: Translator,
    text: ast.expr,
    /,
    sep: ast.expr | None = None,
    maxsplit: ast.expr | None = None,
) -> Node:
    options = (_optional(translator, each) for each in (sep, maxsplit))
    return node(".split", translator.expression(text), *options)


def _join(translator: Translator, between: ast.expr, parts: ast.expr, /) -> Node:
    return node(".join", translator.expression(between), translator.iterable(parts))


_PARTS_OF_A_DATETIME: Final = ("year", "month", "day", "hour", "minute", "second")


def _replace(translator: Translator, owner: ast.expr, /, *texts: ast.expr, **new: ast.expr) -> Node:
    """That of a text or, with keywords, that of a date."""
    if not new:
        return _plain(".replace", translator, owner, *texts)
    is_whole = "microsecond" in new and ast.unparse(new["microsecond"]) == "0"
    allowed = {*_PARTS_OF_A_DATETIME, "microsecond"} if is_whole else {*_PARTS_OF_A_DATETIME}
    if texts or not new.keys() <= allowed:
        raise Uncompilable("calls replace with such arguments")
    held = translator.builder.variable()
    parts = [
        translator.expression(new[name]) if name in new else node(name, held)
        for name in _PARTS_OF_A_DATETIME
    ]
    millis = constant(0) if is_whole else node("//", node("microsecond", held), constant(1000))
    moment = node("+", node("datetime", *parts), node("duration", millis, constant(1)))
    is_a_day = new.keys() <= {*_PARTS_OF_A_DATETIME[:3]}
    day = node("date", *parts[:3]) if is_a_day else node("give_up")
    otherwise = only_if(is_kind(held, Kind.DATE), day)
    replaced = node("if", is_kind(held, Kind.DATETIME), moment, otherwise)
    return node("block", assign(held, translator.expression(owner)), replaced)


def _strftime(translator: Translator, moment: ast.expr, template: ast.expr, /) -> Node:
    return formats.strftime(translator.builder, translator.expression(moment), _text(template))


def _format_method(translator: Translator, template: ast.expr, /, *values: ast.expr) -> Node:
    refusal = Uncompilable(f"uses the format {ast.unparse(template)}")
    try:
        fields = list(string.Formatter().parse(_text(template)))
    except ValueError:
        raise refusal from None
    names = [name for _, name, _, _ in fields if name is not None]
    if names != [""] * len(values) or any(conversion for *_, conversion in fields):
        raise refusal
    parts, waiting = [], map(translator.expression, values)
    for text, name, specification, _ in fields:
        parts.append(constant(text))
        if name is not None:
            parts.append(formats.formatted(translator.builder, next(waiting), specification or ""))
    return formats.joined(parts)


def _changing(operation: str, translator: Translator, owner: ast.expr, /, *more: ast.expr) -> Node:
    translator.note_effect(owner)
    if operation == ".extend" and len(more) == 1 and not isinstance(more[0], ast.GeneratorExp):
        return node(operation, translator.expression(owner), translator.iterable(more[0], True))
    return _plain(operation, translator, owner, *more)


_METHODS: Final[dict[str, Rule]] = {
    **{
        name: partial(_changing, f".{name}")
        for name in ("append", "extend", "add", "update", "setdefault")
    },
    "sort": _sort,
    "get": _get,
    "split": _split,
    "join": _join,
    "replace": _replace,
    "strftime": _strftime,
    "format": _format_method,
}


def method_rule(name: str, count: int) -> Rule | None:
    """Most methods are the machine's operation of that name, given their owner first."""
    operation = f".{name}"
    return _METHODS.get(name, partial(_plain, operation) if takes(operation, count + 1) else None)
