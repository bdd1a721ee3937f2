"""The few operations in which mongomock must go another way than a server."""

from collections.abc import Iterator, Mapping
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import ReadPreference, WriteConcern
from pymongo.collection import Collection

from mapreduce.encoding import encode_as_is
from mapreduce.native import plain, read_bson, split_bson

EXACT: bson.CodecOptions[Any] = bson.CodecOptions(
    datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)
"""Decodes any stored value, and encodes it back unchanged."""


class Server:
    def describe(self, collection: Any) -> Mapping[str, Any] | None:
        """What `listCollections` says, or None if there is no such collection."""
        found = collection.database.list_collections(filter={"name": collection.name})
        described: Mapping[str, Any] | None = next(found, None)
        return described

    def options(self, collection: Any) -> Mapping[str, Any]:
        options: Mapping[str, Any] = (self.describe(collection) or {}).get("options", {})
        return options

    def for_writing(self, collection: Any) -> Any:
        """The same collection, with every write confirmed and every read up to date."""
        concern = collection.write_concern
        database = collection.database.with_options(
            EXACT, ReadPreference.PRIMARY, concern if concern.acknowledged else WriteConcern(w=1)
        )
        return database[collection.name]

    def read(self, collection: Any, *arguments: Any, **options: Any) -> Iterator[bytes]:
        with collection.find_raw_batches(*arguments, **options) as batches:
            yield from map(bytes, batches)

    def create_like(self, collection: Any, model: Any) -> None:
        """Create a collection that accepts and tells apart the same documents as `model`."""
        options = self.options(model)
        rules = ("validator", "validationAction", "validationLevel", "collation")
        collection.database.create_collection(
            collection.name, check_exists=False, **{k: options[k] for k in rules if k in options}
        )

    def insert(self, collection: Any, data: bytes) -> None:
        collection.insert_many(map(RawBSONDocument, split_bson(data)))

    def replace(self, target: Any, source: Any) -> None:
        # Unlike a rename, $out keeps the target's indexes and validator.
        source.aggregate([{"$out": target.name}])

    def merge(self, target: Any, source: Any, only: Mapping[str, Any] | None = None) -> None:
        # Left out, `on` would add a shard key; named, a clustered collection refuses it.
        on = {} if "clusteredIndex" in self.options(target) else {"on": "_id"}
        merge = {"$merge": {"into": target.name, "whenMatched": "replace", **on}}
        source.aggregate([{"$match": only or {"_id": {"$ne": None}}}, merge])
        if not only and (null := source.find_one({"_id": None})):  # $merge refuses this one.
            target.replace_one({"_id": None}, null, upsert=True)

    def try_merging(self, target: Any, source: Any) -> None:
        """Merge nothing, which the server refuses whenever it would refuse any merge."""
        self.merge(target, source, {"_id": {"$in": []}})


class Mock(Server):
    def describe(self, collection: Any) -> Mapping[str, Any] | None:
        return {} if collection.name in collection.database.list_collection_names() else None

    def for_writing(self, collection: Any) -> Any:
        return collection

    def read(self, collection: Any, *arguments: Any, **options: Any) -> Iterator[bytes]:
        return map(encode_as_is, collection.find(*arguments, **options))

    def create_like(self, collection: Any, model: Any) -> None:
        collection.database.create_collection(collection.name)

    def insert(self, collection: Any, data: bytes) -> None:
        collection.insert_many(plain(read_bson(data)))

    def replace(self, target: Any, source: Any) -> None:
        target.delete_many({})
        for document in source.find():
            target.insert_one(document)

    def merge(self, target: Any, source: Any, only: Mapping[str, Any] | None = None) -> None:
        for document in source.find(only):
            target.replace_one({"_id": document["_id"]}, document, upsert=True)


def dialect_of(collection: Any) -> Server:
    return Server() if isinstance(collection, Collection) else Mock()
