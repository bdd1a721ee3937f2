"""The databases of one client: files in a folder, temporary ones, or a single file."""

import re
import weakref
from pathlib import Path
from typing import Final, Protocol

from pymongo.errors import InvalidName, InvalidOperation

from docstore.store.store import Store
from mapreduce.errors import brief, codes, refusal
from mapreduce.executors.temporary_folders import TemporaryFolder

SUFFIX: Final = ".db"
# This is MongoDB's rule for Windows, which also keeps a name from leading out of its folder.
_NAME: Final = re.compile(r'[^/\\. "$*<>:|?\0-\x1f\ud800-\udfff]{1,63}')


class Stores(Protocol):
    def checked_name(self, name: str) -> str: ...

    def names(self) -> list[str]:
        """Those that have a file, whether or not it holds anything."""

    def open(self, name: str) -> Store: ...

    def close(self) -> None: ...


class Folder:
    """Opens each file when it is first used. With no path, the files are temporary."""

    def __init__(self, path: Path | None, timeout: float | None) -> None:
        temporary = None
        if path is None:  # It is made now, so that a forked child shares every database.
            path = (temporary := TemporaryFolder()).path
        self.path, self._timeout, self._is_durable = path, timeout, temporary is None
        self._opened: dict[str, Store] = {}
        self._closing = weakref.finalize(self, _close, self._opened, temporary)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            mend = "open it with docstore.connect()" if path.is_file() else "name another"
            cause = f"{path} cannot be a folder of databases ({error.strerror}); {mend}"
            raise refusal(cause, codes.FILE_NOT_OPEN) from None

    def checked_name(self, name: str) -> str:
        if not isinstance(name, str):
            raise TypeError(f"a database's name must be a string, not {brief(name)}")
        if not _NAME.fullmatch(name):
            raise InvalidName(
                f"{brief(name)} cannot name a database: a name has 1 to 63 characters, and no "
                'space or any of /\\."$*<>:|?'
            )
        return name

    def names(self) -> list[str]:
        files = self.path.glob(f"*{SUFFIX}")
        return sorted(filter(_NAME.fullmatch, {*self._opened, *(each.stem for each in files)}))

    def open(self, name: str) -> Store:
        if (store := self._opened.get(name)) is not None:
            return store
        if not self._closing.alive:
            raise InvalidOperation("this client has been closed; make a new one")
        for other in self.names():  # Some disks would take the two for one file.
            if other != name and other.casefold() == name.casefold():
                cause = f"there is a database {other!r}, which differs only in case; use that name"
                raise refusal(cause, codes.DATABASE_DIFFER_CASE)
        path = self.path / f"{self.checked_name(name)}{SUFFIX}"
        # No lock is held, which a fork could inherit. If two threads race, one store is dropped.
        return self._opened.setdefault(name, Store(path, self._timeout, self._is_durable))

    def close(self) -> None:
        self._closing()

    def __repr__(self) -> str:
        return repr(str(self.path)) if self._is_durable else ""


def _close(opened: dict[str, Store], temporary: TemporaryFolder | None) -> None:
    for store in list(opened.values()):
        store.close()
    if temporary:
        temporary.remove()


class OneFile:
    def __init__(self, store: Store) -> None:
        self._store = store

    def checked_name(self, name: str) -> str:
        if name != "admin":  # Commands such as ping are sent to admin.
            self.open(name)  # This refuses any name but the file's own.
        return name

    def names(self) -> list[str]:
        return [self._store.path.stem]

    def open(self, name: str) -> Store:
        if name not in self.names():
            raise refusal(
                f"a file holds one database; use docstore.connect() to open {name!r}, or "
                "docstore.MongoClient() for a folder of them"
            )
        return self._store

    def close(self) -> None:
        self._store.close()

    def __repr__(self) -> str:
        return repr(str(self._store.path))
