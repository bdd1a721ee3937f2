"""Translate an expression's tree, which has been checked, for the machine."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Final

from docstore.language.expressions.date_text import NUMBERS
from docstore.language.expressions.terms import Literal, Operation, Reference
from docstore.language.operands import operands_of
from docstore.language.paths import Path
from docstore.language.values import INT32, Doc
from mapreduce.functions.compiled.building import Builder, Uncompilable, checked_constant
from mapreduce.native.machine import Kind
from mapreduce.native.machine.tree import NONE, Node, assign, constant, is_kind, node, only_if

MISSING: Final = node("$missing")
_NUMERIC: Final = (Kind.INTEGER, Kind.LONG, Kind.FLOAT)
_CONVERTIBLE: Final = (Kind.BOOLEAN, Kind.TEXT, *_NUMERIC)
_NULLS: Final = (Kind.NONE, Kind.MISSING)
_UNITS: Final = ("year", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True)
class Terms:
    builder: Builder
    start: Callable[[Path], tuple[Node, Path]]
    """Where a path in the current document begins, and what is left of it from there."""
    values: Mapping[str, object]
    """The call's own variables, which are constants."""
    variables: Mapping[str, Node]

    def translated(self, term: object) -> Node:
        with self.builder.within(0):
            match term:
                case Reference(name, path):
                    return self._field(*self._reference(name, path))
                case Operation(operator, operand) if operator in OPERATORS:
                    return OPERATORS[operator](self, operand)
                case Operation(operator):
                    raise Uncompilable(f"has {operator}")
                case list():
                    return node("[]", *(node("$present", self.translated(each)) for each in term))
                case dict():
                    return document({name: self.translated(term[name]) for name in term})
            value = term.value if isinstance(term, Literal) else term
            return checked_constant("a constant", value)

    def _field(self, owner: Node, path: Path) -> Node:
        if not path:
            return owner
        if self.builder.is_input(owner):
            return self.builder.remembered(node("$field", owner, value=path))
        return node("$field", self.builder.searched(owner), value=path)

    def _reference(self, name: str, path: Path) -> tuple[Node, Path]:
        if name in self.variables:
            return self.variables[name], path
        if name in self.values:
            return checked_constant(f"$${name}", self.values[name]), path
        if name not in ("CURRENT", "ROOT", "REMOVE"):
            raise Uncompilable(f"has $${name}")
        return (MISSING, ()) if name == "REMOVE" else self.start(path)

    def each(self, operand: object) -> list[Node]:
        return list(map(self.translated, operands_of(operand)))

    def test(self, term: object) -> Node:
        return node("$truth", self.translated(term))

    def held(self, operand: object, use: Callable[..., Node]) -> Node:
        """Evaluate each operand once, and then what `use` makes of variables that hold them."""
        values = self.each(operand)
        names = [self.builder.variable() for _ in values]
        return node("block", *map(assign, names, values), use(*names))

    def binding(self, variables: Mapping[str, Node]) -> "Terms":
        return replace(self, variables={**self.variables, **variables})


Rule = Callable[[Terms, Any], Node]


def document(fields: Mapping[str, Node]) -> Node:
    return node("$document", *(part for name in fields for part in (constant(name), fields[name])))


def _of(kinds: tuple[Kind, ...], use: Callable[..., Node], null: Node | None = NONE) -> Rule:
    """An operator whose first operand has one of some kinds. If that is null, it gives `null`."""

    def checked(first: Node, *others: Node) -> Node:
        result = only_if(is_kind(first, *kinds), use(first, *others))
        return result if null is None else node("if", is_kind(first, *_NULLS), null, result)

    return lambda terms, operand: terms.held(operand, checked)


def _options(operand: Doc, *known: str) -> list[Any]:
    """The value of each option that is `known`, or None. Any other is left to the closures."""
    if others := [name for name in operand if name not in known]:
        raise Uncompilable(f"has the option {others[0]}")
    return [operand.get(name) for name in known]


def _arithmetic(operator: str, terms: Terms, operand: object) -> Node:
    if len(operands := terms.each(operand)) < 2:
        raise Uncompilable(f"has {operator} of under two operands")
    return reduce(partial(node, operator), operands)


def _rounded(operator: str, terms: Terms, operand: object) -> Node:
    number, places, *_ = *operands_of(operand), 0
    if type(places) is not int or not 0 <= places <= (15 if operator == "$round" else 0):
        raise Uncompilable(f"has {operator} at such a place")

    def rounded(value: Node) -> Node:
        if operator != "$round":
            return node(operator, value)
        return node("if", is_kind(value, Kind.FLOAT), node("round", value, constant(places)), value)

    return _of(_NUMERIC, rounded)(terms, [number])


def _absolute(value: Node) -> Node:
    size = node("abs", value)
    return node("if", is_kind(value, Kind.FLOAT), size, node("$long", size, value))


def _comparison(relation: str, terms: Terms, operand: object) -> Node:
    return node(relation, node("$cmp", *terms.each(operand)), constant(0))


def _quantified(operation: str, terms: Terms, operand: object) -> Node:
    return node(operation, *map(terms.test, operands_of(operand)), constant(operation == "and"))


def _cond(terms: Terms, operand: Any) -> Node:
    is_listed = isinstance(operand, list)
    test, *branches = operand if is_listed else _options(operand, "if", "then", "else")
    return node("if", terms.test(test), *terms.each(branches))


def _if_null(terms: Terms, operand: list[object]) -> Node:
    def unless_null(held: Node) -> Node:
        return node("if", is_kind(held, *_NULLS), NONE, node("return", held))

    tries = [terms.held([each], unless_null) for each in operand[:-1]]
    return node("body", *tries, node("return", terms.translated(operand[-1])))


def _switch(terms: Terms, operand: Doc) -> Node:
    cases = [
        node("if", terms.test(each["case"]), node("return", terms.translated(each["then"])), NONE)
        for each in operand["branches"]
    ]
    default = terms.translated(operand["default"]) if "default" in operand else node("give_up")
    return node("body", *cases, node("return", default))


def _concat(terms: Terms, operand: object) -> Node:
    def joined(*parts: Node) -> Node:
        result = node(".join", constant(""), node("()", *parts))
        are_known = (is_kind(each, Kind.TEXT, *_NULLS) for each in parts)
        with_a_null = only_if(node("and", *are_known, constant(True)), NONE)
        are_texts = node("and", *(is_kind(each, Kind.TEXT) for each in parts), constant(True))
        return node("if", are_texts, result, with_a_null)

    return terms.held(operand, joined)


def _ascii(text: Node) -> Node:
    return only_if(node(".isascii", text), text)


def _substring(is_of_bytes: bool, terms: Terms, operand: list[Any]) -> Node:
    text, start, count = operand
    if not all(type(each) is int and 0 <= each < INT32.stop for each in (start, count)):
        raise Uncompilable("has a substring whose bounds are not plain numbers")
    bounds = constant(start), constant(start + count), NONE

    def sliced(held: Node) -> Node:
        return node("slice", _ascii(held) if is_of_bytes else held, *bounds)

    return _of((Kind.TEXT,), sliced, constant(""))(terms, [text])


def _plus(value: Node, number: int) -> Node:
    return node("+", value, constant(number))


def _days_since_sunday(date: Node) -> Node:
    return node("%", node(".isoweekday", date), constant(7))


def _week(date: Node) -> Node:
    sunday = node("-", node("day_of_year", date), _days_since_sunday(date))
    return node("//", _plus(sunday, 6), constant(7))


_DATE_PARTS: Final[dict[str, Callable[[Node], Node]]] = {
    **{name: partial(node, name) for name in ("year", "month", "hour", "minute", "second")},
    "millisecond": lambda date: node("//", node("microsecond", date), constant(1000)),
    "dayOfMonth": partial(node, "day"),
    "dayOfWeek": lambda date: _plus(_days_since_sunday(date), 1),
    "dayOfYear": partial(node, "day_of_year"),
    "week": _week,
    "isoDayOfWeek": partial(node, ".isoweekday"),
    "isoWeek": partial(node, "iso_week"),
    "isoWeekYear": lambda date: node("$long", node("iso_year", date)),
}


def _date_part(name: str, terms: Terms, operand: object) -> Node:
    operand = _options(operand, "date") if isinstance(operand, dict) else operand
    return _of((Kind.DATETIME,), _DATE_PARTS[name])(terms, operand)


def _date_to_string(terms: Terms, operand: Doc) -> Node:
    date, template = _options({"format": "%Y-%m-%dT%H:%M:%S.%LZ"} | operand, "date", "format")
    pieces = re.split("%(.?)", template) if type(template) is str else ["", ""]
    if not set(pieces[1::2]) <= NUMBERS.keys():
        raise Uncompilable(f"has the format {template!r}")

    def number(held: Node, letter: str) -> Node:
        part, width = NUMBERS[letter]
        return node(".zfill", node("digits", _DATE_PARTS[part](held)), constant(width))

    def spelt(held: Node) -> Node:
        parts = (number(held, x) if at % 2 else constant(x) for at, x in enumerate(pieces))
        return node(".join", constant(""), node("()", *parts))

    return _of((Kind.DATETIME,), spelt)(terms, [date])


def _date_trunc(terms: Terms, operand: Doc) -> Node:
    date, unit = _options(operand, "date", "unit")
    if unit not in _UNITS:
        raise Uncompilable("has $dateTrunc to such a unit")

    def truncated(held: Node) -> Node:
        parts = [node(each, held) for each in _UNITS[: _UNITS.index(unit) + 1]]
        return node("datetime", *parts, *[constant(1)] * (3 - len(parts)))

    return _of((Kind.DATETIME,), truncated)(terms, [date])


def _element_at(array: Node, index: Node) -> Node:
    length, at = node("len", array), only_if(is_kind(index, Kind.INTEGER), index)
    is_small = node("<", node("abs", at), constant(INT32.stop))
    is_within = node("and", node("<", at, length), node(">=", at, node("negative", length)))
    return node("if", is_within, node("item", array, at), only_if(is_small, MISSING))


def _in(terms: Terms, operand: object) -> Node:
    def searched(value: Node, array: Node) -> Node:
        member = terms.builder.variable()
        test = node("if", node("$cmp", value, member), NONE, node("return", constant(True)))
        loop = node("for", only_if(is_kind(array, Kind.LIST), array), test, value=member.value)
        return node("body", loop, node("return", constant(False)))

    if isinstance(operand, list) and isinstance(operand[1], list) and len(operand[1]) > 32:
        raise Uncompilable("has $in of a long list")
    return terms.held(operand, searched)


def _summary(operator: str, terms: Terms, operand: object) -> Node:
    def of_operands(*values: Node) -> Node:
        listed = node("[]", *values)
        if len(values) == 1:
            listed = node("if", is_kind(values[0], Kind.LIST), values[0], listed)
        return node(operator, listed)

    return terms.held(operand, of_operands)


def _let(terms: Terms, operand: Doc) -> Node:
    names = list(operand["vars"])

    def body(*values: Node) -> Node:
        return terms.binding(dict(zip(names, values, strict=True))).translated(operand["in"])

    return terms.held([operand["vars"][name] for name in names], body)


def _looping(is_filter: bool, terms: Terms, operand: Doc) -> Node:
    source, name, term = _options(operand, "input", "as", "cond" if is_filter else "in")
    this, results = terms.builder.variable(), terms.builder.variable()
    value = terms.binding({name or "this": this}).translated(term)
    step = node(".append", results, this if is_filter else node("$present", value))
    step = node("if", node("$truth", value), step, NONE) if is_filter else step

    def loop(array: Node) -> Node:
        filling = node("for", array, step, value=this.value)
        return node("block", assign(results, node("[]")), filling, results)

    return _of((Kind.LIST,), loop)(terms, [source])


def _to_string(terms: Terms, operand: object) -> Node:
    def spelt(value: Node) -> Node:
        of_a_date = _date_to_string(terms.binding({"date": value}), {"date": Reference("date", ())})
        return node("if", is_kind(value, Kind.DATETIME), of_a_date, node("str", value))

    kinds = Kind.TEXT, Kind.INTEGER, Kind.LONG, Kind.OBJECT_ID, Kind.DATETIME
    return _of(kinds, spelt)(terms, operand)


def _unspaced(value: Node) -> Node:
    """Python reads a number that has spaces around it, and MongoDB does not."""
    is_bare = node("==", node(".strip", value), value)
    return node("if", is_kind(value, Kind.TEXT), only_if(is_bare, value), value)


def _to_int(value: Node) -> Node:
    number = node("int", _unspaced(value))
    return only_if(node("<", node("abs", number), constant(INT32.stop)), number)


OPERATORS: Final[dict[str, Rule]] = {
    **{
        name: partial(_arithmetic, name)
        for name in ("$add", "$subtract", "$multiply", "$divide", "$mod")
    },
    **{name: partial(_rounded, name) for name in ("$round", "$trunc", "$floor", "$ceil")},
    "$abs": _of(_NUMERIC, _absolute),
    "$sqrt": _of(_NUMERIC, partial(node, "sqrt")),
    "$eq": partial(_comparison, "=="),
    "$ne": partial(_comparison, "!="),
    "$gt": partial(_comparison, ">"),
    "$gte": partial(_comparison, ">="),
    "$lt": partial(_comparison, "<"),
    "$lte": partial(_comparison, "<="),
    "$cmp": lambda terms, operand: node("$cmp", *terms.each(operand)),
    "$and": partial(_quantified, "and"),
    "$or": partial(_quantified, "or"),
    "$not": lambda terms, operand: node("not", terms.test(operands_of(operand)[0])),
    "$cond": _cond,
    "$ifNull": _if_null,
    "$switch": _switch,
    "$concat": _concat,
    "$split": _of((Kind.TEXT,), lambda x, by: node(".split", x, only_if(by, by))),
    "$toLower": _of((Kind.TEXT,), lambda text: node(".lower", _ascii(text)), constant("")),
    "$toUpper": _of((Kind.TEXT,), lambda text: node(".upper", _ascii(text)), constant("")),
    "$substrCP": partial(_substring, False),
    "$substrBytes": partial(_substring, True),
    "$substr": partial(_substring, True),
    "$strLenCP": _of((Kind.TEXT,), partial(node, "len"), None),
    **{f"${name}": partial(_date_part, name) for name in _DATE_PARTS},
    "$dateToString": _date_to_string,
    "$dateTrunc": _date_trunc,
    "$size": _of((Kind.LIST,), partial(node, "len"), None),
    "$arrayElemAt": _of((Kind.LIST,), _element_at),
    "$first": _of((Kind.LIST,), lambda array: _element_at(array, constant(0))),
    "$last": _of((Kind.LIST,), lambda array: _element_at(array, constant(-1))),
    "$in": _in,
    **{name: partial(_summary, name) for name in ("$sum", "$avg", "$min", "$max")},
    "$toString": _to_string,
    "$toInt": _of(_CONVERTIBLE, _to_int),
    "$toDouble": _of(_CONVERTIBLE, lambda value: node("float", _unspaced(value))),
    "$literal": Terms.translated,
    "$let": _let,
    "$map": partial(_looping, False),
    "$filter": partial(_looping, True),
}
