"""Format specifications, `%` templates and `strftime`, each read once from its constant text."""

import re
from datetime import date
from typing import Final

from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.native.machine import Kind
from mapreduce.native.machine.tree import Node, constant, is_kind, node, only_if

_SPECIFICATION: Final = re.compile(
    r"(?:(?P<fill>[ -~])?(?P<side>[<>])|(?P<zero>0))?(?P<width>[1-9][0-9]?)?(?P<commas>,)?"
    r"(?:(?P<whole>d)|(?P<text>s)|(?:\.(?P<places>1[0-5]|[0-9]))?(?P<fixed>f))?"
)
_PERCENT_FIELD: Final = re.compile(r"%(%|s|0?[1-9]?d|\.[0-9]f|f)")
_DATE_NUMBERS: Final = {
    "m": ("month", 2),
    "d": ("day", 2),
    "H": ("hour", 2),
    "M": ("minute", 2),
    "S": ("second", 2),
    "f": ("microsecond", 6),
    "j": ("day_of_year", 3),
    "u": (".isoweekday", 1),
    "V": ("iso_week", 2),
}


def joined(parts: list[Node]) -> Node:
    return node(".join", constant(""), node("()", *(x for x in parts if x != constant(""))))


def formatted(builder: Builder, value: Node, specification: str) -> Node:
    """`format(value, specification)`."""
    if not specification:
        return node("str", value)
    if specification.startswith("%") and len(specification) > 1:
        return strftime(builder, value, specification)
    given = _SPECIFICATION.fullmatch(specification)
    if not given or sum(map(bool, given.group("zero", "commas", "text"))) > 1:
        raise Uncompilable(f"uses the format {specification!r}")
    side = given["side"] or ("<" if given["text"] else ">")
    if given["fixed"]:
        text = node("fixed", value, constant(int(given["places"] or 6)))
    elif given["whole"] or given["commas"] or not (given["side"] or given["text"]):
        text = node("digits", value)
    else:
        kinds = [Kind.TEXT] if given["text"] else [Kind.TEXT, Kind.INTEGER]
        text = builder.once(value, lambda held: node("str", only_if(is_kind(held, *kinds), held)))
    text = node("with_commas", text) if given["commas"] else text
    width, fill = constant(int(given["width"] or 0)), constant(given["fill"] or " ")
    if given["zero"]:
        return node(".zfill", text, width)
    return node(".ljust" if side == "<" else ".rjust", text, width, fill)


def percent_formatted(builder: Builder, template: str, values: list[Node]) -> Node:
    """`template % values`, where the values are variables."""
    first, *rest = _PERCENT_FIELD.split(template)
    fields, texts, parts = rest[::2], rest[1::2], [constant(first)]
    if "%" in "".join([first, *texts]) or len(fields) - fields.count("%") != len(values):
        raise Uncompilable(f"uses the format {template!r}")
    waiting = iter(values)
    for field, text in zip(fields, texts, strict=True):
        if field == "%":
            parts.append(constant("%"))
        else:
            parts.append(formatted(builder, next(waiting), field.removesuffix("s")))
        parts.append(constant(text))
    return joined(parts)


def strftime(builder: Builder, moment: Node, template: str) -> Node:
    pieces = re.split("%(.)", template)
    if len(pieces) < 2 or not re.fullmatch("[ -$&-~]*", "".join(pieces[::2])):
        raise Uncompilable(f"uses the format {template!r}")

    def parts(held: Node) -> Node:
        held = only_if(is_kind(held, Kind.DATETIME, Kind.DATE), held)
        return joined(
            [
                _date_field(held, piece) if index % 2 else constant(piece)
                for index, piece in enumerate(pieces)
            ]
        )

    return builder.once(moment, parts)


def _date_field(moment: Node, letter: str) -> Node:
    if letter in _DATE_NUMBERS:
        part, width = _DATE_NUMBERS[letter]
        return node(".zfill", node("digits", node(part, moment)), constant(width))
    if letter in "YyG":  # Systems differ on how they write the years before 1000.
        year = node("iso_year" if letter == "G" else "year", moment)
        digits = node("digits", only_if(node(">=", year, constant(1000)), year))
        start, end = constant(2 if letter == "y" else 0), constant(None)
        return node("slice", digits, start, end, end)
    if letter in "UW":  # A year's first week begins on its first Sunday, or its first Monday.
        weekday = node(".isoweekday" if letter == "U" else ".weekday", moment)
        start = node("-", node("day_of_year", moment), node("%", weekday, constant(7)))
        week = node("//", node("+", start, constant(6)), constant(7))
        return node(".zfill", node("digits", week), constant(2))
    # The names are those of this process's locale, which workers take too.
    if letter in "aAw":
        days = [date(2001, 1, 1 + weekday).strftime(f"%{letter}") for weekday in range(7)]
        return node("item", constant(days), node(".weekday", moment))
    if letter in "bB":
        months = [date(2001, month, 1).strftime(f"%{letter}") for month in range(1, 13)]
        return node("item", constant(["", *months]), node("month", moment))
    raise Uncompilable(f"uses %{letter} in a date's format")
