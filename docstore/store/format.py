"""The file's tables: how a file is recognised, and how an earlier format is brought up to date."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Final

from pymongo.errors import OperationFailure

from docstore.store.sqlite_file import connection_to
from docstore.store.waits import Wait
from mapreduce.errors import codes

_APPLICATION_ID: Final = int.from_bytes(b"DocS")


def _to_version_1(connection: sqlite3.Connection) -> None:
    connection.execute(
        """CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            version INTEGER NOT NULL,
            count INTEGER NOT NULL,
            size INTEGER NOT NULL
        )"""
    )
    connection.execute(
        "CREATE TABLE finished_jobs (target TEXT, id TEXT, PRIMARY KEY (target, id)) WITHOUT ROWID"
    )
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _to_version_2(connection: sqlite3.Connection) -> None:
    connection.execute("ALTER TABLE collections ADD COLUMN indexes BLOB NOT NULL DEFAULT x''")


def _to_version_3(connection: sqlite3.Connection) -> None:
    number = "INTEGER NOT NULL DEFAULT 0"
    connection.execute(f"ALTER TABLE collections ADD COLUMN last_position {number}")
    connection.execute(f"ALTER TABLE collections ADD COLUMN revision {number}")
    connection.execute("ALTER TABLE finished_jobs ADD COLUMN signature TEXT")
    for (collection,) in connection.execute("SELECT id FROM collections").fetchall():
        connection.execute(f"ALTER TABLE documents_{collection} ADD COLUMN revision {number}")
        last = f"SELECT coalesce(max(position), 0) FROM documents_{collection}"
        connection.execute(
            f"UPDATE collections SET last_position = ({last}) WHERE id = ?", [collection]
        )


_MIGRATIONS: Final = (_to_version_1, _to_version_2, _to_version_3)
FORMAT_VERSION: Final = len(_MIGRATIONS)


def version_of(path: Path, wait: Wait) -> int:
    """The file's format, or 0 if it is new. Another program's file is refused, and left as is."""
    # Closing a writable connection would fold another program's log into its file.
    has_a_log = Path(f"{path}-wal").exists() and path.exists()
    with closing(connection_to(path, "ro" if has_a_log else "rwc")) as connection:
        connection.execute("BEGIN")
        wait.execute(connection, "SELECT count(*) FROM sqlite_master")
        return _checked_version(connection, path)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the file up to date, within a transaction, unless another process has done so."""
    for version in range(_checked_version(connection, path), FORMAT_VERSION):
        _MIGRATIONS[version](connection)
        connection.execute(f"PRAGMA user_version = {version + 1}")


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
