"""A collection in a database file: what it adds to reading is writes and indexes."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NoReturn, TypeVar, Unpack

import pymongo.collection
from pymongo import IndexModel, WriteConcern
from pymongo.read_concern import ReadConcern
from pymongo.results import (
    BulkWriteResult,
    DeleteResult,
    InsertManyResult,
    InsertOneResult,
    UpdateResult,
)

from docstore.client.collection import ReadableCollection
from docstore.client.cursors import CommandCursor
from docstore.client.options import Hints, IndexOptions, QueryHints, checked
from docstore.client.preferences import Codecs, Mode, Preferences, refuse_pymongos
from docstore.client.sessions import ClientSession
from docstore.execution import queries
from docstore.execution.arguments import ProjectionSpec, SortSpec, Spec, collection_name
from docstore.execution.writes import bulk, changes
from docstore.execution.writes.changes import Change
from docstore.execution.writes.indexes import create_indexes, drop_indexes
from docstore.language.values import Doc
from docstore.store.stored_collection import Stored

if TYPE_CHECKING:
    from docstore.client.embedded_database import Database

UpdateSpec = Spec | Sequence[Spec]
Result = TypeVar(
    "Result", InsertOneResult, InsertManyResult, UpdateResult, DeleteResult, BulkWriteResult
)
_RETIRED = {
    "insert": "insert_many",
    "save": "replace_one",
    "update": "update_many",
    "remove": "delete_many",
    "count": "count_documents",
    "group": "aggregate",
    "find_and_modify": "find_one_and_update",
    "ensure_index": "create_index",
    "collection_names": "list_collection_names",
}


class Collection(Preferences, ReadableCollection):
    """A collection in an embedded database. Each call that writes is one transaction."""

    database: "Database"

    def __init__(self, database: "Database", stored: Stored) -> None:
        super().__init__(stored, javascript=database.client._runs_javascript)
        self.database, self._stored = database, stored

    def _target(self) -> Stored:
        return self._stored

    def _joining(self, session: object) -> AbstractContextManager[None]:
        return self.database._joining(session)

    def _reported(self, result: Result) -> Result:
        """With `w=0`, PyMongo's results have no counts, and mappers then return None."""
        if self.write_concern.acknowledged:
            return result
        match result:
            case InsertOneResult():
                return type(result)(result.inserted_id, acknowledged=False)
            case InsertManyResult():
                return type(result)(result.inserted_ids, acknowledged=False)
        return type(result)({}, acknowledged=False)

    def with_options(
        self,
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
    ) -> "Collection":
        """Return the same collection with other options.

        >>> from bson import CodecOptions
        >>> db.orders.with_options(CodecOptions(tz_aware=True)).codec_options.tz_aware
        True
        """
        twin = Collection(self.database, self._stored)
        twin._inherit(self, codec_options, read_preference, write_concern, read_concern)
        return twin

    @checked
    def options(self, **hints: Unpack[Hints]) -> Doc:
        """Return the options that the collection was created with, of which a file has none.

        >>> db.orders.options()
        {}
        """
        return {}

    @property
    def full_name(self) -> str:
        """The database's name and the collection's, joined by a dot.

        >>> with docstore.connect("shop.db") as shop:
        ...     shop.orders.full_name
        'shop.orders'
        """
        return f"{self.database.name}.{self.name}"

    @checked
    def estimated_document_count(self, **hints: Unpack[QueryHints]) -> int:
        """Return the number of documents without reading them. Here the number is exact.

        >>> db.orders.estimated_document_count()
        3
        """
        return self._stored.count()

    @checked
    def insert_one(self, document: Spec, **hints: Unpack[Hints]) -> InsertOneResult:
        """Insert a document. If it has no `_id`, an ObjectId is added to it.

        >>> db.orders.insert_one({"_id": 4, "status": "A"}).inserted_id
        4
        """
        return self._reported(changes.insert_one(self._stored, document, self._codec))

    @checked
    def insert_many(
        self, documents: Iterable[Spec], ordered: bool = True, **hints: Unpack[Hints]
    ) -> InsertManyResult:
        """Insert the documents of any iterable. If `ordered`, stop at the first that is refused.

        >>> db.orders.insert_many({"_id": n} for n in range(4, 7)).inserted_ids
        [4, 5, 6]
        """
        return self._reported(bulk.insert_many(self._stored, documents, ordered, self._codec))

    @checked
    def bulk_write(
        self,
        requests: Iterable[object],
        ordered: bool = True,
        *,
        let: Spec | None = None,
        **hints: Unpack[Hints],
    ) -> BulkWriteResult:
        """Run PyMongo's `InsertOne`, `UpdateOne` and other requests, in order.

        >>> from pymongo import DeleteMany, InsertOne
        >>> result = db.orders.bulk_write([DeleteMany({"status": "A"}), InsertOne({"_id": 1})])
        >>> result.deleted_count, result.inserted_count
        (2, 1)
        """
        return self._reported(
            bulk.bulk_write(self._stored, requests, ordered, let, self._codec, self._permit())
        )

    @checked
    def update_one(
        self,
        filter: Spec,
        update: UpdateSpec,
        upsert: bool = False,
        *,
        array_filters: Sequence[Spec] | None = None,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> UpdateResult:
        """Apply update operators, or a pipeline, to the first document that matches `filter`.

        With `upsert`, insert a document if none matches.

        >>> db.orders.update_one({"status": "A"}, {"$set": {"status": "B"}}).modified_count
        1
        """
        change = Change(filter, update, upsert, array_filters, sort, let, permit=self._permit())
        return self._reported(changes.update(self._stored, change, self._codec))

    @checked
    def update_many(
        self,
        filter: Spec,
        update: UpdateSpec,
        upsert: bool = False,
        array_filters: Sequence[Spec] | None = None,
        *,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> UpdateResult:
        """Update every document that matches `filter`, as `update_one` does the first.

        >>> db.orders.update_many({"items.sku": "tea"}, {"$inc": {"items.$.qty": 1}}).modified_count
        2
        """
        change = Change(
            filter, update, upsert, array_filters, let=let, is_many=True, permit=self._permit()
        )
        return self._reported(changes.update(self._stored, change, self._codec))

    @checked
    def replace_one(
        self,
        filter: Spec,
        replacement: Spec,
        upsert: bool = False,
        *,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> UpdateResult:
        """Replace all but the `_id` of the first document that matches `filter`.

        >>> _ = db.orders.replace_one({"status": "B"}, {"status": "void"})
        >>> db.orders.find_one(3)
        {'_id': 3, 'status': 'void'}
        """
        change = Change(
            filter,
            replacement=replacement,
            upsert=upsert,
            sort=sort,
            let=let,
            permit=self._permit(),
        )
        return self._reported(changes.update(self._stored, change, self._codec))

    @checked
    def delete_one(
        self, filter: Spec, *, let: Spec | None = None, **hints: Unpack[QueryHints]
    ) -> DeleteResult:
        """Delete the first document that matches `filter`.

        >>> db.orders.delete_one({"status": "A"}).deleted_count
        1
        """
        change = Change(filter, let=let, permit=self._permit())
        return self._reported(changes.delete(self._stored, change, self._codec))

    @checked
    def delete_many(
        self, filter: Spec, *, let: Spec | None = None, **hints: Unpack[QueryHints]
    ) -> DeleteResult:
        """Delete every document that matches `filter`.

        >>> db.orders.delete_many({"status": "A"}).deleted_count
        2
        """
        change = Change(filter, is_many=True, let=let, permit=self._permit())
        return self._reported(changes.delete(self._stored, change, self._codec))

    @checked
    def find_one_and_update(
        self,
        filter: Spec,
        update: UpdateSpec,
        projection: ProjectionSpec | None = None,
        sort: SortSpec | None = None,
        upsert: bool = False,
        return_document: bool = False,
        *,
        array_filters: Sequence[Spec] | None = None,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> Doc | None:
        """Update the first match, and return it as it was, or as it now is if `return_document`.

        >>> db.serials.find_one_and_update(
        ...     {"_id": "orders"}, {"$inc": {"last": 1}}, upsert=True, return_document=True
        ... )
        {'_id': 'orders', 'last': 1}
        """
        change = Change(filter, update, upsert, array_filters, sort, let, permit=self._permit())
        return changes.find_and_modify(
            self._stored, change, self._codec, projection, return_document
        )

    @checked
    def find_one_and_replace(
        self,
        filter: Spec,
        replacement: Spec,
        projection: ProjectionSpec | None = None,
        sort: SortSpec | None = None,
        upsert: bool = False,
        return_document: bool = False,
        *,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> Doc | None:
        """Replace the first match, and return it as it was, or as it now is if `return_document`.

        >>> db.orders.find_one_and_replace({"_id": 3}, {"status": "void"}, ["status"])
        {'_id': 3, 'status': 'B'}
        """
        change = Change(
            filter,
            replacement=replacement,
            upsert=upsert,
            sort=sort,
            let=let,
            permit=self._permit(),
        )
        return changes.find_and_modify(
            self._stored, change, self._codec, projection, return_document
        )

    @checked
    def find_one_and_delete(
        self,
        filter: Spec,
        projection: ProjectionSpec | None = None,
        sort: SortSpec | None = None,
        *,
        let: Spec | None = None,
        **hints: Unpack[QueryHints],
    ) -> Doc | None:
        """Delete the first match, and return it.

        >>> db.orders.find_one_and_delete({"status": "A"}, ["status"], sort={"_id": -1})
        {'_id': 2, 'status': 'A'}
        """
        change = Change(filter, sort=sort, let=let, permit=self._permit())
        return changes.find_and_modify(
            self._stored, change, self._codec, projection, is_after=False
        )

    @checked
    def create_index(
        self,
        keys: SortSpec,
        session: ClientSession | None = None,
        comment: object = None,
        **options: Unpack[IndexOptions],
    ) -> str:
        """Index one field, or a list of `(field, direction)`, and return the index's name.

        >>> db.orders.create_index([("status", 1), ("_id", -1)], unique=True)
        'status_1__id_-1'
        """
        return self.create_indexes([IndexModel(keys, **options)], session=session)[0]

    @checked
    def create_indexes(self, indexes: Sequence[IndexModel], **hints: Unpack[Hints]) -> list[str]:
        """Create all of these indexes or none of them, and return their names.

        >>> from pymongo import IndexModel
        >>> db.orders.create_indexes([IndexModel("status"), IndexModel("items.sku", name="skus")])
        ['status_1', 'skus']
        """
        return create_indexes(self._stored, indexes)

    @checked
    def drop_index(self, index_or_name: SortSpec, **hints: Unpack[Hints]) -> None:
        """Remove the index with this name, or with this list of `(field, direction)`.

        >>> db.orders.drop_index(db.orders.create_index("status"))
        >>> list(db.orders.index_information())
        ['_id_']
        """
        drop_indexes(self._stored, index_or_name)

    @checked
    def drop_indexes(self, **hints: Unpack[Hints]) -> None:
        """Remove every index but the one on `_id`.

        >>> _ = db.orders.create_index("status")
        >>> db.orders.drop_indexes()
        >>> list(db.orders.index_information())
        ['_id_']
        """
        self.drop_index("*")

    @checked
    def list_indexes(self, **hints: Unpack[Hints]) -> CommandCursor:
        """Return a cursor over the definitions of the indexes.

        >>> db.orders.list_indexes().to_list()
        [{'v': 2, 'key': {'_id': 1}, 'name': '_id_'}]
        """
        return CommandCursor(queries.index_definitions(self._stored))

    @checked
    def index_information(self, **hints: Unpack[Hints]) -> dict[str, Doc]:
        """Return the definitions of the indexes, by name.

        >>> db.orders.index_information()
        {'_id_': {'v': 2, 'key': [('_id', 1)]}}
        """
        specs = self.list_indexes()
        return {spec.pop("name"): spec | {"key": list(spec["key"].items())} for spec in specs}

    @checked
    def rename(
        self, new_name: str, *, dropTarget: bool = False, **hints: Unpack[Hints]
    ) -> dict[str, float]:
        """Rename the collection. With `dropTarget`, it replaces one that has the new name.

        >>> _ = db.orders.rename("sales")
        >>> db.list_collection_names()
        ['sales']
        """
        self._stored.rename(collection_name(new_name), dropTarget)
        return {"ok": 1.0}

    @checked
    def drop(self, **hints: Unpack[Hints]) -> None:
        """Remove the collection with its indexes, if it exists.

        >>> db.orders.drop()
        >>> db.list_collection_names()
        []
        """
        self._stored.drop()

    __iter__ = None

    def __getitem__(self, name: str) -> "Collection":
        inner = self.database[f"{self.name}.{name}"]
        inner._inherit(self)
        return inner

    def __getattr__(self, name: str) -> "Collection":
        if name.startswith("_"):
            raise AttributeError(f"for a collection named so, write collection[{name!r}]")
        refuse_pymongos(pymongo.collection.Collection, name)
        return self[name]

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        method = self.name.rpartition(".")[2]
        if method in _RETIRED:
            raise TypeError(f"{method}() was removed in PyMongo 4; use {_RETIRED[method]}()")
        raise TypeError(f"the embedded store has no method {method}(); check its spelling")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and self._stored == other._stored

    def __hash__(self) -> int:
        return hash(self._stored)

    def __repr__(self) -> str:
        return f"Collection({self.database!r}, {self.name!r})"
