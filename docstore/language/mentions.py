"""The fields that a filter or an expression names. It may be one that only a server can run."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

from pymongo.errors import OperationFailure

from docstore.language.filters import compile_filter
from docstore.language.paths import Path

_COMPARISONS: Final = ("$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$all")
_LOGICAL: Final = ("$and", "$or", "$nor")


class Mention(NamedTuple):
    path: Path
    text: str | None = None
    """What the field is compared with, if that is text and may stand for another type."""


def in_filter(
    spec: Mapping[str, Any], above: Path = (), is_negated: bool = False
) -> Iterator[Mention]:
    """Leaves out a condition that a missing field meets, such as `$ne`: it turns nothing away."""
    for name, operand in spec.items():
        if name in _LOGICAL:
            for each in operand:
                yield from in_filter(each, above, is_negated != (name == "$nor"))
        elif name == "$expr":
            yield from in_expression(operand)
        elif not name.startswith("$") and _holds_if_missing(operand) == is_negated:
            yield from _in_condition((*above, *name.split(".")), operand, is_negated)


def _holds_if_missing(condition: Any) -> bool:
    try:
        return bool(compile_filter({"field": condition}).matches({}))
    except OperationFailure:  # The operators that only a server has all need a value.
        return False


def _in_condition(path: Path, condition: Any, is_negated: bool) -> Iterator[Mention]:
    yield Mention(path)
    if is_negated:
        return
    for name, operand in (condition if isinstance(condition, dict) else {"$eq": condition}).items():
        if name in _COMPARISONS:
            yield Mention(path, _text(operand))
        for each in operand if name == "$all" else [{name: operand}]:
            match each:
                case {"$elemMatch": dict(inner)}:
                    yield from _in_condition(path, inner, is_negated)
                    yield from in_filter(inner, path)


def in_expression(spec: Any) -> Iterator[Mention]:
    if path := path_of(spec):
        yield Mention(path)
    elif isinstance(spec, list):
        for each in spec:
            yield from in_expression(each)
    elif isinstance(spec, dict) and "$literal" not in spec:
        for name, operand in spec.items():
            yield from in_expression(operand)
            if name in _COMPARISONS and isinstance(operand, list) and len(operand) == 2:
                for one, other in operand, operand[::-1]:
                    if path := path_of(one):
                        yield Mention(path, _text(other))


def path_of(expression: Any) -> Path:
    """The path in an expression such as `"$ship.city"`. Any other has none."""
    if type(expression) is not str or not expression.startswith("$"):
        return ()
    first, *rest = expression[1:].split(".")
    if first.startswith("$"):
        return tuple(rest) if first in ("$ROOT", "$CURRENT") else ()
    return (first, *rest)


def _text(operand: Any) -> str | None:
    """A list that holds other types beside text allows for both."""
    values = operand if isinstance(operand, list) else [operand]
    if not all(type(each) is str and not each.startswith("$") for each in values):
        return None
    return next((each for each in values if any(map(str.isdigit, each))), None)
