"""Tell whether a source is still the one that a job began to read."""

from collections.abc import Iterator

import bson

from docstore.backends.mongodb.dialects import EXACT, MongoCollection, dialect_of
from docstore.language.values import Doc
from mapreduce.errors import codes, refusal

_FIELD_NAMING_A_COLLECTION = {"$lookup": "from", "$graphLookup": "from", "$unionWith": "coll"}


class Identity:
    """For the source and all that it draws on: a UUID, a view's definition, or None if missing."""

    def __init__(self, collection: MongoCollection) -> None:
        self._marks: dict[str, bytes | None] = {}
        names = [collection.name]
        while names:
            if (name := names.pop()) not in self._marks:
                described = _describe(collection, name)
                self._marks[name] = _mark(described)
                names += _drawn_on(described or {})

    def check(self, collection: MongoCollection) -> None:
        for name, mark in self._marks.items():
            if _mark(_describe(collection, name)) != mark:
                raise refusal(
                    f"{name!r} was dropped, renamed or replaced while the job read it, so the job "
                    "wrote nothing; run it again",
                    codes.COLLECTION_UUID_MISMATCH,
                )


def _describe(beside: MongoCollection, name: str) -> Doc | None:
    collection = beside.database.get_collection(name, read_preference=beside.read_preference)
    return dialect_of(beside).describe(collection)


def _mark(described: Doc | None) -> bytes | None:
    if described is None:
        return None
    definition = described["options"] if described.get("type") == "view" else None
    uuid = described.get("info", {}).get("uuid")
    return bson.encode({"uuid": uuid, "definition": definition}, codec_options=EXACT)


def _drawn_on(described: Doc) -> list[str]:
    match described.get("type"):
        case "view":
            return [described["options"]["viewOn"], *_joined(described["options"]["pipeline"])]
        case "timeseries":
            return [f"system.buckets.{described['name']}"]
    return []


def _joined(part: object) -> Iterator[str]:
    """The collections that a pipeline reads besides its own, at any depth."""
    if isinstance(part, list):
        for each in part:
            yield from _joined(each)
    elif isinstance(part, dict):
        for key, operand in part.items():
            if field := _FIELD_NAMING_A_COLLECTION.get(key):
                name = operand.get(field) if isinstance(operand, dict) else operand
                if isinstance(name, str):
                    yield name
            yield from _joined(operand)
