"""A database in one file, and its collections."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn, Unpack

from pymongo import IndexModel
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
    is_map_reduce,
    map_reduce_command,
)
from docstore.client.cursors import CommandCursor
from docstore.client.options import Hints, IndexOptions, checked
from docstore.execution import queries
from docstore.execution.arguments import ProjectionSpec, SortSpec, Spec, collection_name
from docstore.execution.writes import bulk, changes
from docstore.execution.writes.changes import Change
from docstore.language.values import Doc
from docstore.store.interrupts import contextmanager
from docstore.store.store import Store
from docstore.store.stored_collection import Stored
from mapreduce.errors import brief, codes, refusal
from mapreduce.errors.tracebacks import warn_caller

UpdateSpec = Spec | Sequence[Spec]


class Database(BaseDatabase):
    """An embedded database, which `connect` opens. `db.orders` is its collection "orders"."""

    def __init__(self, store: Store) -> None:
        self._store, self.name = store, store.path.stem

    def get_collection(self, name: str) -> "Collection":
        """Return the collection of this name, which is created when it is first written to.

        >>> db.get_collection("orders") == db["orders"] == db.orders
        True
        """
        return Collection(self, Stored(self._store, collection_name(name)))

    def get_sibling_db(self, name: str) -> NoReturn:
        """Raise, because only a server holds several databases.

        >>> db.get_sibling_db("archive")
        Traceback (most recent call last):
        pymongo.errors.OperationFailure: a file holds one database; use docstore.connect() to ...
        """
        raise refusal(f"a file holds one database; use docstore.connect() to open {name!r}")

    @checked
    def list_collection_names(self, **hints: Unpack[Hints]) -> list[str]:
        """Return the names of the collections, in order.

        >>> db.list_collection_names()
        ['orders']
        """
        return self._store.collection_names()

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

    def command(self, command: str | Spec, value: object = 1, **fields: object) -> Doc:
        """Run the `mapReduce` command, which is the only one that a file has.

        >>> db.command("mapReduce", "orders", map=by_sku, reduce=add_up, out="totals")
        {'result': 'totals', 'ok': 1.0}
        """
        if not is_map_reduce(command):
            raise refusal(
                f"no such command here: {brief(command)}; only mapReduce is one",
                codes.COMMAND_NOT_FOUND,
            )
        return map_reduce_command(self, command, value, fields)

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
        """Close the file, and delete it if it is temporary. A `with` block does this at its end.

        >>> db.close()
        >>> db.orders.find_one()
        Traceback (most recent call last):
        pymongo.errors.InvalidOperation: ...closed...
        """
        self._store.close()

    __getitem__ = get_collection
    __iter__ = None

    def __getattr__(self, name: str) -> "Collection":
        if name.startswith("_"):
            raise AttributeError(f"for a collection named {name}, write db[{name!r}]")
        return self[name]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a database cannot be pickled")

    def __repr__(self) -> str:
        return f"Database({str(self._store.path)!r})"


class Collection(ReadableCollection):
    """A collection in an embedded database. Each call that writes is one transaction."""

    database: Database

    def __init__(self, database: Database, stored: Stored) -> None:
        super().__init__(stored)
        self.database, self._stored = database, stored

    def _target(self) -> Stored:
        return self._stored

    @property
    def full_name(self) -> str:
        """The database's name and the collection's, joined by a dot.

        >>> with docstore.connect("shop.db") as shop:
        ...     shop.orders.full_name
        'shop.orders'
        """
        return f"{self.database.name}.{self.name}"

    @checked
    def estimated_document_count(self, **hints: Unpack[Hints]) -> int:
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
        return changes.insert_one(self._stored, document)

    @checked
    def insert_many(
        self, documents: Iterable[Spec], ordered: bool = True, **hints: Unpack[Hints]
    ) -> InsertManyResult:
        """Insert the documents of any iterable. If `ordered`, stop at the first that is refused.

        >>> db.orders.insert_many({"_id": n} for n in range(4, 7)).inserted_ids
        [4, 5, 6]
        """
        return bulk.insert_many(self._stored, documents, ordered)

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
        return bulk.bulk_write(self._stored, requests, ordered, let)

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
        **hints: Unpack[Hints],
    ) -> UpdateResult:
        """Apply update operators, or a pipeline, to the first document that matches `filter`.

        With `upsert`, insert a document if none matches.

        >>> db.orders.update_one({"status": "A"}, {"$set": {"status": "B"}}).modified_count
        1
        """
        change = Change(filter, update, upsert, array_filters, sort, let)
        return changes.update(self._stored, change)

    @checked
    def update_many(
        self,
        filter: Spec,
        update: UpdateSpec,
        upsert: bool = False,
        array_filters: Sequence[Spec] | None = None,
        *,
        let: Spec | None = None,
        **hints: Unpack[Hints],
    ) -> UpdateResult:
        """Update every document that matches `filter`, as `update_one` does the first.

        >>> db.orders.update_many({"items.sku": "tea"}, {"$inc": {"items.$.qty": 1}}).modified_count
        2
        """
        change = Change(filter, update, upsert, array_filters, let=let, is_many=True)
        return changes.update(self._stored, change)

    @checked
    def replace_one(
        self,
        filter: Spec,
        replacement: Spec,
        upsert: bool = False,
        *,
        sort: SortSpec | None = None,
        let: Spec | None = None,
        **hints: Unpack[Hints],
    ) -> UpdateResult:
        """Replace all but the `_id` of the first document that matches `filter`.

        >>> _ = db.orders.replace_one({"status": "B"}, {"status": "void"})
        >>> db.orders.find_one(3)
        {'_id': 3, 'status': 'void'}
        """
        change = Change(filter, replacement=replacement, upsert=upsert, sort=sort, let=let)
        return changes.update(self._stored, change)

    @checked
    def delete_one(
        self, filter: Spec, *, let: Spec | None = None, **hints: Unpack[Hints]
    ) -> DeleteResult:
        """Delete the first document that matches `filter`.

        >>> db.orders.delete_one({"status": "A"}).deleted_count
        1
        """
        return changes.delete(self._stored, Change(filter, let=let))

    @checked
    def delete_many(
        self, filter: Spec, *, let: Spec | None = None, **hints: Unpack[Hints]
    ) -> DeleteResult:
        """Delete every document that matches `filter`.

        >>> db.orders.delete_many({"status": "A"}).deleted_count
        2
        """
        return changes.delete(self._stored, Change(filter, is_many=True, let=let))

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
        **hints: Unpack[Hints],
    ) -> Doc | None:
        """Update the first match, and return it as it was, or as it now is if `return_document`.

        >>> db.serials.find_one_and_update(
        ...     {"_id": "orders"}, {"$inc": {"last": 1}}, upsert=True, return_document=True
        ... )
        {'_id': 'orders', 'last': 1}
        """
        change = Change(filter, update, upsert, array_filters, sort, let)
        return changes.find_and_modify(self._stored, change, projection, return_document)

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
        **hints: Unpack[Hints],
    ) -> Doc | None:
        """Replace the first match, and return it as it was, or as it now is if `return_document`.

        >>> db.orders.find_one_and_replace({"_id": 3}, {"status": "void"}, ["status"])
        {'_id': 3, 'status': 'B'}
        """
        change = Change(filter, replacement=replacement, upsert=upsert, sort=sort, let=let)
        return changes.find_and_modify(self._stored, change, projection, return_document)

    @checked
    def find_one_and_delete(
        self,
        filter: Spec,
        projection: ProjectionSpec | None = None,
        sort: SortSpec | None = None,
        *,
        let: Spec | None = None,
        **hints: Unpack[Hints],
    ) -> Doc | None:
        """Delete the first match, and return it.

        >>> db.orders.find_one_and_delete({"status": "A"}, ["status"], sort={"_id": -1})
        {'_id': 2, 'status': 'A'}
        """
        change = Change(filter, sort=sort, let=let)
        return changes.find_and_modify(self._stored, change, projection, is_after=False)

    @checked
    def create_index(
        self,
        keys: SortSpec,
        session: None = None,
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
        return self.database[f"{self.name}.{name}"]

    def __getattr__(self, name: str) -> "Collection":
        if name.startswith("_"):
            raise AttributeError(f"for a collection named so, write db[{name!r}]")
        return self[name]

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        method = self.name.rpartition(".")[2]
        raise TypeError(f"the embedded store has no method {method}(); check its spelling")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and self._stored == other._stored

    def __hash__(self) -> int:
        return hash(self._stored)

    def __repr__(self) -> str:
        return f"Collection({self.database!r}, {self.name!r})"
