"""The two ways in: to a database, or straight to some documents."""

import dataclasses
import os
from pathlib import Path
from typing import Any, cast, overload

from docstore.backends.files.options import ReadOptions
from docstore.backends.files.source import FileSource
from docstore.backends.iterable import IterableSource
from docstore.backends.mongodb.address import Address, is_uri
from docstore.client.adapter import ServerDatabase, adapted
from docstore.client.database import Database
from docstore.client.readable import ReadableCollection
from docstore.execution.arguments import refuse_others
from docstore.store.store import Store
from mapreduce.errors import refusal


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _at_uri(uri: str) -> ServerDatabase:
    address = Address(uri.strip())
    return ServerDatabase(address.database(), address)


@overload
def connect(where: os.PathLike[str] | None = None, *, timeout: float | None = None) -> Database: ...
@overload
def connect(where: object, *, timeout: float | None = None) -> Any: ...
def connect(where: object = None, *, timeout: float | None = None) -> Database | ServerDatabase:
    """Open a database.

    `where` is a file's path, a MongoDB URI, or a PyMongo or mongomock `Database`. With nothing,
    the database is gone once closed. `timeout` is how many seconds a call may wait for a file
    that another writer holds; by default there is no limit.
    """
    is_seconds = isinstance(timeout, int | float) and not isinstance(timeout, bool) and timeout >= 0
    if timeout is not None and not is_seconds:
        raise refusal(f"timeout must be a number of seconds from 0, not {timeout!r}")
    is_a_uri = isinstance(where, str) and is_uri(where)
    if where is None or where == ":memory:":
        return Database(Store(None, timeout))
    if isinstance(where, str | os.PathLike) and not is_a_uri:
        return Database(Store(Path(where).expanduser(), timeout))
    if timeout is not None:
        raise refusal("timeout is for opening a file; for a server, put timeoutMS in its URI")
    if is_a_uri:
        return _at_uri(str(where))
    if type(database := adapted(where)) in (Database, ServerDatabase):
        return cast(Database | ServerDatabase, database)
    raise TypeError(
        "connect() takes a path, a URI, or a database such as client.shop, "
        f"not a {type(where).__name__}"
    )


def scan(*sources: Any, **options: Any) -> ReadableCollection:
    """A read-only collection over files, folders and globs, or over one iterable of dicts.

    The options say how to read files: `format`, `encoding`, and for CSV `delimiter`,
    `header_line`, `footer_lines`, `fields`, `types`, `decimal`, `date_order` and `missing`.
    """
    if len(sources) == 1 and not _is_path(sources[0]):
        [only] = sources
        if not (isinstance(only, list | tuple) and only and all(map(_is_path, only))):
            refuse_others("scan of an iterable", options)
            return ReadableCollection(IterableSource(only))
        sources = tuple(only)
    if not sources or not all(map(_is_path, sources)):
        raise TypeError("scan() takes one or more paths, or one iterable of dicts")
    known = [each.name for each in dataclasses.fields(ReadOptions)]
    refuse_others("scan", {name: options[name] for name in options if name not in known}, known)
    return ReadableCollection(FileSource(sources, ReadOptions(**options)))
