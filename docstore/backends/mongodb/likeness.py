"""Collections that refuse what a target would refuse."""

from collections.abc import Iterable, Mapping
from typing import Any

from pymongo.errors import OperationFailure

from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import retried
from mapreduce.errors import codes

Index = Mapping[str, Any]

IDENTITY_RULES = ("collation", "clusteredIndex")
VALIDATION_RULES = ("validator", "validationAction", "validationLevel")
# These refuse no document. An expiry would delete staged ones, and version 1 has no collation.
_LEFT_OUT = ("expireAfterSeconds", "background", "storageEngine", "ns", "v")


def create_like(collection: Any, model: Any, rules: Iterable[str]) -> None:
    dialect = dialect_of(model)
    options = dialect.options(model)
    dialect.create(collection, **{rule: options[rule] for rule in rules if rule in options})


def secondary_indexes(collection: Any) -> list[Index]:
    indexes = retried(lambda: list(collection.list_indexes()))
    return [each for each in indexes if each["name"] != "_id_" and not each.get("clustered")]


def is_unique(index: Index) -> bool:
    return bool(index.get("unique") or index.get("prepareUnique"))


def copy_index(index: Index, collection: Any) -> None:
    # An index that lists no collation has the simple one, and a new one would inherit.
    copy = {"collation": {"locale": "simple"}, **index}
    copy = {name: copy[name] for name in copy if name not in _LEFT_OUT}
    try:
        dialect_of(collection).create_index(collection, copy)
    except OperationFailure as error:
        if error.code != codes.API_STRICT_ERROR:
            raise
        # The strict Stable API makes no sparse index, but a partial one can hold the same
        # documents. It has nothing to stand in for a text index.
        if "sparse" in copy:
            if copy.pop("sparse"):
                present = [{field: {"$exists": True}} for field in copy["key"]]
                copy["partialFilterExpression"] = {"$or": present}
            copy_index(copy, collection)
