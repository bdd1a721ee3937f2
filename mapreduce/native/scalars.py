"""Which BSON value a Python value stands for."""

import decimal
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from bson import (
    Binary,
    Code,
    DatetimeMS,
    DBRef,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
)

from mapreduce.native.document import Document

DECIMAL128 = decimal.Context(prec=34, Emin=-6143, Emax=6144, clamp=1, traps=[])
EPOCH = datetime(1970, 1, 1)
MILLISECOND = timedelta(milliseconds=1)

_AS_THEY_ARE = frozenset(
    {type(None), bool, int, Int64, float, str, bytes, Binary, ObjectId, DatetimeMS}
    | {Timestamp, Regex, Code, MinKey, MaxKey}
)


class TooDeep(ValueError):
    """A value nests past a limit, or holds itself."""


def millis_of(moment: datetime | DatetimeMS) -> int:
    return int(moment) if isinstance(moment, DatetimeMS) else (moment - EPOCH) // MILLISECOND


def datetime_at(millis: int) -> datetime | DatetimeMS:
    """A `DatetimeMS` stands for a date outside Python's years 1 to 9999."""
    try:
        return EPOCH + millis * MILLISECOND
    except OverflowError:
        return DatetimeMS(millis)


def as_bson_scalar(value: object) -> Any:
    """Spell a value as the reader would; a mapping or a DBRef becomes a dict. Or TypeError."""
    if type(value) in _AS_THEY_ARE:
        return value
    match value:
        case Enum() if isinstance(value, (int, float, str)):
            return as_bson_scalar(value.value)
        case datetime() if value != value:  # It is pandas' NaT.
            return None
        case datetime():
            utc = value.astimezone(UTC) if value.tzinfo else value
            micros = utc.microsecond // 1000 * 1000
            return datetime(utc.year, utc.month, utc.day, utc.hour, utc.minute, utc.second, micros)
        case date():
            return datetime(value.year, value.month, value.day)
        case Decimal():
            return DECIMAL128.create_decimal(value)
        case Decimal128():
            return value.to_decimal()
        case re.Pattern():
            return Regex.from_native(value)
        case DBRef():
            return dict(value.as_doc())
        case Mapping():
            return dict(value)
        case str():
            return "".join(value)
        case int():
            return int(value)
        case float():
            return float(value)
    if (item := _from_numpy(value)) is not value:
        return as_bson_scalar(item)
    raise TypeError(
        f"BSON cannot hold the {type(value).__name__} {value!r:.60}; "
        "use a string, number, date, list or dict"
    )


def _from_numpy(value: Any) -> Any:
    """The Python value of a NumPy scalar, without importing NumPy. Anything else is returned."""
    if type(value).__module__ != "numpy" or getattr(value, "shape", None) != ():
        return value
    item = value.astype("datetime64[ms]").item() if value.dtype.kind == "M" else value.item()
    return value if type(item) is type(value) or value.dtype.kind == "m" else item


def as_key(value: object) -> object:
    """Spell a whole key as the reader would."""
    if isinstance(value, (list, tuple)):
        return [as_key(item) for item in value]
    if not isinstance(value, dict):
        value = as_bson_scalar(value)
    if isinstance(value, dict):
        return Document({name: as_key(value[name]) for name in value})
    return value


def as_decimal128(value: Decimal) -> Decimal128:
    return Decimal128(DECIMAL128.create_decimal(value))


def as_dbref(fields: dict[str, object]) -> DBRef | dict[str, object]:
    """PyMongo returns a DBRef for an embedded document of this shape."""
    database = fields.get("$db")
    if (
        isinstance(name := fields["$ref"], str)
        and "$id" in fields
        and isinstance(database, str | None)
    ):
        extra = {key: fields[key] for key in fields if key not in ("$ref", "$id", "$db")}
        return DBRef(name, fields["$id"], database, extra)
    return fields
