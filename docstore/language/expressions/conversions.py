"""Expressions that tell a value's type, or change it."""

import math
import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Final

from bson import UUID_SUBTYPE, Binary, Int64, ObjectId
from pymongo.errors import OperationFailure

from docstore.language.expressions.date_text import iso_text, parsed_date
from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import ABSENT, named, positional
from docstore.language.moments import Date, as_datetime, date_at
from docstore.language.numbers import as_decimal, is_long
from docstore.language.values import (
    INT32,
    INT64,
    TYPE_CODES,
    is_null,
    is_number,
    is_true,
    truncated,
    type_name,
    whole,
)
from mapreduce.errors import brief, codes, refusal, suggestion
from mapreduce.native.scalars import DECIMAL128, millis_of

_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)", re.I)


def _integer(within: range, value: object) -> int:
    if isinstance(value, bool) or (type(value) is str and _INTEGER.fullmatch(value)):
        value = int(value)
    number = truncated(value)
    if number is None or number not in within:
        raise ValueError
    return number


def _to_long(value: object) -> Int64:
    return Int64(millis_of(value) if isinstance(value, Date) else _integer(INT64, value))


def _to_decimal(value: object) -> Decimal:
    if type(value) is str and _REAL.fullmatch(value):
        number = DECIMAL128.create_decimal(value)
        if number.is_infinite() and "i" not in value.lower():
            raise ValueError
        return number
    return as_decimal(value) if is_number(value) else Decimal(int(_to_long(value)))


def _to_double(value: object) -> float:
    if not is_number(value) and not (type(value) is str and _REAL.fullmatch(value)):
        return float(_to_long(value))
    if math.isinf(number := float(value)) and "i" not in str(value).lower():
        raise ValueError
    return number


def to_string(value: object) -> str:
    if type(value) is float:
        spelt = repr(value).removesuffix(".0")
        return spelt.replace("inf", "Infinity").replace("nan", "NaN")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return iso_text(value)
    if isinstance(value, Binary) and value.subtype == UUID_SUBTYPE:
        return str(value.as_uuid())
    if isinstance(value, str | ObjectId | Decimal | int):
        return str(int(value) if isinstance(value, int) else value)
    raise ValueError


def _to_date(value: object) -> Date:
    if type(value) is str:
        return parsed_date(value)
    if is_long(value) or type(value) in (float, Decimal):
        return date_at(_integer(INT64, value))
    if (date := value if isinstance(value, Date) else as_datetime(value)) is None:
        raise ValueError
    return date


def _to_object_id(value: object) -> ObjectId:
    if not isinstance(value, str | ObjectId) or not ObjectId.is_valid(value):
        raise ValueError
    return ObjectId(value)


_CONVERTERS: Final[dict[str, Callable[[object], object]]] = {
    "bool": is_true,
    "int": partial(_integer, INT32),
    "long": _to_long,
    "double": _to_double,
    "decimal": _to_decimal,
    "string": to_string,
    "date": _to_date,
    "objectId": _to_object_id,
}


def _convert(
    input: object, to: object, on_error: object = ABSENT, on_null: object = None
) -> object:
    if is_number(to):
        to = next((name for name, code in TYPE_CODES.items() if code == whole(to)), to)
    if not is_null(to) and (type(to) is not str or to not in _CONVERTERS):
        raise refusal(f"$convert cannot give the type {brief(to)}; {suggestion(to, _CONVERTERS)}")
    if is_null(input):
        return on_null
    try:
        return _CONVERTERS[to](input) if isinstance(to, str) else None
    except (ValueError, OperationFailure):
        if on_error is not ABSENT:
            return on_error
    raise refusal(
        f"cannot convert {brief(input)} to {to}; use $convert with onError",
        codes.CONVERSION_FAILURE,
    )


def _shorthand(to: str) -> Operator:
    return positional(lambda value: _convert(value, to))


OPERATORS: Final[dict[str, Operator]] = {
    "$type": positional(type_name),
    "$isNumber": positional(is_number),
    "$isArray": positional(lambda value: type(value) is list),
    "$convert": named(_convert),
    **{f"$to{to[0].upper()}{to[1:]}": _shorthand(to) for to in _CONVERTERS},
}
