"""`MongoClient`: PyMongo's way in, to a folder of files or to a server."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn, Self, Unpack

import pymongo
from bson.codec_options import TypeRegistry
from pymongo import WriteConcern
from pymongo.client_options import ClientOptions
from pymongo.common import validate
from pymongo.errors import ConfigurationError, InvalidOperation
from pymongo.read_concern import ReadConcern

from docstore.backends.mongodb.address import is_uri
from docstore.client.adapter import server_client
from docstore.client.cursors import CommandCursor
from docstore.client.embedded_database import Database
from docstore.client.options import Callee, Hints, checked
from docstore.client.preferences import Codecs, Mode, Preferences, refuse_pymongos
from docstore.client.sessions import ClientSession
from docstore.execution.arguments import checked_timeout
from docstore.language.values import Doc
from docstore.store.store import Store
from docstore.store.stores import SUFFIX, Folder, Stores
from mapreduce.errors import brief

Host = str | os.PathLike[str]
_PROTECTIONS = ("username", "password", "auto_encryption_opts")


class MongoClient(Preferences, Callee):
    """A client with PyMongo's methods. `client.shop` is its database "shop".

    Given a folder, it keeps a file there for each database, and given nothing, its databases are
    gone once it is closed. Given a URI, it is PyMongo's own client, with docstore's `map_reduce`.
    `javascript` lets filters and pipelines run code, and `timeout` is as in `connect`. The other
    options are PyMongo's; those that tune a connection have nothing to do here.

    >>> with docstore.MongoClient("./data", tz_aware=True) as files:
    ...     _ = files.shop.orders.insert_one({})
    ...     files.list_database_names()
    ['shop']
    """

    is_primary, is_mongos = True, False

    def __new__(cls, host: Host | Sequence[Host] | None = None, *args: Any, **options: Any) -> Self:
        hosts = host if isinstance(host, list | tuple) else [host]
        if any(isinstance(each, str) and is_uri(each) for each in hosts):
            server: Self = server_client(host, args, options)
            return server
        return super().__new__(cls)

    def __init__(
        self,
        host: Host | Sequence[Host] | None = None,
        port: int | None = None,
        document_class: type | None = None,
        tz_aware: bool | None = None,
        connect: bool | None = None,
        type_registry: TypeRegistry | None = None,
        *,
        javascript: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        options |= {"document_class": document_class, "tz_aware": tz_aware}
        parsed = _parsed(options | {"type_registry": type_registry})
        concerns = parsed.write_concern, parsed.read_concern
        self._inherit(self, parsed.codec_options, parsed.read_preference, *concerns)
        wait = (parsed.timeout or None) if timeout is None else checked_timeout(timeout)
        self._stores: Stores = Folder(_folder(host, port), wait)
        self._runs_javascript = javascript is True

    @classmethod
    def _of(cls, stores: Stores, javascript: bool) -> Self:
        client = object.__new__(cls)
        client._stores, client._runs_javascript = stores, javascript is True
        return client

    def get_database(
        self,
        name: str | None = None,
        codec_options: Codecs = None,
        read_preference: Mode = None,
        write_concern: WriteConcern | None = None,
        read_concern: ReadConcern | None = None,
    ) -> Database:
        """Return the database of this name, which is created when it is first used.

        >>> docstore.MongoClient().get_database("shop").name
        'shop'
        """
        if name is None:
            raise ConfigurationError("only a URI can name a default database; pass its name")
        database = Database(self, self._stores.checked_name(name))
        database._inherit(self, codec_options, read_preference, write_concern, read_concern)
        return database

    def get_default_database(self, default: str | None = None, *args: Any, **more: Any) -> Database:
        """Return the database `default`, since a folder, unlike a URI, names none.

        >>> docstore.MongoClient().get_default_database("shop").name
        'shop'
        """
        return self.get_database(default, *args, **more)

    @checked
    def list_database_names(self, **hints: Unpack[Hints]) -> list[str]:
        """Return the names of the databases that have a collection.

        >>> db.client.list_database_names() == [db.name]
        True
        """
        return [name for name in self._stores.names() if self[name].list_collection_names()]

    @checked
    def list_databases(self, **hints: Unpack[Hints]) -> CommandCursor:
        """Return a cursor over the names and sizes of those databases.

        >>> list(db.client.list_databases().next())
        ['name', 'sizeOnDisk', 'empty']
        """
        sizes = ((x, self._stores.open(x).path.stat().st_size) for x in self.list_database_names())
        return CommandCursor({"name": x, "sizeOnDisk": size, "empty": False} for x, size in sizes)

    @checked
    def drop_database(self, name_or_database: str | Database, **hints: Unpack[Hints]) -> None:
        """Drop all of a database's collections at once. Its file stays, since others may use it.

        >>> db.client.drop_database(db)
        >>> db.list_collection_names()
        []
        """
        named = name_or_database
        database = self[named.name if isinstance(named, Database) else named]
        if database.name in self._stores.names():
            with database.transaction():
                for name in database.list_collection_names():
                    database.drop_collection(name)

    @checked
    def server_info(self, **hints: Unpack[Hints]) -> Doc:
        """Return the version of MongoDB whose answers docstore gives.

        >>> db.client.server_info()["version"]
        '8.0.0'
        """
        return self.admin.command("buildInfo")

    def start_session(
        self,
        causal_consistency: bool | None = None,
        default_transaction_options: object = None,
        snapshot: bool | None = False,
    ) -> ClientSession:
        """Return a session, whose transaction takes in the calls that have it as `session=`.

        >>> with db.client.start_session() as session:
        ...     db.orders.count_documents({}, session=session)
        3
        """
        if snapshot:
            raise ConfigurationError("a session has no snapshot here; read within a transaction")
        return ClientSession(self)

    def close(self) -> None:
        """Close every file, and delete the temporary ones. A `with` block does this at its end.

        >>> db.client.close()
        >>> db.orders.find_one()
        Traceback (most recent call last):
        pymongo.errors.InvalidOperation: ...closed...
        """
        self._stores.close()

    def _joining(self, session: object, store: Store | None = None) -> AbstractContextManager[None]:
        if not isinstance(session, ClientSession):
            raise TypeError(f"session must be what start_session() gives, not {brief(session)}")
        if session.client is not self:
            raise InvalidOperation("this session is another client's; start one on this client")
        session._check_open()
        if store is None and session.in_transaction:
            raise InvalidOperation("a transaction is for one database; leave session out here")
        return nullcontext() if store is None else session._joined_by(store)

    __getitem__ = get_database
    __iter__ = None

    def __getattr__(self, name: str) -> Database:
        if name.startswith("_"):
            raise AttributeError(f"for a database named {name}, write client[{name!r}]")
        refuse_pymongos(pymongo.MongoClient, name)
        return self[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client cannot be pickled")

    def __repr__(self) -> str:
        return f"MongoClient({self._stores!r})"


def _parsed(options: Doc) -> ClientOptions:
    given = {name: value for name, value in options.items() if value is not None}
    if protections := [name for name in given if name.lower() in _PROTECTIONS]:
        raise ConfigurationError(
            f"a folder has no {protections[0]}; leave it out, and set the folder's permissions"
        )
    if any(name.lower() == "event_listeners" and given[name] for name in given):
        raise ConfigurationError("a folder sends no events; leave event_listeners out")
    checked = {name.lower(): validate(name, value)[1] for name, value in given.items()}
    return ClientOptions(None, None, None, checked)  # type: ignore[arg-type]


def _folder(host: Host | Sequence[Host] | None, port: int | None) -> Path | None:
    """Taking a server's name for a folder would hide the data, so what may be one is refused."""
    if isinstance(host, list | tuple) and len(host) == 1:  # MongoEngine passes a list.
        [host] = host
    if host is None and port is None:
        return None
    if isinstance(host, os.PathLike) or (isinstance(host, str) and _is_a_path(host)):
        return Path(host).expanduser().absolute()
    name = host if isinstance(host, str) and re.fullmatch(r"[\w.:-]+", host) else "HOST"
    raise ConfigurationError(
        f"the host is neither a URI nor plainly a folder; for a server, write 'mongodb://{name}', "
        f"and for a folder, './{name.partition(':')[0]}'"
    )


def _is_a_path(text: str) -> bool:
    if re.match(r"[.~/\\]|[A-Za-z]:[/\\]|[^:@,]+[/\\]", text):
        return not text.endswith(".sock")
    return os.path.isdir(text) and all(SUFFIX in each for each in os.listdir(text))
