"""The two ways in: to a database, or straight to some documents."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast, overload

from docstore.backends.embedded.store import Store
from docstore.backends.iterable import IterableSource
from docstore.backends.mongodb.address import Address
from docstore.database import Database
from docstore.readable import ReadableCollection
from docstore.server import ServerDatabase, adapted


@overload
def connect(where: os.PathLike[str] | None = None) -> Database: ...
@overload
def connect(where: object) -> Any: ...
def connect(where: object = None) -> Database | ServerDatabase:
    """Open a database.

    `where` is a file's path, a MongoDB URI, or a PyMongo or mongomock `Database`. With nothing,
    the database is gone once closed.
    """
    if isinstance(where, str) and "://" in where:
        address = Address(where.strip())
        return ServerDatabase(address.database(), address)
    if where is None or where == ":memory:":
        return Database(Store(None))
    if isinstance(where, str | os.PathLike):
        return Database(Store(Path(where).expanduser()))
    database = adapted(where)
    if type(database) not in (Database, ServerDatabase):
        raise TypeError(
            "connect() takes a path, a URI, or a database such as client.shop, "
            f"not a {type(where).__name__}"
        )
    return cast(Database | ServerDatabase, database)


def scan(documents: Iterable[Mapping[str, Any]]) -> ReadableCollection:
    """A read-only collection over any iterable of dicts."""
    return ReadableCollection(IterableSource(documents))
