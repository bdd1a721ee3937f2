"""What BSON makes of the values that the libraries for other formats give. None is rounded."""

from collections.abc import Collection, Iterable
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from bson import Binary

from docstore.syntax.extended_json import dumps
from mapreduce.native import Document
from mapreduce.native.scalars import MILLISECOND, as_bson_scalar


def as_read(value: object) -> Any:
    """Spell a value as the reader of BSON would, or raise ValueError or TypeError."""
    match value:
        case dict():
            return Document({name: as_read(item) for name, item in value.items()})
        case list() | tuple():
            return [as_read(item) for item in value]
        case int() if not -(2**63) <= value < 2**63:
            return as_read(Decimal(value))
        case Decimal() if value.is_finite() and as_bson_scalar(value) != value:
            raise ValueError(
                f"{value} has more than the 34 digits of a BSON decimal; "
                "round it or make it text where it is written"
            )
        case UUID():
            return Binary.from_uuid(value)
        case time():
            return value.isoformat()
        case timedelta():
            return value // MILLISECOND
    return as_bson_scalar(value)


def document_of(pairs: Collection[Iterable[Any]]) -> Document:
    """A map's keys become names, so one that is not text is written as text."""
    document = Document({_name(key): value for key, value in pairs})
    if len(document) < len(pairs):
        raise ValueError("a map has one key twice; keep one of them where it is written")
    return document


def _name(key: object) -> str:
    if isinstance(key, datetime):
        return key.isoformat()
    return str(key) if isinstance(key, str | Decimal) else dumps(key)
