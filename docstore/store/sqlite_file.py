"""Connecting to a database file, and what can be wrong with one."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from pymongo.errors import OperationFailure

from docstore.backends.open_databases import Connection, connect, identity_of
from docstore.store.interrupts import contextmanager
from mapreduce.errors import codes

_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full, and this write was undone; make room and try again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, and any write was undone; check it",
    sqlite3.SQLITE_CORRUPT: "the file is damaged; restore it from a backup",
    sqlite3.SQLITE_NOTADB: "it is not a docstore database; check the path",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only; allow writing to both",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check that its folder exists and may be used",
    sqlite3.SQLITE_BUSY: "another program's SQLite connection holds it; try again",
}


def failure(path: Path, sqlite_code: int, detail: object) -> OperationFailure:
    return OperationFailure(f"{path}: {_CAUSES[sqlite_code]} ({detail})", codes.INTERNAL_ERROR)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's failures into errors that say what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code not in _CAUSES:
            raise
        raise failure(path, code, error) from error


def is_frozen(path: Path) -> bool:
    """Whether the file must be read without locks: it has no log, and we may not create one."""
    may_write = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not may_write and path.exists() and not Path(f"{path}-wal").exists()


@contextmanager
def unchanged(path: Path) -> Iterator[None]:
    """Raise if the file changes within the block. No lock protects a read of a frozen file."""
    before = path.stat()
    yield
    after = path.stat()
    if (before.st_ino, before.st_mtime_ns) != (after.st_ino, after.st_mtime_ns):
        raise OperationFailure(
            f"{path} is read-only here, and its owner changed it while it was read; read it again",
            codes.INTERNAL_ERROR,
        )


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and not is_frozen(path)


def connection_to(path: Path, mode: str = "rw") -> Connection:
    connection = connect(path, "ro&immutable=1" if is_frozen(path) else mode)
    connection.execute("PRAGMA fullfsync = ON")  # Or macOS leaves a commit in the disk's cache.
    return connection


def check_same_file(path: Path, identity: tuple[int, int] | None) -> None:
    """SQLite would go on committing to a file that has lost its name, where nobody finds it."""
    if identity_of(path) != identity:
        raise OperationFailure(
            f"{path} was deleted, moved or replaced while it was open, and nothing was written; "
            "close every connection to it, then connect again",
            codes.INTERNAL_ERROR,
        )
