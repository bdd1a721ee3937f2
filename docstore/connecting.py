"""The two ways in: to a database, or straight to some documents."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pymongo.errors import ConfigurationError

from docstore.backends.embedded.store import Store
from docstore.backends.iterable import IterableSource
from docstore.database import Database
from docstore.readable import ReadableCollection


def connect(where: str | os.PathLike[str] | None = None) -> Database:
    """Open or create the database in a file; with no path, one that is gone once closed."""
    if where is None or where == ":memory:":
        return Database(Store(None))
    if isinstance(where, str) and "://" in where:
        raise ConfigurationError("connect() takes the path of a file, not a URI")
    return Database(Store(Path(where).expanduser()))


def scan(documents: Iterable[Mapping[str, Any]]) -> ReadableCollection:
    """A read-only collection over any iterable of dicts."""
    return ReadableCollection(IterableSource(documents))
