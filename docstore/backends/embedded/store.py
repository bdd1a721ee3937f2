"""Connections to one database file, and the transactions on them."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

from pymongo.errors import InvalidOperation

from docstore.backends.embedded.file import connection_to, explained, is_frozen, prepare
from docstore.backends.embedded.writers import WRITERS, Writer
from mapreduce.errors import refusal

_LOG_BYTES_KEPT = 32 * 1024 * 1024


_views: ContextVar[dict["Store", sqlite3.Connection] | None] = ContextVar("views", default=None)


@contextmanager
def one_moment() -> Iterator[None]:
    """Reads that begin within this, one inside another, share a view of each store."""
    token = _views.set({})
    try:
        yield
    finally:
        _views.reset(token)


class Store:
    """Lends each operation a connection of its own, since a connection is one transaction."""

    def __init__(self, path: Path | None) -> None:
        folder = None if path else tempfile.mkdtemp(prefix="docstore-")
        self.path = (path or Path(str(folder), "temporary.db")).resolve()
        self._is_durable = path is not None
        self._idle: list[sqlite3.Connection] = []
        self._process = os.getpid()
        self._closer = weakref.finalize(self, _close, self._idle, folder, self._process)
        with explained(self.path):
            prepare(self.path)
        self._is_frozen = is_frozen(self.path)

    def close(self) -> None:
        self._closer()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One moment's view, which includes this thread's unfinished writes."""
        views, writer = _views.get(), WRITERS.current(self.path)
        if (
            held := writer.connection
            if writer and writer.store is self
            else (views or {}).get(self)
        ):
            yield held
            return
        with self._connection() as connection:
            connection.execute("BEGIN")
            if views is None:
                yield connection
                return
            views[self] = connection
            try:
                yield connection
            finally:
                del views[self]

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. Within another write of this thread, it commits when that one does."""
        if writer := WRITERS.current(self.path):
            if writer.store is not self:
                raise InvalidOperation(
                    "this thread has a transaction open on the same file; write through that db"
                )
            with explained(self.path), _savepoint(writer.connection):
                yield writer.connection
            return
        with self._connection() as connection:
            writer = Writer(self, self.path, connection)
            try:
                writer.begin()
                yield connection
                writer.commit()
            finally:
                writer.end()

    def backup(self, path: Path) -> None:
        if WRITERS.current(self.path):
            raise InvalidOperation("a backup cannot be made within a transaction; end it first")
        if path.exists() or Path(f"{path}-wal").exists() or not path.parent.is_dir():
            raise refusal(f"cannot back up to {path}; name a new file in a folder that exists")
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
            draft = Path(folder, path.name).resolve()
            with self._connection() as source, closing(connection_to(draft, "rwc")) as copy:
                source.backup(copy)
            draft.chmod(self.path.stat().st_mode | 0o200)
            draft.rename(path)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if not self._closer.alive:
            raise InvalidOperation("this database is closed; connect to it again")
        if os.getpid() != self._process:
            raise InvalidOperation(
                "a database cannot be used across a fork; connect in the child process"
            )
        with explained(self.path):
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            is_reusable = not self._is_frozen  # Its owner may yet change such a file.
            try:
                yield connection
            except (KeyboardInterrupt, GeneratorExit):  # A write cut short may still refer to it.
                is_reusable = False
                raise
            finally:
                connection.rollback()  # Does nothing once a commit or a full disk has ended it.
                if is_reusable and self._closer.alive:
                    self._idle.append(connection)
                else:
                    connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = connection_to(self.path)
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._is_durable else 'OFF'}")
        connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
        connection.execute("PRAGMA secure_delete = FAST")
        connection.execute("PRAGMA cache_size = -16000")
        connection.execute("PRAGMA user_version").fetchall()  # A first read opens the log.
        return connection


@contextmanager
def _savepoint(connection: sqlite3.Connection) -> Iterator[None]:
    if not connection.in_transaction:
        raise InvalidOperation("an earlier failure undid this whole transaction; start it again")
    connection.execute("SAVEPOINT step")
    try:
        yield
    except BaseException:
        if connection.in_transaction:
            connection.execute("ROLLBACK TO step")
        raise
    finally:
        if connection.in_transaction:
            connection.execute("RELEASE step")


def _close(connections: list[sqlite3.Connection], folder: str | None, process: int) -> None:
    if os.getpid() == process:
        while connections:
            connections.pop().close()
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
