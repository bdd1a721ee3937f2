"""What may be an `_id`."""

import re
from collections.abc import Mapping

from bson import ObjectId, Regex


def id_fault(value: object) -> str | None:
    """Why a server would refuse `value` as an `_id`, if it would."""
    if type(value) in (ObjectId, str, int):
        return None
    if isinstance(value, (list, tuple)):
        return "an _id cannot be an array; put it in a document, such as {'a': ..., 'b': ...}"
    if isinstance(value, (Regex, re.Pattern)):
        return "an _id cannot be a regular expression; use its pattern"
    if name := _dollar_name(value):
        return f"an _id cannot hold a field named {name!r}; leave out the '$'"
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
