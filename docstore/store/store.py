"""One database file, as this process reads and writes it."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path

from pymongo.errors import InvalidOperation, PyMongoError

from docstore.backends.open_databases import Connection, Pool, identity_of
from docstore.store import sqlite_file
from docstore.store.columns import CHUNK_POSITIONS, copy_new_chunks
from docstore.store.format import FORMAT_VERSION, migrate, version_of
from docstore.store.interrupts import contextmanager
from docstore.store.sqlite_file import Wait, check_same_file, connection_to, explained
from docstore.store.table import Table
from docstore.store.transactions import Level, Savepoint, Transaction
from docstore.store.turns import Turns, turns_for
from mapreduce.errors import refusal
from mapreduce.executors.temporary_folders import TemporaryFolder

_LOG_BYTES_KEPT = 32 * 1024 * 1024
_CHUNKS_TO_A_COMMIT = 16


class Store:
    """Lends each operation a connection of its own, since a connection is one transaction."""

    def __init__(
        self, path: Path | None, timeout: float | None = None, is_durable: bool = True
    ) -> None:
        folder = None
        if path is None:
            is_durable = False
            path = (folder := TemporaryFolder()).path / "temporary.db"
        self.path = Path(os.path.realpath(path))
        self._timeout = timeout
        self._before_use: dict[tuple[int, str], Callable[[], None]] = {}
        self.without_expiry: dict[str, float] = {}
        """Until when each collection is taken to have no TTL index."""
        version = version_of(self.path, self._wait())
        self._was_outdated = version < FORMAT_VERSION
        self.identity = identity_of(self.path)
        self._is_frozen = sqlite_file.is_frozen(self.path)
        expected = None if self._is_frozen else self.identity  # Its owner may replace it.
        connect = partial(_connect, self.path, expected, timeout, is_durable)
        self._pool = Pool(self.path, connect, keeps_connections=not self._is_frozen)
        self._turns: Turns[Transaction] = turns_for(self.path)
        self.close = weakref.finalize(self, _close, self._pool, self._turns, folder)
        is_writable = os.access(self.path, os.W_OK) and not self._is_frozen
        if not version or is_writable:  # A read-only file is read in its old format.
            self._bring_up_to_date(is_new=not version)

    def _bring_up_to_date(self, is_new: bool) -> None:
        try:
            if is_new:
                self._migrate(self._wait())
            with self._borrowed() as connection:
                self._wait().execute(connection, "PRAGMA journal_mode = WAL")
            # If the disk is full or someone else is writing, a later write does this instead.
            with suppress(PyMongoError):
                self._migrate(Wait(self.path, 0))
                self._copy_missing_columns()
        except BaseException:
            self.close()
            raise

    def _migrate(self, wait: Wait) -> None:
        if self._was_outdated:
            with self.writing(wait=wait):  # Every write migrates an outdated file first.
                pass
            self._was_outdated = False

    def _copy_missing_columns(self) -> None:
        lagging = f"SELECT name FROM collections WHERE chunks < last_position / {CHUNK_POSITIONS}"
        while True:
            with self.reading() as connection:
                if not (names := connection.execute(lagging).fetchall()):
                    return
            with self.writing(wait=Wait(self.path, 0)) as level:
                if table := Table.find(level.connection, names[0][0]):
                    copy_new_chunks(table, _CHUNKS_TO_A_COMMIT)
                    table.save()

    def level(self) -> Level | None:
        """The transaction, or the savepoint in one, that the caller is within."""
        transaction = self._turns.writer
        is_ours = transaction is not None and transaction.pool is self._pool
        return transaction.callers_level() if transaction and is_ours else None

    @contextmanager
    def before_each_use(self, collection: str, action: Callable[[], None]) -> Iterator[None]:
        """Within this, call `action` before this thread reads or writes the collection."""
        key = threading.get_ident(), collection
        self.announce_use(collection)
        outer = self._before_use.get(key)
        try:
            self._before_use[key] = action
            yield
        finally:
            del self._before_use[key]
            if outer:
                self._before_use[key] = outer

    def announce_use(self, collection: str) -> None:
        if self._before_use and (
            action := self._before_use.get((threading.get_ident(), collection))
        ):
            action()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One moment's view, which includes the unfinished writes of the caller's transaction."""
        if level := self.level():
            yield level.connection
            return
        watch = sqlite_file.unchanged(self.path) if self._is_frozen else nullcontext()
        with watch, self._borrowed() as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self, is_joinable: bool = False, wait: Wait | None = None) -> Iterator[Level]:
        """All or nothing. Within a transaction, it commits when that one does.

        The block must be `is_joinable` if other calls are to write within it.
        """
        outer, wait = self.level(), wait or self._wait()
        level = Savepoint(outer) if outer else Transaction(self._pool, self._turns, wait)
        with explained(self.path):
            try:
                level.begin()
                if self._was_outdated:  # It may have been read-only or busy when it was opened.
                    migrate(level.connection, self.path)
                level.is_joinable = is_joinable
                yield level
                if not outer:
                    check_same_file(self.path, self.identity)
                level.commit()
            except (KeyboardInterrupt, GeneratorExit):
                if level.is_open:
                    level.connection.is_spoilt = True
                raise
            finally:
                try:
                    level.end()
                except BaseException:  # Ctrl-C may have cut it short, with the turn still held.
                    level.end()
                    raise

    def collection_names(self) -> list[str]:
        with self.reading() as connection:
            return [row[0] for row in connection.execute("SELECT name FROM collections ORDER BY 1")]

    def backup(self, path: Path) -> None:
        if self.level():
            raise InvalidOperation("a backup cannot be made within a transaction; end it first")
        is_taken = os.path.lexists(path) or os.path.lexists(f"{path}-wal")
        if is_taken or not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):
            raise refusal(f"cannot back up to {path}; name a new file in a writable folder")
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
            draft = Path(folder, path.name).resolve()
            with self._borrowed() as source, closing(connection_to(draft, "rwc")) as copy:
                source.backup(copy)
            draft.chmod(self.path.stat().st_mode | 0o200)
            draft.rename(path)

    def _wait(self) -> Wait:
        return Wait(self.path, self._timeout)

    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        with explained(self.path):
            connection = self._pool.borrow()
            try:
                yield connection
            except (KeyboardInterrupt, GeneratorExit):
                connection.is_spoilt = True
                raise
            finally:
                connection.rollback()
                self._pool.give_back(connection)


def _connect(
    path: Path, identity: tuple[int, int] | None, timeout: float | None, is_durable: bool
) -> Connection:
    if identity:
        check_same_file(path, identity)
    connection = connection_to(path)
    # The first read opens the log, and may have to wait for a checkpoint.
    Wait(path, timeout).execute(connection, "SELECT count(*) FROM sqlite_master")
    connection.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'OFF'}")
    connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
    connection.execute("PRAGMA page_size = 16384")  # It applies to a new file only.
    connection.execute("PRAGMA secure_delete = FAST")
    connection.execute("PRAGMA cache_size = -16000")
    return connection


def _close(pool: Pool, turns: Turns[Transaction], folder: TemporaryFolder | None) -> None:
    pool.close()
    turns.close()
    if folder:
        folder.remove()
