"""Translate calls: of built-in functions, of methods, and of the job's own functions."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Final

from mapreduce.functions.compiled.building import Uncompilable
from mapreduce.functions.compiled.javascript.expressions import (
    UNDEFINED,
    Expressions,
    expect,
    truth,
)
from mapreduce.functions.compiled.javascript.names import Closure
from mapreduce.functions.compiled.javascript.syntax import FUNCTIONS, Syntax, bare, unsupported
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

_ZERO, _ONE = constant(0), constant(1)
_SPACES: Final = constant(
    " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"
    + "".join(map(chr, range(0x2000, 0x200B)))
)
_DIFFERENCE: Final = re.compile(
    r"(?:function *)?\((\w+), *(\w+)\)\s*(?:=>\s*)?(?:\{\s*return +)?(\w+) *- *(\w+);?\s*\}?"
)
_LOOPS: Final = ("forEach", "map", "filter", "some", "every", "find", "reduce")


def _text(value: Node) -> Node:
    return expect(value, Kind.TEXT)


def _whole(value: Node) -> Node:
    return expect(node("js Number", value), Kind.INTEGER)


def _iso_text(date: Node) -> Node:
    padded = node("+", node(".isoformat", date), constant(".000"))
    return node("+", node("slice", padded, NONE, constant(23), NONE), constant("Z"))


def _parsed_integer(held: Node) -> Node:
    """A number is parsed from its text, which has an exponent if the number is tiny."""
    is_plain = node("js >=", node("js Math.abs", held), constant(1e-6))
    is_cut = node("and", is_kind(held, Kind.FLOAT), is_plain)
    return _whole(node("int", node("if", is_cut, held, node("js String", held))))


def _parsed_float(held: Node) -> Node:
    return node("js Number", node("if", is_kind(held, Kind.FLOAT), held, node("js String", held)))


def _date_at(value: Node) -> Node:
    millis = node("js Number", expect(value, Kind.DATETIME, Kind.INTEGER, Kind.FLOAT))
    return node("$add", constant(datetime(1970, 1, 1)), millis)


_DATE_PARTS: Final[dict[str, Callable[[Node], Node]]] = {
    "FullYear": lambda date: node("year", date),
    "Month": lambda date: node("-", node("month", date), _ONE),
    "Date": lambda date: node("day", date),
    "Day": lambda date: node("%", node(".isoweekday", date), constant(7)),
    "Hours": lambda date: node("hour", date),
    "Minutes": lambda date: node("minute", date),
    "Seconds": lambda date: node("second", date),
    "Milliseconds": lambda date: node("//", node("microsecond", date), constant(1000)),
}

# What is made of other operations, by name and number of operands. A method's first is its owner.
_COMPOSED: Final[dict[tuple[str, int], Callable[..., Node]]] = {
    **{(f".get{zone}{name}", 1): f for name, f in _DATE_PARTS.items() for zone in ("", "UTC")},
    (".getTime", 1): lambda date: node("js Number", expect(date, Kind.DATETIME)),
    (".toISOString", 1): _iso_text,
    (".toString", 1): lambda x: node("js String", expect(x, Kind.TEXT, Kind.INTEGER, Kind.FLOAT)),
    (".toLowerCase", 1): lambda text: node(".lower", node("js settled text", text)),
    (".toUpperCase", 1): lambda text: node(".upper", node("js settled text", text)),
    (".trim", 1): lambda text: node(".strip", text, _SPACES),
    (".split", 2): lambda text, between: node(".split", text, _text(between)),
    (".startsWith", 2): lambda text, start: node(".startswith", text, _text(start)),
    (".endsWith", 2): lambda text, end: node(".endswith", text, _text(end)),
    (".includes", 2): lambda whole, part: node("js >=", node("js .indexOf", whole, part), _ZERO),
    (".charAt", 2): lambda text, at: _text(node("js get", _text(text), _whole(at))),
    (".padStart", 3): lambda text, width, fill: node(
        ".rjust", node("js settled text", text), _whole(width), fill
    ),
    ("isNaN", 1): lambda value: node("isnan", node("js Number", value)),
    ("Array.isArray", 1): lambda value: is_kind(value, Kind.LIST),
    ("Object.keys", 1): lambda value: node("list", node("js properties", value)),
    ("Object.values", 1): lambda value: node("values", node("js properties", value)),
}


class Calls(Expressions):
    @abstractmethod
    def inlined(self, function: Closure, arguments: Sequence[Node]) -> Node: ...

    @abstractmethod
    def counted(self, body: Node) -> Node: ...

    def call(self, syntax: Syntax) -> Node:
        given = syntax.fields.get("arguments")
        if given is None or given.kind != "arguments":
            raise unsupported(syntax)
        if syntax.kind == "new_expression":
            return self._constructed(syntax, given.parts)
        callee = syntax["function"]
        if function := self._function(callee):
            return self.inlined(function, list(map(self.expression, given.parts)))
        if name := self._built_in(callee):
            return self._call_of_built_in(name, given.parts)
        if callee.kind != "member_expression":
            raise Uncompilable(f"calls {callee.text:.40}")
        return self._method(callee["property"].text, callee["object"], given.parts)

    def _function(self, syntax: Syntax) -> Closure | None:
        if bare(syntax).kind in FUNCTIONS:
            return Closure(bare(syntax), self.variables)
        name = syntax.text
        if name in self.variables:
            value: object = self.variables[name].value
        elif isinstance(value := self.outside.values.get(name), Closure):
            self.builder.rely_on(name)
        return value if isinstance(value, Closure) else None

    def _built_in(self, syntax: Syntax) -> str | None:
        """The whole name of a global such as `Math.max`, unless a variable hides it."""
        if syntax.kind == "member_expression":
            owner = self._built_in(syntax["object"])
            return owner and f"{owner}.{syntax['property'].text}"
        name = syntax.text
        return name if name in self.outside.built_ins and name not in self.variables else None

    def _call_of_built_in(self, name: str, arguments: list[Syntax]) -> Node:
        match name.split("."), arguments:
            case ["emit"], [_, _] if self.builder.is_map:
                # The key is copied last, since the value's expression may change it.
                key, value = self.builder.variable(), self.builder.variable()
                given = map(assign, (key, value), map(self.expression, arguments))
                emitting = node("emit", node("js leaving", key), node("js leaving", value))
                return node("block", *given, emitting, UNDEFINED)
            case ["Math", "min" | "max" as which], [Syntax("spread_element", parts=[values])]:
                return node(f"js {which}", self.expression(values))
            case ["Math", "min" | "max" as which, "apply"], [Syntax(text="null" | "Math"), values]:
                return node(f"js {which}", self.expression(values))
            case ["Math", "min" | "max" as which], _:
                return node(f"js {which}", node("[]", *map(self.expression, arguments)))
            case ["Array", "avg"], [values]:
                return self.builder.once(
                    self.expression(values),
                    lambda held: node("js /", node("js Array.sum", held), node("len", held)),
                )
            case ["parseInt"], [value] | [value, Syntax(text="10")]:
                return self.builder.once(self.expression(value), _parsed_integer)
            case ["parseFloat"], [value]:
                return self.builder.once(self.expression(value), _parsed_float)
            case ["Date", "UTC"], _ if 3 <= len(arguments) <= 6:
                return node("js Number", self._date_of_parts(arguments))
        return self._operation(name, arguments)

    def _operation(self, name: str, operands: Sequence[Syntax]) -> Node:
        if composed := _COMPOSED.get((name, len(operands))):
            return composed(*map(self.expression, operands))
        if takes(f"js {name}", len(operands)):
            return node(f"js {name}", *map(self.expression, operands))
        raise Uncompilable(f"calls {name}")

    def _constructed(self, syntax: Syntax, arguments: list[Syntax]) -> Node:
        match self._built_in(syntax["constructor"]), len(arguments):
            case "Date", 1:
                return _date_at(self.expression(arguments[0]))
            case "Date", 3 | 4 | 5 | 6:
                return self._date_of_parts(arguments)
        raise unsupported(syntax)

    def _date_of_parts(self, arguments: list[Syntax]) -> Node:
        year, month, *rest = (_whole(self.expression(each)) for each in arguments)
        year = self.builder.once(  # The years before 100 stand for those from 1900.
            year, lambda held: only_if(node(">=", held, constant(100)), held)
        )
        return node("datetime", year, node("+", month, _ONE), *rest)

    def _method(self, name: str, owner: Syntax, arguments: list[Syntax]) -> Node:
        match name, arguments:
            case "push", [value]:
                array = self.builder.variable()
                holding = assign(array, self.changed(owner))
                pushing = node(".append", holding, self.expression(value))
                return node("block", pushing, node("len", array))
            case "hasOwnProperty", [key]:
                searched = self.builder.searched(self.expression(owner))
                return node("js .hasOwnProperty", searched, self.expression(key))
            case "sort", [] | [_]:
                return self._sorted(self.changed(owner), arguments)
            case ("reduce", [callback, _]) | (_, [callback]) if name in _LOOPS:
                if not (function := self._function(callback)):
                    raise unsupported(callback)
                array = expect(self.expression(owner), Kind.LIST)
                return self._loop(name, array, function, *map(self.expression, arguments[1:]))
        return self._operation(f".{name}", [owner, *arguments])

    def _sorted(self, array: Node, comparers: list[Syntax]) -> Node:
        """Only as text, or by `a - b` or `b - a`. Another order may depend on QuickJS's method."""
        check, is_reversed = "js sortable text", False
        for comparer in comparers:
            difference = _DIFFERENCE.fullmatch(comparer.text)
            names = difference.groups() if difference else ()
            if len(set(names)) != 2 or not set(names[:2]) == set(names[2:]) == set(names):
                raise unsupported(comparer)
            check, is_reversed = "js sortable numbers", names[0] != names[2]

        def in_place(held: Node) -> Node:
            ordered = node("sorted", node(check, held), UNSET, constant(is_reversed))
            return node("block", node("refill", held, ordered), held)

        return self.builder.once(array, in_place)

    def _loop(self, name: str, source: Node, function: Closure, first: Node | None = None) -> Node:
        """A method that calls a function on each of the elements that the array has at first."""
        array, index, element, result = (self.builder.variable() for _ in range(4))
        arguments = [result] * (name == "reduce") + [element, index, array]
        with self.perhaps():
            called = self.inlined(function, arguments)

        def stop_with(value: Node) -> Node:
            return node("block", assign(result, value), node("break"))

        initial, step = {
            "forEach": (UNDEFINED, called),
            "map": (node("[]"), node(".append", result, called)),
            "filter": (node("[]"), node("and", truth(called), node(".append", result, element))),
            "some": (constant(False), node("if", truth(called), stop_with(constant(True)), NONE)),
            "every": (constant(True), node("if", truth(called), NONE, stop_with(constant(False)))),
            "find": (UNDEFINED, node("if", truth(called), stop_with(element), NONE)),
            "reduce": (first or node("item", array, _ZERO), assign(result, called)),
        }[name]
        start = _ONE if name == "reduce" and not first else _ZERO
        body = self.counted(node("block", assign(element, node("item", array, index)), step))
        loop = node("for_range", start, node("len", array), _ONE, body, value=index.value)
        return node("block", assign(array, source), assign(result, initial), loop, result)
