"""The few operations in which mongomock has to be treated differently from a server."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import ReadPreference, WriteConcern
from pymongo.collection import Collection
from pymongo.read_concern import ReadConcern

from docstore.backends.mongodb.failures import retried
from docstore.language.values import Doc
from mapreduce.data.encoding import encode_as_is
from mapreduce.native import plain, read_bson, split_bson

MongoCollection = Collection[Doc]
"""PyMongo's collection, or mongomock's, which has the same methods."""

EXACT: bson.CodecOptions[Doc] = bson.CodecOptions(
    datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)
"""Decodes any stored value, and encodes it back unchanged."""
LOCAL = ReadConcern("local")
"""The one read concern that every command takes, and that sees every write."""


def ask(collection: MongoCollection, command: str, value: object = 1, **options: Any) -> Doc:
    """Run a command that only reads, on the members that `collection` is read from."""
    options = {"codec_options": EXACT, "read_preference": collection.read_preference, **options}
    reply: Doc = retried(lambda: collection.database.command(command, value, **options))
    return reply


def concern_of(collection: MongoCollection) -> Doc:
    """A command's write concern, which PyMongo adds only to the commands that it builds itself."""
    concern = collection.write_concern
    return {} if concern.is_server_default else {"writeConcern": concern.document}


class Server:
    def describe(self, collection: MongoCollection) -> Doc | None:
        """What `listCollections` says, or None if there is no such collection."""
        # PyMongo's list_collections would wait for a primary.
        reply = ask(collection, "listCollections", filter={"name": collection.name})
        return next(iter(reply["cursor"]["firstBatch"]), None)

    def exists(self, collection: MongoCollection) -> bool:
        return self.describe(collection) is not None

    def options(self, collection: MongoCollection) -> Doc:
        return dict((self.describe(collection) or {}).get("options", {}))

    def uuid(self, collection: MongoCollection) -> object:
        """The server's id for this collection, which no other of the same name has had."""
        return (self.describe(collection) or {}).get("info", {}).get("uuid")

    def for_writing(self, collection: MongoCollection) -> MongoCollection:
        """The same collection, with every write confirmed and every read up to date."""
        concern = collection.write_concern
        confirmed = concern if concern.acknowledged else WriteConcern(w=1)
        database = collection.database.with_options(EXACT, ReadPreference.PRIMARY, confirmed, LOCAL)
        return database[collection.name]

    def read(
        self, collection: MongoCollection, *arguments: object, **options: object
    ) -> Iterator[bytes]:
        with collection.find_raw_batches(*arguments, **options) as batches:
            yield from map(bytes, cast(Iterator[memoryview], batches))  # PyMongo's type is wrong.

    def read_all(self, collection: MongoCollection, *arguments: object, **options: object) -> bytes:
        return retried(lambda: b"".join(self.read(collection, *arguments, **options)))

    def documents(self, data: bytes) -> Sequence[Doc | RawBSONDocument]:
        """Encoded documents, as `insert_many` takes them."""
        return list(map(RawBSONDocument, split_bson(data)))

    def create(self, collection: MongoCollection, **options: Any) -> None:
        collection.database.create_collection(collection.name, check_exists=False, **options)

    def create_index(self, collection: MongoCollection, index: Doc) -> None:
        """Create an index from what `listIndexes` says of one."""
        collection.database.command(
            "createIndexes", collection.name, indexes=[index], **concern_of(collection)
        )

    def drop(self, collection: MongoCollection, uuid: object) -> None:
        """Drop this very collection, and never a later one of its name."""
        collection.database.command(
            "drop", collection.name, collectionUUID=uuid, **concern_of(collection)
        )


class Mock(Server):
    def describe(self, collection: MongoCollection) -> Doc | None:
        return {} if collection.name in collection.database.list_collection_names() else None

    def for_writing(self, collection: MongoCollection) -> MongoCollection:
        return collection

    def read(
        self, collection: MongoCollection, *arguments: object, **options: object
    ) -> Iterator[bytes]:
        return map(encode_as_is, collection.find(*arguments, **options))

    def documents(self, data: bytes) -> Sequence[Doc | RawBSONDocument]:
        return list(plain(read_bson(data)))

    def create(self, collection: MongoCollection, **options: object) -> None:
        collection.database.create_collection(collection.name)

    def create_index(self, collection: MongoCollection, index: Doc) -> None:
        options = {name: index[name] for name in index if name not in ("key", "v", "collation")}
        collection.create_index(list(index["key"].items()), **options)

    def drop(self, collection: MongoCollection, uuid: object) -> None:
        collection.drop()


def is_real(collection: object) -> bool:
    return isinstance(collection, Collection)


def dialect_of(collection: MongoCollection) -> Server:
    return Server() if is_real(collection) else Mock()
