"""The query operators that compare: equality, ranges and membership.

BSON's order is that of `key_bytes`. Where Python's own comparison agrees with it, that is used.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Final

from bson import Int64, MaxKey, MinKey, ObjectId, Regex

from docstore.language.conditions import Some
from docstore.language.regexes import regex_test
from docstore.language.values import MISSING, is_nan
from mapreduce.native import Document, key_bytes

Relation = Callable[[Any, Any], bool]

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
    for sample in (None, 0, 0.0, "", Document(), list[Any](), False, datetime.min)
} | {type(MISSING): _NULL[0]}
"""The first key byte of the common types, which rules most values out without encoding them."""


def _key(value: Any) -> bytes:
    return _NULL if value is MISSING else key_bytes(value)


def comparison(relation: Relation, operand: Any) -> Some:
    """Match a value of the operand's type bracket for which `relation(operand, value)` holds."""
    key = key_bytes(operand)
    if isinstance(operand, MinKey | MaxKey):
        return Some(lambda value: relation(key, _key(value)))
    if is_nan(operand):
        return Some(is_nan if relation(key, key) else lambda value: False)
    bracket, quick = key[0], partial(relation, operand)
    native = _PEERS.get(type(operand), frozenset())

    def test(value: Any) -> bool:
        if type(value) in native:
            return quick(value)
        if _BRACKETS.get(type(value), bracket) != bracket:
            return False
        other = _key(value)
        # NaN sorts below every number, yet is not less than any.
        return other[0] == bracket and relation(key, other) and not is_nan(value)

    return Some(test, native=native, quick=quick)


def equal(operand: Any) -> Some:
    return replace(comparison(operator.eq, operand), keys=frozenset({key_bytes(operand)}))


def one_of(members: list[Any]) -> Some:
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

    def test(value: Any) -> bool:
        kind = type(value)
        if kind in native:
            return quick(value)
        if (kind not in _BRACKETS or _BRACKETS[kind] in brackets) and _key(value) in keys:
            return True
        return any(pattern(value) for pattern in patterns)

    return Some(test, native=native, quick=quick, keys=None if patterns else keys)
