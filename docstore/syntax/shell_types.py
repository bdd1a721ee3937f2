"""The mongo shell's names for BSON values."""

import base64
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Timestamp

from mapreduce.native.scalars import as_bson_scalar


def iso_date(moment: str | float | None = None) -> datetime:
    """A naive UTC datetime from ISO 8601 text or from milliseconds; with neither, now."""
    if isinstance(moment, int | float):
        return datetime(1970, 1, 1) + timedelta(milliseconds=moment)
    parsed = datetime.now(UTC) if moment is None else datetime.fromisoformat(moment)
    utc: datetime = as_bson_scalar(parsed)
    return utc


CONSTANTS: dict[str, Any] = {"true": True, "false": False, "null": None}

CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "ObjectId": ObjectId,
    "ISODate": iso_date,
    "Date": iso_date,
    "NumberInt": int,
    "NumberLong": Int64,
    "NumberDecimal": lambda number: Decimal128(str(number)),
    "Timestamp": Timestamp,
    "BinData": lambda subtype, text: Binary(base64.b64decode(text), subtype),
    "UUID": lambda text: Binary.from_uuid(uuid.UUID(text)),
    "MinKey": MinKey,
    "MaxKey": MaxKey,
}
