"""A database in one file, and its collections."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar, Unpack

import pymongo.collection
import pymongo.database
from bson import DBRef
from pymongo import IndexModel, WriteConcern
from pymongo.errors import CollectionInvalid, OperationFailure
from pymongo.read_concern import ReadConcern
from pymongo.results import (
    BulkWriteResult,
    DeleteResult,
    InsertManyResult,
    InsertOneResult,
    UpdateResult,
)

from docstore.client.collection import (
    BaseDatabase,
    ReadableCollection,
    command_document,
    is_map_reduce,
    map_reduce_command,
)
from docstore.client.commands import run_command
from docstore.client.cursors import CommandCursor
from docstore.client.options import Hints, IndexOptions, QueryHints, checked
from docstore.client.preferences import Codecs, Mode, Preferences, check_concern, refuse_pymongos
from docstore.client.sessions import ClientSession
from docstore.execution import queries
from docstore.execution.arguments import (
    ProjectionSpec,
    SortSpec,
    Spec,
    collection_name,
    mapping,
    query_specification,
)
from docstore.execution.writes import bulk, changes
from docstore.execution.writes.changes import Change
from docstore.language.values import Doc
from docstore.store.interrupts import contextmanager
from docstore.store.store import Store
from docstore.store.stored_collection import Stored
from mapreduce.errors import brief
from mapreduce.errors.tracebacks import warn_caller

if TYPE_CHECKING:
    from docstore.client.clients import MongoClient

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


class Database(Preferences, BaseDatabase):
    """An embedded database, from `connect` or a client. `db.orders` is its collection "orders"."""

    def __init__(self, client: "MongoClient", name: str, owns_client: bool = False) -> None:
        self.client, self.name, self._owns_client = client, name, owns_client

    @property
    def _store(self) -> Store:
        return self.client._stores.open(self.name)

    def _joining(self, session: object) -> AbstractContextManager[None]:
        return self.client._joining(session, self._store)

    def get_collection(
        self,
        name: str,
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
    ) -> "Collection":
        """Return the collection of this name, which is created when it is first written to.

        >>> db.get_collection("orders") == db["orders"] == db.orders
        True
        """
        collection = Collection(self, Stored(self._store, collection_name(name)))
        collection._inherit(self, codec_options, read_preference, write_concern, read_concern)
        return collection

    def with_options(
        self,
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
    ) -> "Database":
        """Return the same database with other options, which its collections inherit.

        >>> from bson import SON, CodecOptions
        >>> type(db.with_options(CodecOptions(SON)).orders.find_one()).__name__
        'SON'
        """
        twin = Database(self.client, self.name, self._owns_client)
        twin._inherit(self, codec_options, read_preference, write_concern, read_concern)
        return twin

    def get_sibling_db(self, name: str) -> "Database":
        """Return another database of the same client. A file that `connect` opened has none.

        >>> docstore.MongoClient().shop.get_sibling_db("archive").name
        'archive'
        """
        return self.client[name]

    @checked
    def create_collection(
        self,
        name: str,
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
        *,
        check_exists: bool = True,
        **hints: Unpack[Hints],
    ) -> "Collection":
        """Create an empty collection. Capped collections, views and validators need a server.

        >>> db.create_collection("returns").name in db.list_collection_names()
        True
        """
        new = self.get_collection(name, codec_options, read_preference, write_concern, read_concern)
        with self.transaction():
            if check_exists and new._stored.exists():
                raise CollectionInvalid(f"collection {name} already exists")
            new.create_indexes([])
        return new

    @checked
    def list_collections(
        self, *, filter: Spec | None = None, **hints: Unpack[Hints]
    ) -> CommandCursor:
        """Return a cursor over the descriptions of the collections that match `filter`.

        >>> db.list_collections().to_list()
        [{'name': 'orders', 'type': 'collection', 'options': {}}]
        """
        names, matches = (
            self._store.collection_names(),
            query_specification(filter).compiled().matches,
        )
        described = ({"name": name, "type": "collection", "options": {}} for name in names)
        return CommandCursor(each for each in described if matches(each))

    @checked
    def list_collection_names(
        self, *, filter: Spec | None = None, **hints: Unpack[Hints]
    ) -> list[str]:
        """Return the names of the collections, in order.

        >>> db.list_collection_names(filter={"name": {"$regex": "^ord"}})
        ['orders']
        """
        return [each["name"] for each in self.list_collections(filter=filter)]

    @checked
    def dereference(self, dbref: DBRef, **hints: Unpack[QueryHints]) -> Doc | None:
        """Return the document that a `DBRef` points to, or None.

        >>> from bson import DBRef
        >>> db.dereference(DBRef("orders", 3))["status"]
        'B'
        """
        if not isinstance(dbref, DBRef):
            raise TypeError(f"dereference takes a DBRef, not {brief(dbref)}")
        if dbref.database not in (None, self.name):
            raise ValueError(f"this DBRef is into {dbref.database!r}; dereference it there")
        return self[dbref.collection].find_one({"_id": {"$eq": dbref.id}})

    @checked
    def drop_collection(
        self, name_or_collection: "str | Collection", **hints: Unpack[Hints]
    ) -> None:
        """Remove a collection with its indexes, if it exists.

        >>> db.drop_collection("orders")
        >>> db.list_collection_names()
        []
        """
        named = name_or_collection
        self[named if isinstance(named, str) else named.name].drop()

    def command(
        self,
        command: str | Spec,
        value: object = 1,
        check: bool = True,
        allowable_errors: Sequence[str | int] | None = None,
        read_preference: Mode = None,
        codec_options: Codecs = None,
        session: ClientSession | None = None,
        **fields: object,
    ) -> Doc:
        """Run `mapReduce`, or an everyday command such as `ping`, `count` or `collStats`.

        >>> db.command("mapReduce", "orders", map=by_sku, reduce=add_up, out="totals")
        {'result': 'totals', 'ok': 1.0}
        >>> db.command("count", "orders", query={"status": "A"})
        {'n': 2, 'ok': 1.0}
        """
        own = self.with_options(codec_options)
        spec = command_document(command, value, fields)
        spec.pop("readConcern", None)
        check_concern(WriteConcern(**mapping("writeConcern", spec.pop("writeConcern", None))))
        try:
            with nullcontext() if session is None else self._joining(session):
                return (map_reduce_command if is_map_reduce(spec) else run_command)(own, spec)
        except OperationFailure as error:
            if check and error.code not in (allowable_errors or ()):
                raise
            return {"ok": 0.0, "errmsg": str(error), "code": error.code}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the writes of a `with` block together, or none of them if the block raises.

        >>> with db.transaction():
        ...     _ = db.archive.insert_one(db.orders.find_one_and_delete({"_id": 3}))
        >>> db.orders.distinct("_id"), db.archive.distinct("_id")
        ([1, 2], [3])
        """
        with self._store.writing(is_joinable=True) as level:
            before = level.connection.total_changes
            try:
                yield
            except GeneratorExit:  # Python hides this exception, so only a warning tells the user.
                if level.is_open and level.connection.total_changes > before:
                    message = "a generator was closed within its transaction, which was undone"
                    warn_caller(f"{message} with every write made since it began", RuntimeWarning)
                raise

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy one moment of the database to a new file, while others go on writing.

        >>> db.backup("copy.db")
        >>> with docstore.connect("copy.db") as copy:
        ...     copy.orders.count_documents({})
        3
        """
        self._store.backup(Path(path).expanduser())

    def close(self) -> None:
        """Close the file that `connect` opened, and delete it if it is temporary.

        A `with` block does this at its end. A client's database stays open until the client closes.

        >>> db.close()
        >>> db.orders.find_one()
        Traceback (most recent call last):
        pymongo.errors.InvalidOperation: ...closed...
        """
        if self._owns_client:
            self.client.close()

    __getitem__ = get_collection
    __iter__ = None

    def __getattr__(self, name: str) -> "Collection":
        if name.startswith("_"):
            raise AttributeError(f"for a collection named {name}, write db[{name!r}]")
        refuse_pymongos(pymongo.database.Database, name)
        return self[name]

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"a client has no method {self.name}(), nor has PyMongo 4's")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Database) and (self.client, self.name) == (
            other.client,
            other.name,
        )

    def __hash__(self) -> int:
        return hash((self.client, self.name))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a database cannot be pickled")

    def __repr__(self) -> str:
        if self._owns_client:
            return f"Database({str(self._store.path)!r})"
        return f"Database({self.client!r}, {self.name!r})"


class Collection(Preferences, ReadableCollection):
    """A collection in an embedded database. Each call that writes is one transaction."""

    database: Database

    def __init__(self, database: Database, stored: Stored) -> None:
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
        return changes.create_indexes(self._stored, indexes)

    @checked
    def drop_index(self, index_or_name: SortSpec, **hints: Unpack[Hints]) -> None:
        """Remove the index with this name, or with this list of `(field, direction)`.

        >>> db.orders.drop_index(db.orders.create_index("status"))
        >>> list(db.orders.index_information())
        ['_id_']
        """
        changes.drop_indexes(self._stored, index_or_name)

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
            raise AttributeError(f"for a collection named so, write db[{name!r}]")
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
