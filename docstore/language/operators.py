"""The query operators that test one value. A new one is a function and a row in `VALUE_TESTS`.

BSON's order is that of `key_bytes`. Where Python's own comparison agrees with it, that is used.
"""

import operator
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, Final, NamedTuple

from bson import Int64, MaxKey, MinKey, ObjectId, Regex

from docstore.language.regexes import regex_test
from docstore.language.values import (
    INT32,
    MISSING,
    TYPE_CODES,
    Array,
    Predicate,
    is_nan,
    is_number,
    truncated,
    type_name,
    whole,
)
from mapreduce.errors import codes, refusal, suggestion
from mapreduce.native import Document, key_bytes

Relation = Callable[[Any, Any], bool]


class ValueTest(NamedTuple):
    """What an operator asks of one value, and what a filter may use to ask it faster."""

    test: Predicate
    elements: bool = True
    """Whether an array at the end of the path offers its elements too."""
    native: frozenset[type] = frozenset()
    quick: Predicate = bool
    """Equals `test` on values of the `native` types. It is a builtin, so it costs no frame."""
    keys: frozenset[bytes] = frozenset()
    """The keys of the values that pass, if that is all there is to `test`."""
    index_in: Callable[[object], int | None] = lambda value: None
    """For a test of a whole array, which element passed."""


_NUMBERS: Final[frozenset[type]] = frozenset({int, float, Int64})
_PEERS: Final[dict[type, frozenset[type]]] = {
    **dict.fromkeys(_NUMBERS, _NUMBERS),
    **{kind: frozenset({kind}) for kind in (str, datetime, ObjectId, bool)},
}
"""For each type, those that Python compares it with as BSON does."""

_HASHED: Final = _NUMBERS | {str, datetime, ObjectId}
"""The types that can share a set. A bool cannot: True would be found as 1."""

_NULL: Final = key_bytes(None)
_BRACKETS: Final[dict[type, int]] = {
    type(sample): key_bytes(sample)[0]
    for sample in (None, 0, 0.0, "", Document(), list[object](), False, datetime.min)
} | {type(MISSING): _NULL[0]}
"""The first key byte of the common types, which rules most values out without encoding them."""

_NAMES_BY_CODE: Final[dict[int | None, str]] = {code: name for name, code in TYPE_CODES.items()}
_ALIASES: Final = {name: [name] for name in TYPE_CODES} | {
    "number": ["int", "long", "double", "decimal"]
}


def _key(value: object) -> bytes:
    return _NULL if value is MISSING else key_bytes(value)


def _comparison(relation: Relation, operand: object) -> ValueTest:
    """Match a value of the operand's type bracket for which `relation(operand, value)` holds."""
    key = key_bytes(operand)
    if isinstance(operand, MinKey | MaxKey):
        return ValueTest(lambda value: relation(key, _key(value)))
    if is_nan(operand):
        return ValueTest(is_nan if relation(key, key) else lambda value: False)
    bracket, quick = key[0], partial(relation, operand)
    native = _PEERS.get(type(operand), frozenset())

    def test(value: object) -> bool:
        if type(value) in native:
            return quick(value)
        if _BRACKETS.get(type(value), bracket) != bracket:
            return False
        other = _key(value)
        # NaN sorts below every number, yet is not less than any.
        return other[0] == bracket and relation(key, other) and not is_nan(value)

    return ValueTest(test, native=native, quick=quick)


def _range(relation: Relation, operand: object) -> ValueTest:
    if isinstance(operand, Regex):
        raise refusal("a regex cannot be the bound of a range; use $regex to match it")
    return _comparison(relation, operand)


def _equal(operand: object) -> ValueTest:
    return _comparison(operator.eq, operand)._replace(keys=frozenset({key_bytes(operand)}))


def one_of(members: Array) -> ValueTest:
    """Match a value that equals a member, or that a member which is a regex matches."""
    patterns = [regex_test(member) for member in members if isinstance(member, Regex)]
    keys = frozenset(map(key_bytes, members))
    brackets = {key[0] for key in keys}
    plain = [member for member in members if type(member) in _HASHED and not is_nan(member)]
    quick = frozenset(plain).__contains__
    # A Decimal or a NaN equals numbers that the set would not find; a regex matches strings.
    odd = {key_bytes(m)[0] for m in members if type(m) not in _HASHED or is_nan(m)}
    native = _HASHED - _NUMBERS if _BRACKETS[int] in odd else _HASHED
    native -= {str} if patterns else set()

    def test(value: object) -> bool:
        kind = type(value)
        if kind in native:
            return quick(value)
        if (kind not in _BRACKETS or _BRACKETS[kind] in brackets) and _key(value) in keys:
            return True
        return any(pattern(value) for pattern in patterns)

    return ValueTest(test, native=native, quick=quick, keys=frozenset() if patterns else keys)


def _of_type(operand: object) -> ValueTest:
    names = type_names(operand)
    return ValueTest(lambda value: type_name(value) in names)


def type_names(operand: object) -> set[str]:
    """The types that the operand of `$type` asks for."""
    types = operand if isinstance(operand, list) else [operand]
    if not types:
        raise refusal("$type needs at least one type, such as 'string'", codes.FAILED_TO_PARSE)
    return {name for each in types for name in _type_names(each)}


def _type_names(given: object) -> list[str]:
    name = given if type(given) is str else _NAMES_BY_CODE.get(whole(given), "")
    if name not in _ALIASES:
        raise refusal(f"$type knows no type {given!r}; {suggestion(name, list(_ALIASES))}")
    return _ALIASES[name]


def _size(operand: object) -> ValueTest:
    length = _count("$size", operand)
    return ValueTest(lambda value: type(value) is list and len(value) == length, elements=False)


def _count(what: str, operand: object) -> int:
    count = whole(operand)
    if count is None or not 0 <= count < INT32.stop:
        raise refusal(f"{what} must be a whole number from 0 to {INT32[-1]}, not {operand!r}")
    return count


def _modulo(operand: object) -> ValueTest:
    match [truncated(each) for each in operand] if isinstance(operand, list) else None:
        case [int(divisor), int(remainder)] if divisor:
            pass
        case _:
            raise refusal(f"$mod needs [divisor other than 0, remainder], not {operand!r}")

    def test(value: object) -> bool:
        number = truncated(value)
        # The remainder takes the dividend's sign, where Python's % gives it the divisor's.
        return number is not None and abs(number) % abs(divisor) == (
            -remainder if number < 0 else remainder
        )

    return ValueTest(test)


def _bits(quantifier: Callable[[Iterable[bool]], bool], state: int, operand: object) -> ValueTest:
    """Match an integer or binary data in which all, or any, of the given bits are in `state`."""
    positions = _bit_positions(operand)

    def test(value: object) -> bool:
        number = int.from_bytes(value, "little") if isinstance(value, bytes) else whole(value)
        return number is not None and quantifier(number >> at & 1 == state for at in positions)

    return ValueTest(test)


def _bit_positions(operand: object) -> list[int]:
    if isinstance(operand, list):
        return [_count("a bit position", each) for each in operand]
    mask = int.from_bytes(operand, "little") if isinstance(operand, bytes) else whole(operand)
    if mask is None or mask < 0:
        raise refusal(
            f"a bit mask must be a whole number from 0, bytes or a list of positions: {operand!r}",
            codes.FAILED_TO_PARSE if is_number(operand) else codes.BAD_VALUE,
        )
    return [at for at, digit in enumerate(reversed(f"{mask:b}")) if digit == "1"]


VALUE_TESTS: Final[dict[str, Callable[[Any], ValueTest]]] = {
    "$eq": _equal,
    # The operand is on the left of each relation: $gt holds when operand < value.
    "$gt": partial(_range, operator.lt),
    "$gte": partial(_range, operator.le),
    "$lt": partial(_range, operator.gt),
    "$lte": partial(_range, operator.ge),
    "$in": one_of,
    "$exists": lambda operand: ValueTest(lambda value: value is not MISSING),
    "$type": _of_type,
    "$regex": lambda regex: ValueTest(regex_test(regex)),
    "$mod": _modulo,
    "$size": _size,
    "$bitsAllSet": partial(_bits, all, 1),
    "$bitsAnySet": partial(_bits, any, 1),
    "$bitsAllClear": partial(_bits, all, 0),
    "$bitsAnyClear": partial(_bits, any, 0),
}
