"""What the language knows about a single value: its type, its truth, its order and its uses."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any, Final, TypeGuard, TypeVar

from bson import Binary, Code, DatetimeMS, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mapreduce.native import key_bytes

T = TypeVar("T")
Doc = dict[str, Any]
Array = list[Any]
Expression = Callable[[Doc], Any]
Predicate = Callable[[Any], bool]
Number = int | float | Decimal


class _Missing(Enum):  # An enum's member keeps its identity when it is pickled.
    FIELD = "missing"


MISSING: Final[object] = _Missing.FIELD
"""Stands for a field that is absent, which is not the same as one that is null."""

INT32: Final = range(-(2**31), 2**31)
INT64: Final = range(-(2**63), 2**63)

# Each of BSON's types has a name, a code, and the Python types whose values always have it.
_TYPES: Final[list[tuple[str, int, list[type]]]] = [
    ("double", 1, [float]),
    ("string", 2, [str]),
    ("object", 3, []),
    ("array", 4, [list]),
    ("binData", 5, [bytes, Binary]),
    ("undefined", 6, []),
    ("objectId", 7, [ObjectId]),
    ("bool", 8, [bool]),
    ("date", 9, [datetime, DatetimeMS]),
    ("null", 10, [type(None)]),
    ("regex", 11, [Regex]),
    ("dbPointer", 12, []),
    ("javascript", 13, []),
    ("symbol", 14, []),
    ("javascriptWithScope", 15, []),
    ("int", 16, []),
    ("timestamp", 17, [Timestamp]),
    ("long", 18, [Int64]),
    ("decimal", 19, [Decimal]),
    ("minKey", -1, [MinKey]),
    ("maxKey", 127, [MaxKey]),
]
TYPE_CODES: Final = {name: code for name, code, _ in _TYPES}
_TYPE_NAMES: Final = {kind: name for name, _, kinds in _TYPES for kind in kinds}


def type_name(value: object) -> str:
    """Name a value's BSON type as `$type` does, or give "missing"."""
    kind = type(value)
    if kind in _TYPE_NAMES:
        return _TYPE_NAMES[kind]
    if type(value) is int:
        return "int" if value in INT32 else "long"
    if type(value) is Code:
        return "javascript" if value.scope is None else "javascriptWithScope"
    return "missing" if value is MISSING else "object"


def is_number(value: object) -> TypeGuard[Number]:
    return type(value) in (int, float, Int64, Decimal)


def is_nan(value: object) -> bool:
    # Comparing a signalling Decimal NaN raises, even with itself.
    return value.is_nan() if isinstance(value, Decimal) else is_number(value) and value != value


def is_true(value: object) -> bool:
    """MongoDB's truth: only false, null and zero are false."""
    if is_number(value):
        return is_nan(value) or value != 0
    return value is not None and value is not False and value is not MISSING


def is_flag(value: object) -> bool:
    """Whether a projection reads the value as "keep" or "drop", and not as an expression."""
    return isinstance(value, bool) or is_number(value)


def truncated(value: object) -> int | None:
    """Round a number towards zero; None for anything that then is no 64-bit integer."""
    if is_number(value) and not is_nan(value) and INT64.start - 1 < value < INT64.stop:
        return int(value)
    return None


def whole(value: object) -> int | None:
    """Give the 64-bit integer that a value equals, if there is one."""
    integer = truncated(value)
    return integer if integer is not None and integer == value else None


def is_null(value: object) -> bool:
    return value is None or value is MISSING


def order_of(value: object) -> bytes:
    """What expressions compare: a missing value lies between MinKey and null."""
    return b"\x0f" if value is MISSING else key_bytes(value)


def unique(values: Iterable[T]) -> dict[bytes, T]:
    """The first of each set of equal values, by its key."""
    found: dict[bytes, T] = {}
    for value in values:
        found.setdefault(key_bytes(value), value)
    return found


def id_fault(value: object) -> str | None:
    """Why a server would refuse `value` as an `_id`, if it would."""
    if type(value) in (ObjectId, str, int):
        return None
    if isinstance(value, (list, tuple)):
        return "an _id cannot be an array; put it in a document, such as {'a': ..., 'b': ...}"
    if isinstance(value, (Regex, re.Pattern)):
        return "an _id cannot be a regular expression; use its pattern"
    if name := _dollar_name(value):
        mend = "read Extended JSON with docstore.scan" if name == "$oid" else "leave out the '$'"
        return f"an _id cannot hold a field named {name!r}; {mend}"
    return None


def _dollar_name(value: object) -> str | None:
    if isinstance(value, Mapping):
        allowed = ("$ref", "$id", "$db") if list(value)[:2] == ["$ref", "$id"] else ()
        for name in value:
            if name.startswith("$") and name not in allowed:
                return str(name)
        value = [value[name] for name in value]
    if isinstance(value, (list, tuple)):
        return next(filter(None, map(_dollar_name, value)), None)
    return None
