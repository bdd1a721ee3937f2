"""The two ways in: `connect` opens a database, and `scan` reads documents where they lie."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeGuard, Unpack, overload

import pymongo.database

from docstore.backends.files.read_options import FileOptions, ReadOptions
from docstore.backends.files.source import FileSource
from docstore.backends.frames import Frame, rows_of
from docstore.backends.iterable import IterableSource
from docstore.backends.mongodb.address import Address, is_uri
from docstore.client.adapter import ServerDatabase
from docstore.client.bases import ours
from docstore.client.clients import MongoClient
from docstore.client.collection import ReadableCollection
from docstore.client.embedded_database import Database
from docstore.client.options import checked
from docstore.execution.arguments import Spec, checked_timeout, refuse_unknown
from docstore.execution.catalogs import Neighbours
from docstore.language.values import Doc
from docstore.store.store import Store
from docstore.store.stores import OneFile
from mapreduce.errors import refusal

FilePath = str | os.PathLike[str]


@overload
def connect(where: pymongo.database.Database[Any]) -> ServerDatabase: ...  # type: ignore[overload-overlap]
@overload
def connect(
    where: FilePath | Database | None = None,
    *,
    timeout: float | None = None,
    javascript: bool = False,
) -> Database: ...
def connect(
    where: object = None, *, timeout: float | None = None, javascript: bool = False
) -> Database | ServerDatabase:
    """Open a database.

    `where` is a file's path, a MongoDB URI, or a PyMongo or mongomock `Database`. With nothing,
    the database is gone once closed. `timeout` is how many seconds a call may wait for a file
    that another writer holds; by default there is no limit. `javascript` lets filters and pipelines
    run code, with `$where`, `$function` and `$accumulator`.

    A type checker takes every string for a path. To have it check PyMongo's methods on a server,
    pass PyMongo's database instead of a URI.

    >>> with docstore.connect("shop.db") as shop:
    ...     shop.orders.insert_one({"_id": 1}).inserted_id
    1
    """
    checked_timeout(timeout)
    if where is None or where == ":memory:":
        return _database_in(Store(None, timeout), javascript)
    if _is_path(where) and not (isinstance(where, str) and is_uri(where)):
        return _database_in(Store(Path(where).expanduser(), timeout), javascript)
    if timeout is not None:
        raise refusal("timeout is for opening a file; for a server, put timeoutMS in its URI")
    if isinstance(where, str):
        address = Address(where.strip(), is_from_connect=True)
        return ServerDatabase(address.database(), address)
    if isinstance(database := ours(where), Database | ServerDatabase):
        return database
    raise TypeError(
        "connect() takes a path, a URI, or a database such as client.shop, "
        f"not a {type(where).__name__}"
    )


def _database_in(store: Store, javascript: bool) -> Database:
    return Database(MongoClient._of(OneFile(store), javascript), store.path.stem, owns_client=True)


@checked
def scan(
    *sources: FilePath | Iterable[FilePath] | Iterable[Spec] | Frame,
    javascript: bool = False,
    **options: Unpack[FileOptions],
) -> ReadableCollection:
    """Return a read-only collection over files, or over one iterable of dicts or one data frame.

    A file is named by its path or URL, or by a folder or a glob. `format` and `encoding` say how to
    read one whose name or bytes mislead. Each other option is for one format, mostly CSV.

    >>> with open("prices.csv", "w") as file:
    ...     print("sku;price", "tea;3,50", sep="\\n", file=file)
    >>> docstore.scan("prices.csv", decimal=",").find_one()
    {'sku': 'tea', 'price': 3.5}
    >>> docstore.scan({"n": n} for n in range(10)).count_documents({"n": {"$gt": 6}})
    3
    """
    names: Any = sources  # Nothing about them has been checked yet.
    if len(names) == 1 and not _is_path(names[0]):
        [only] = names
        only = rows_of(only) if isinstance(only, Frame) else only
        if not (isinstance(only, list | tuple) and only and all(map(_is_path, only))):
            refuse_unknown("scan of an iterable", options)
            return ReadableCollection(IterableSource(only), javascript=javascript)
        names = tuple(only)
    if not names or not all(map(_is_path, names)):
        raise TypeError("scan() takes one or more paths, or one iterable of dicts")
    given: Doc = {**options}
    return ReadableCollection(
        FileSource(names, ReadOptions(**given)), Neighbours.of(names[0]), javascript
    )


def _is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)
