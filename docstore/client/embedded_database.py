"""A database in one file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Unpack

import pymongo.database
from bson import DBRef
from pymongo import WriteConcern
from pymongo.errors import CollectionInvalid, OperationFailure
from pymongo.read_concern import ReadConcern

from docstore.client.bases import BaseDatabase
from docstore.client.commands import command_document, run_command
from docstore.client.cursors import CommandCursor
from docstore.client.embedded_collection import Collection
from docstore.client.options import Hints, QueryHints, checked
from docstore.client.preferences import Codecs, Mode, Preferences, check_concern, refuse_pymongos
from docstore.client.sessions import ClientSession
from docstore.execution.arguments import Spec, collection_name, mapping, query_specification
from docstore.language.values import Doc
from docstore.store.interrupts import contextmanager
from docstore.store.store import Store
from docstore.store.stored_collection import Stored
from mapreduce.errors import brief
from mapreduce.errors.tracebacks import warn_caller

if TYPE_CHECKING:
    from docstore.client.clients import MongoClient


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
    ) -> Collection:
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
    ) -> Collection:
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
        names = self._store.collection_names()
        matches = query_specification(filter).compiled().matches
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
    def drop_collection(self, name_or_collection: str | Collection, **hints: Unpack[Hints]) -> None:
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
        spec.pop("readConcern", None)  # One durable file meets every read concern.
        check_concern(WriteConcern(**mapping("writeConcern", spec.pop("writeConcern", None))))
        try:
            with nullcontext() if session is None else self._joining(session):
                return run_command(own, spec)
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

    def __getattr__(self, name: str) -> Collection:
        if name.startswith("_"):
            raise AttributeError(f"for a collection named {name}, write db[{name!r}]")
        refuse_pymongos(pymongo.database.Database, name)
        return self[name]

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"a client has no method {self.name}(), nor has PyMongo 4's")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Database) and self.client is other.client and self.name == other.name
        )

    def __hash__(self) -> int:
        return hash((self.client, self.name))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a database cannot be pickled")

    def __repr__(self) -> str:
        if self._owns_client:
            return f"Database({str(self._store.path)!r})"
        return f"Database({self.client!r}, {self.name!r})"
