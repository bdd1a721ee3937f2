"""The file's tables: how a file is recognised, and how an earlier format is brought up to date."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Final

from pymongo.errors import OperationFailure

from docstore.store.sqlite_file import Wait, connection_to, explained, failure
from mapreduce.errors import codes

_APPLICATION_ID: Final = int.from_bytes(b"DocS")
FORMAT_VERSION: Final = 5


def version_of(path: Path, wait: Wait) -> int:
    """The file's format, or 0 if it is new. Another program's file is refused, and left as is."""
    try:
        # Closing a writable connection would fold another program's log into its file.
        mode = "ro" if Path(f"{path}-wal").exists() and path.exists() else "rwc"
        with explained(path), closing(connection_to(path, mode)) as connection:
            connection.execute("BEGIN")
            wait.execute(connection, "SELECT count(*) FROM sqlite_master")
            return _checked_version(connection, path)
    except OSError as error:
        raise failure(path, sqlite3.SQLITE_CANTOPEN, error.strerror) from None


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the file up to date, within a transaction, unless another process has done so."""
    version, run = _checked_version(connection, path), connection.execute
    if version < 1:
        run(
            """CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            version INTEGER NOT NULL,
            count INTEGER NOT NULL,
            size INTEGER NOT NULL
        )"""
        )
        run(
            "CREATE TABLE finished_jobs (target TEXT, id TEXT, PRIMARY KEY (target, id))"
            " WITHOUT ROWID"
        )
        run(f"PRAGMA application_id = {_APPLICATION_ID}")
    if version < 2:
        run("ALTER TABLE collections ADD COLUMN indexes BLOB NOT NULL DEFAULT x''")
    if version < 3:
        number = "INTEGER NOT NULL DEFAULT 0"
        run(f"ALTER TABLE collections ADD COLUMN last_position {number}")
        run(f"ALTER TABLE collections ADD COLUMN revision {number}")
        run("ALTER TABLE finished_jobs ADD COLUMN signature TEXT")
        for (collection,) in run("SELECT id FROM collections").fetchall():
            run(f"ALTER TABLE documents_{collection} ADD COLUMN revision {number}")
            last = f"SELECT coalesce(max(position), 0) FROM documents_{collection}"
            run(f"UPDATE collections SET last_position = ({last}) WHERE id = ?", [collection])
    if version < 4:
        run("ALTER TABLE collections ADD COLUMN chunks INTEGER NOT NULL DEFAULT 0")
        run("CREATE TABLE chunks (id INTEGER PRIMARY KEY, contents BLOB)")
        run("CREATE TABLE columns (chunk INTEGER, name TEXT, data BLOB, PRIMARY KEY (chunk, name))")
    if version < 5:
        run("ALTER TABLE collections ADD COLUMN last_marked INTEGER NOT NULL DEFAULT 0")
        run("ALTER TABLE collections ADD COLUMN has_job INTEGER NOT NULL DEFAULT 0")
        run("CREATE TABLE jobs (target INTEGER PRIMARY KEY, record BLOB)")
        run(
            "CREATE TABLE marks (id INTEGER PRIMARY KEY, collection INTEGER, follower TEXT,"
            " token BLOB, revision INTEGER, last_position INTEGER)"
        )
        run(
            "CREATE TABLE changes (collection INTEGER, position INTEGER, revision INTEGER,"
            " PRIMARY KEY (collection, position)) WITHOUT ROWID"
        )
    if version < FORMAT_VERSION:
        run(f"PRAGMA user_version = {FORMAT_VERSION}")


def _checked_version(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0) and path.stat().st_size != 1:
        return 0  # SQLite would take a file of one byte for an empty one.
    if application != _APPLICATION_ID:
        message = f"{path}: it is not a docstore database; check the path"
        raise OperationFailure(message, codes.UNSUPPORTED_FORMAT)
    if version > FORMAT_VERSION:
        raise OperationFailure(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade docstore to open it",
            codes.UNSUPPORTED_FORMAT,
        )
    return int(version)
