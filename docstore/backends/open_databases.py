"""Every connection that this process has to a database file, so that its locks stay true.

SQLite's locks belong to a process, and two ordinary things break them. Closing any descriptor of
a file drops all the locks on it. And a forked child inherits SQLite's record of the locks, but
not the locks, so that even its own new connections would write unprotected.
"""

import ctypes
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar
from weakref import ref

from pymongo.errors import InvalidOperation

SUFFIXES = ("", "-wal", "-shm", "-journal", "-lock")
"""What a database's files add to its path."""

_SHORT_USE_SECONDS = 1


class Connection(sqlite3.Connection):
    path: Path
    user: threading.Thread | None = None
    """None while the connection is idle, and once it is closed."""
    used_since = 0.0
    is_closed = False
    is_spoilt = False
    """Whether a use of the connection was cut short, and may have left a statement half read."""

    def claim(self) -> None:
        self.user, self.used_since = threading.current_thread(), time.monotonic()

    def close(self) -> None:
        super().close()
        self.user, self.is_closed = None, True


class _InheritedConnection(Connection):
    """What a connection becomes in a forked child, where even a rollback would harm the parent."""

    def _refuse(self, *arguments: object) -> NoReturn:
        raise _inherited(self.path)

    def _do_nothing(self) -> None:
        pass

    execute = executemany = _refuse
    rollback = close = _do_nothing


class Pool:
    """Keeps a database's connections between uses. Each serves one transaction at a time."""

    def __init__(
        self, path: Path, connect: Callable[[], Connection], keeps_connections: bool
    ) -> None:
        self.path, self._connect, self._keeps_connections = path, connect, keeps_connections
        self._idle: list[Connection] = []
        self.is_closed = False
        with _process.gate:
            _process.pools = [*map(ref, _unclosed(_process.pools)), ref(self)]

    def check(self) -> None:
        if self.is_closed:
            raise InvalidOperation("this database is closed; connect to it again")
        _process.refuse_if_inherited(self.path)

    def borrow(self) -> Connection:
        self.check()
        with _process.gate:
            while self._idle:
                if not (connection := self._idle.pop()).is_closed:
                    connection.claim()
                    return connection
        return self._connect()

    def give_back(self, connection: Connection) -> None:
        if self._keeps_connections and not self.is_closed and not connection.is_spoilt:
            connection.user = None
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        self.is_closed = True
        _process.notice_a_fork()
        with _process.gate:
            while self._idle:
                self._idle.pop().close()


def gate() -> threading.RLock:
    """Guards this process's records of its open files."""
    return _process.gate


def connect(path: Path, mode: str) -> Connection:
    _process.refuse_if_inherited(path)
    uri = f"{path.as_uri()}?mode={mode}"
    with _process.gate:
        connection = sqlite3.connect(
            uri, uri=True, isolation_level=None, check_same_thread=False, factory=Connection
        )
        connection.path = path
        connection.claim()
        _process.connections = [*map(ref, _unclosed(_process.connections)), ref(connection)]
    return connection


def is_open_database_file(path: Path) -> bool:
    """Whether opening and closing `path` could drop this process's locks. It opens nothing."""
    with _process.gate:
        databases = {each.path for each in _unclosed(_process.pools)}
        databases |= {each.path for each in _unclosed(_process.connections)}
    own = {identity_of(f"{database}{suffix}") for database in databases for suffix in SUFFIXES}
    return identity_of(path) in own - {None}


def identity_of(path: str | Path | int) -> tuple[int, int] | None:
    """The same for every name and descriptor of a file, and None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno is None:  # This came from a signal's handler, as a TimeoutError may.
            raise
        return None
    return status.st_dev, status.st_ino


_Closable = TypeVar("_Closable", Connection, Pool)


def _unclosed(references: list[ref[_Closable]]) -> list[_Closable]:
    return [each for reference in references if (each := reference()) and not each.is_closed]


def _inherited(path: Path) -> InvalidOperation:
    return InvalidOperation(
        f"this process was forked in the middle of a transaction or a job on {path}, so it cannot "
        "lock that file; fork before it begins, or use multiprocessing's 'spawn' method"
    )


class _Process:
    def __init__(self) -> None:
        self.id = os.getpid()
        self.gate = threading.RLock()
        """It is held during a fork, so that no connection is opened or borrowed meanwhile."""
        # Not WeakSets, whose callbacks would swallow a Ctrl-C that lands in one.
        self.connections: list[ref[Connection]] = []
        self.pools: list[ref[Pool]] = []
        self._inherited: set[tuple[int, int] | None] = set()

    def before_fork(self) -> None:
        """Close every connection that can be closed, once other threads' short uses have ended."""
        self.gate.acquire()
        for connection in _unclosed(self.connections):
            deadline = connection.used_since + _SHORT_USE_SECONDS
            while connection.user not in (None, threading.current_thread()):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.001)
            if connection.user is None:
                connection.close()

    def after_fork_in_parent(self) -> None:
        self.gate.release()

    def notice_a_fork(self) -> None:
        """Also called before each use, since a C program such as uWSGI skips Python's hooks."""
        if self.id == os.getpid():
            return
        self.id, self.gate = os.getpid(), threading.RLock()
        for connection in _unclosed(self.connections):
            connection.__class__ = _InheritedConnection
            # The connection is leaked on purpose, since freeing it would close the file.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
            self._inherited.add(identity_of(connection.path))
        self._inherited.discard(None)

    def refuse_if_inherited(self, path: Path) -> None:
        self.notice_a_fork()
        if self._inherited and identity_of(path) in self._inherited:
            raise _inherited(path)


_process = _Process()
if sys.platform != "win32":
    os.register_at_fork(
        before=_process.before_fork,
        after_in_parent=_process.after_fork_in_parent,
        after_in_child=_process.notice_a_fork,
    )
