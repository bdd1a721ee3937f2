"""An embedded database."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

from docstore.client.collection import Collection
from docstore.client.command import is_map_reduce, run_command
from docstore.execution.arguments import collection_name, refuse_others
from docstore.store.interrupts import contextmanager
from docstore.store.store import Store
from docstore.store.stored_collection import Stored
from docstore.store.table import collection_names
from mapreduce.errors import brief, codes, refusal
from mapreduce.errors.tracebacks import warn_caller


class Database:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = store.path.stem

    def get_collection(self, name: str) -> Collection:
        return Collection(self, Stored(self._store, collection_name(name)))

    __getitem__ = get_collection

    def __getattr__(self, name: str) -> Collection:
        if name.startswith("_"):
            raise AttributeError(f"for a collection named {name}, write db[{name!r}]")
        return self[name]

    __iter__ = None

    def get_sibling_db(self, name: str) -> NoReturn:
        raise refusal(f"a file holds one database; use docstore.connect() to open {name!r}")

    def list_collection_names(self, **options: Any) -> list[str]:
        refuse_others("list_collection_names", options)
        return collection_names(self._store)

    def drop_collection(self, name_or_collection: str | Collection, **options: Any) -> None:
        named = name_or_collection
        self[named if isinstance(named, str) else named.name].drop(**options)

    def command(self, command: Any, value: Any = 1, **options: Any) -> dict[str, Any]:
        if not is_map_reduce(command):
            raise refusal(
                f"no such command here: {brief(command)}; only mapReduce is one",
                codes.COMMAND_NOT_FOUND,
            )
        return run_command(self, command, value, options)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The writes made within it commit together, or if it raises, not at all."""
        with self._store.writing(is_joinable=True) as level:
            before = level.connection.total_changes
            try:
                yield
            except GeneratorExit:  # Nobody else will see this exception.
                if level.is_open and level.connection.total_changes > before:
                    message = "a generator was closed within its transaction, which was undone"
                    warn_caller(f"{message} with every write made since it began", RuntimeWarning)
                raise

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy one moment of the database to a new file, while others go on writing."""
        self._store.backup(Path(path).expanduser())

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a database cannot be pickled")

    def __repr__(self) -> str:
        return f"Database({str(self._store.path)!r})"
