"""Aggregation expressions. A new operator is a function and a row in its family's table."""

from collections.abc import Mapping
from typing import Final

from docstore.language.expressions import (
    arithmetic,
    arrays,
    conversions,
    date_text,
    dates,
    javascript,
    logic,
    objects,
    strings,
    summaries,
    variables,
)
from docstore.language.expressions.scope import Scope
from docstore.language.expressions.terms import parse
from docstore.language.native import Cell

FAMILIES: Final = {
    "Arithmetic": arithmetic.OPERATORS,
    "Arrays": arrays.OPERATORS,
    "Comparisons and conditions": logic.OPERATORS,
    "Dates": dates.OPERATORS | date_text.OPERATORS,
    "Documents": objects.OPERATORS,
    "JavaScript": javascript.OPERATORS,
    "Sets": arrays.SET_OPERATORS,
    "Strings": strings.OPERATORS,
    "Summaries": summaries.OPERATORS,
    "Types": conversions.OPERATORS,
    "Variables and loops": variables.OPERATORS,
}
_OPERATORS: Final = {name: each for family in FAMILIES.values() for name, each in family.items()}


def parse_expression(spec: object) -> object:
    return parse(spec, _OPERATORS)


def new_scope(values: Mapping[str, object] | None = None) -> Scope:
    """The outermost scope, with these variables."""
    return Scope(_OPERATORS, {name: Cell(value) for name, value in (values or {}).items()})
