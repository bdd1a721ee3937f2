"""MongoDB's Extended JSON, in its relaxed, canonical and legacy forms."""

import json
import math
from _json import encode_basestring, make_encoder
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal

from bson import DatetimeConversion, DBRef, Int64, ObjectId, json_util
from bson.errors import BSONError

from mapreduce.errors import brief, refusal
from mapreduce.native.scalars import as_bson_scalar, as_decimal128

MALFORMED = (BSONError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What making one of BSON's types may raise, given the wrong arguments."""

_PLAIN = {str, int, bool, type(None)}
_DOCUMENTS = (dict, Mapping, DBRef)  # A dict is a Mapping too, but is quicker to recognise.
# This is what json.dumps makes anew for each call, which takes longer than a small document does.
_ON_ONE_LINE = make_encoder(None, repr, encode_basestring, None, ": ", ", ", False, False, True)
_OPTIONS = json_util.RELAXED_JSON_OPTIONS.with_options(
    tz_aware=False, tzinfo=None, datetime_conversion=DatetimeConversion.DATETIME_AUTO
)


def revive(tagged: dict[str, object]) -> object:
    """The value that a document such as `{"$oid": ...}` stands for, or else the document."""
    try:
        if len(tagged) == 1:  # Ids and dates are common, and PyMongo's hook is slow.
            if type(text := tagged.get("$oid")) is str:
                return ObjectId(text)
            if type(text := tagged.get("$date")) is str:
                return as_bson_scalar(datetime.fromisoformat(text))
        if "$ref" in tagged or ("$regex" in tagged and set(tagged) != {"$regex", "$options"}):
            return tagged
        value = json_util.object_hook(tagged, _OPTIONS)
        return value if value is tagged else as_bson_scalar(value)
    except MALFORMED as error:
        raise ValueError(f"{brief(tagged)} is not Extended JSON: {error}") from None


def dumps(value: object, exact: bool = False, indent: int | None = None) -> str:
    """Relaxed Extended JSON. With `exact`, it reads back with the same types, or is refused."""
    if indent is None:
        return "".join(_ON_ONE_LINE(_jsonable(value, exact), 0))
    return json.dumps(_jsonable(value, exact), ensure_ascii=False, indent=indent)


def _jsonable(value: object, exact: bool) -> object:
    if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, _DOCUMENTS):
        fields = value.as_doc() if isinstance(value, DBRef) else value
        if exact and any(name[:1] == "$" for name in fields) and _looks_tagged(dict(fields)):
            raise refusal(f"JSON would read {brief(fields)} back as another type; export as BSON")
        return {str(name): _jsonable(fields[name], exact) for name in fields}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [_jsonable(item, exact) for item in items]
    if exact and isinstance(value, Int64):
        return {"$numberLong": str(int(value))}
    try:
        scalar = as_bson_scalar(value)
    except TypeError:
        raise refusal(f"JSON cannot hold {brief(value)}; change it in finalize") from None
    if isinstance(scalar, Decimal):
        scalar = as_decimal128(scalar)
    return scalar if type(scalar) in _PLAIN else json_util.default(scalar, _OPTIONS)


def _looks_tagged(fields: dict[str, object]) -> bool:
    try:
        return revive(fields) is not fields
    except ValueError:
        return True
