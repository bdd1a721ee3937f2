"""Connecting to a database file, waiting while someone else holds it, and what can be wrong."""

import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from pymongo.errors import ExecutionTimeout, OperationFailure

from docstore.backends.open_databases import Connection, connect, identity_of
from docstore.store.interrupts import contextmanager
from mapreduce.errors import codes
from mapreduce.errors.tracebacks import warn_caller

_LONG_SECONDS: Final = 5
_RECOVERY_SECONDS: Final = 60
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full, and this write was undone; make room and try again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, and any write was undone; check it",
    sqlite3.SQLITE_CORRUPT: "the file is damaged; restore it from a backup",
    sqlite3.SQLITE_NOTADB: "it is not a docstore database; check the path, or scan() a data file",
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


def may_write(path: Path) -> bool:
    """A writer needs the folder too, where it creates the log and the lock file."""
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def is_frozen(path: Path) -> bool:
    """Whether the file must be read without locks: it has no log, and we may not create one."""
    return not may_write(path) and path.exists() and not Path(f"{path}-wal").exists()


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


class LongWaitWarning(UserWarning):
    """A call has waited some seconds for a database file, and goes on waiting."""


class Wait:
    """One call's wait. It sleeps in Python, since SQLite's own wait would not hear Ctrl-C."""

    def __init__(self, path: Path, timeout: float | None) -> None:
        self._path, self._timeout = path, timeout
        self._started = time.monotonic()
        self._has_warned = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def pause(self, holder: str) -> None:
        seconds = self.seconds
        if self._timeout is not None and seconds >= self._timeout:
            raise ExecutionTimeout(
                f"gave up after {self._timeout:g} s waiting for {self._path}, which {holder} "
                "holds; nothing was written. Try again, or pass a longer timeout= to connect()",
                codes.LOCK_TIMEOUT,
            )
        if seconds >= _LONG_SECONDS and not self._has_warned:
            self._has_warned = True
            message = f"still waiting for {self._path}, which {holder} holds"
            warn_caller(f"{message}; connect(..., timeout=) sets a limit", LongWaitWarning)
        time.sleep(min(0.00005 + seconds / 8, 0.01))

    def execute(self, connection: sqlite3.Connection, statement: str) -> None:
        """Run a statement as soon as SQLite's own locks allow it."""
        connection.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    connection.execute(statement).fetchall()
                    return
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                        raise
                self.pause("another program's SQLite connection")
        finally:
            # Later reads may use SQLite's wait, since only the recovery of a log holds them up.
            seconds = _RECOVERY_SECONDS if self._timeout is None else self._timeout
            connection.execute(f"PRAGMA busy_timeout = {min(seconds, _RECOVERY_SECONDS) * 1e3:.0f}")
