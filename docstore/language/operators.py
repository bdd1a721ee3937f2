"""The query operators that inspect one value: its presence, type, size, remainder or bits."""

from collections.abc import Callable
from typing import Any, Final

from docstore.language.conditions import Condition, Not, Some
from docstore.language.values import (
    INT32,
    MISSING,
    TYPE_CODES,
    is_number,
    is_true,
    truncated,
    type_name,
    whole,
)
from mapreduce.errors import codes, refusal, suggestion

_NAMES_BY_CODE: Final[dict[int | None, str]] = {code: name for name, code in TYPE_CODES.items()}
_ALIASES: Final = {name: [name] for name in TYPE_CODES} | {
    "number": ["int", "long", "double", "decimal"]
}


def exists(operand: Any) -> Condition:
    present = Some(lambda value: value is not MISSING)
    return present if is_true(operand) else Not(present)


def of_type(operand: Any) -> Condition:
    types = operand if isinstance(operand, list) else [operand]
    if not types:
        raise refusal("$type needs at least one type, such as 'string'", codes.FAILED_TO_PARSE)
    names = {name for each in types for name in _type_names(each)}
    return Some(lambda value: type_name(value) in names)


def _type_names(given: Any) -> list[str]:
    name = given if type(given) is str else _NAMES_BY_CODE.get(whole(given), "")
    if name not in _ALIASES:
        raise refusal(f"$type knows no type {given!r}; {suggestion(name, list(_ALIASES))}")
    return _ALIASES[name]


def size(operand: Any) -> Condition:
    length = _count("$size", operand)
    return Some(lambda value: type(value) is list and len(value) == length, elements=False)


def _count(what: str, operand: Any) -> int:
    count = whole(operand)
    if count is None or not 0 <= count < INT32.stop:
        raise refusal(f"{what} must be a whole number from 0 to {INT32[-1]}, not {operand!r}")
    return count


def modulo(operand: Any) -> Condition:
    match [truncated(each) for each in operand] if isinstance(operand, list) else None:
        case [int(divisor), int(remainder)] if divisor:
            pass
        case _:
            raise refusal(f"$mod needs [divisor other than 0, remainder], not {operand!r}")

    def test(value: Any) -> bool:
        number = truncated(value)
        # The remainder takes the dividend's sign, where Python's % gives it the divisor's.
        return number is not None and abs(number) % abs(divisor) == (
            -remainder if number < 0 else remainder
        )

    return Some(test)


def bits(quantifier: Callable[[Any], bool], state: int, operand: Any) -> Condition:
    """Match an integer or binary data in which all, or any, of the given bits are in `state`."""
    positions = _bit_positions(operand)

    def test(value: Any) -> bool:
        number = int.from_bytes(value, "little") if isinstance(value, bytes) else whole(value)
        return number is not None and quantifier(number >> at & 1 == state for at in positions)

    return Some(test)


def _bit_positions(operand: Any) -> list[int]:
    if isinstance(operand, list):
        return [_count("a bit position", each) for each in operand]
    mask = int.from_bytes(operand, "little") if isinstance(operand, bytes) else whole(operand)
    if mask is None or mask < 0:
        raise refusal(
            f"a bit mask must be a whole number from 0, bytes or a list of positions: {operand!r}",
            codes.FAILED_TO_PARSE if is_number(operand) else codes.BAD_VALUE,
        )
    return [at for at, digit in enumerate(reversed(f"{mask:b}")) if digit == "1"]
