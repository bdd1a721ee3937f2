"""The fields that a filter or an expression names. It may be one that only a server can run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Final, NamedTuple, TypeGuard

from pymongo.errors import OperationFailure

from docstore.language.clauses import (
    Clause,
    Condition,
    ElementMatch,
    Expr,
    Logic,
    Unknown,
    parse_query,
)
from docstore.language.expressions import parse_expression
from docstore.language.expressions.terms import Operation, Reference, nodes_in
from docstore.language.operators import VALUE_TESTS
from docstore.language.paths import Path
from docstore.language.values import MISSING, Doc

_COMPARISONS: Final = ("$eq", "$gt", "$gte", "$lt", "$lte", "$in")


class Mention(NamedTuple):
    path: Path
    text: str | None = None
    """What the field is compared with, if that is text and may stand for another type."""


def in_filter(spec: Doc) -> Iterator[Mention]:
    """Leaves out a condition that a missing field meets, such as `$ne`, which loses no match."""
    with suppress(OperationFailure):  # What we refuse, a server may accept. It has no mentions.
        yield from _in_clause(parse_query(spec), (), is_negated=False)


def _in_clause(clause: Clause, above: Path, is_negated: bool) -> Iterator[Mention]:
    match clause:
        case Logic(operator, clauses):
            # If an $or also compares the field with another type, its text is no mistake.
            hedged = {above + x.path for x in clauses if operator == "$or" and _has_no_text(x)}
            for each in clauses:
                found = _in_clause(each, above, is_negated != (operator == "$nor"))
                yield from (Mention(x.path) if x.path in hedged else x for x in found)
        case Expr(term):
            yield from in_expression(term)
        case Condition(name, path, operand):
            if VALUE_TESTS[name](operand).test(MISSING) == is_negated:
                yield Mention(above + path)
                if name in _COMPARISONS and not is_negated:
                    yield Mention(above + path, _text(operand))
        case ElementMatch(path, inner) if not is_negated:
            yield Mention(above + path)
            yield from _in_clause(inner, above + path, is_negated)
        case Unknown(path) if path and not is_negated:  # A server's own operators all need a value.
            yield Mention(above + path)


def _has_no_text(clause: Clause) -> TypeGuard[Condition]:
    return isinstance(clause, Condition) and not isinstance(clause.operand, str | list)


def in_expression(spec: object) -> Iterator[Mention]:
    for node in nodes_in(parse_expression(spec)):
        match node:
            case Reference() if path := path_of(node):
                yield Mention(path)
            case Operation(operator, [left, right]) if operator in _COMPARISONS:
                for one, other in (left, right), (right, left):
                    if path := path_of(one):
                        yield Mention(path, _text(other))


def path_of(spec: object) -> Path:
    """The path in an expression such as `"$ship.city"`. Any other has none."""
    term = parse_expression(spec)
    return term.path if isinstance(term, Reference) and term.variable in ("ROOT", "CURRENT") else ()


def _text(operand: object) -> str | None:
    """Text with a digit may be meant as another type, unless its list holds other types too."""
    values = [x for x in operand if x is not None] if isinstance(operand, list) else [operand]
    texts = [each for each in values if type(each) is str and not each.startswith("$")]
    if len(texts) < len(values):
        return None
    return next((each for each in texts if any(map(str.isdigit, each))), None)
