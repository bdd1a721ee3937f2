"""The database file: how it is recognised, set up and connected to."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from pymongo.errors import OperationFailure

from docstore.backends.embedded.open_files import connect

APPLICATION_ID = int.from_bytes(b"DocS")

_MIGRATIONS = [
    [
        """CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            version INTEGER NOT NULL,
            count INTEGER NOT NULL,
            size INTEGER NOT NULL
        )""",
        "CREATE TABLE finished_jobs (target TEXT, id TEXT, PRIMARY KEY (target, id)) WITHOUT ROWID",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ],
    ["ALTER TABLE collections ADD COLUMN indexes BLOB NOT NULL DEFAULT x''"],
]
"""What takes a file from each format version to the next, starting with an empty one."""

FORMAT_VERSION = len(_MIGRATIONS)

_UNSUPPORTED_FORMAT = 12
_INTERNAL_ERROR = 1
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full, and this write was undone; make room and try again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, and any write was undone; check it",
    sqlite3.SQLITE_CORRUPT: "the file is damaged; restore it from a backup",
    sqlite3.SQLITE_NOTADB: "it is not a docstore database; check the path",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only; allow writing to both",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check that its folder exists and may be used",
}


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's failures into errors that say what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        if cause is None:
            raise
        raise OperationFailure(f"{path}: {cause} ({error})", _INTERNAL_ERROR) from error


def is_frozen(path: Path) -> bool:
    """Whether nobody has the file open, and we could not start a log beside it, or tidy one up."""
    may_write = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not may_write and path.exists() and not Path(f"{path}-wal").exists()


def connection_to(path: Path, mode: str = "rw") -> sqlite3.Connection:
    mode = "ro&immutable=1" if is_frozen(path) else mode
    return connect(path, mode)


def patiently(connection: sqlite3.Connection, statement: str) -> None:
    """Wait for a lock as long as it takes. SQLite's own wait would not hear Ctrl-C."""
    connection.execute("PRAGMA busy_timeout = 100")
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.001)
    finally:
        connection.execute("PRAGMA busy_timeout = 60000")


def prepare(path: Path) -> None:
    """Set up a new file, or bring an old one up to date. Leave any other as it is."""
    # Closing a writable connection would fold another program's log into its file.
    if Path(f"{path}-wal").exists() and path.exists():
        with closing(connection_to(path, "ro")) as connection:
            _version(connection, path)
    with closing(connection_to(path, "rwc")) as connection:
        version = _version(connection, path)
        if version and (is_frozen(path) or not os.access(path, os.W_OK)):
            return  # Every version can be read as it is.
        if version < FORMAT_VERSION:
            connection.execute("PRAGMA page_size = 16384")
            patiently(connection, "BEGIN IMMEDIATE")
            for statement in chain.from_iterable(_MIGRATIONS[_version(connection, path) :]):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            patiently(connection, "COMMIT")
        patiently(connection, "PRAGMA journal_mode = WAL")


def _version(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0) and path.stat().st_size != 1:
        return 0  # SQLite would take a file of one byte for an empty one.
    if application != APPLICATION_ID:
        raise OperationFailure(
            f"{path}: {_CAUSES[sqlite3.SQLITE_NOTADB]}", code=_UNSUPPORTED_FORMAT
        )
    if version > FORMAT_VERSION:
        raise OperationFailure(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade docstore to open it",
            code=_UNSUPPORTED_FORMAT,
        )
    return int(version)
