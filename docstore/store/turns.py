"""Writers take turns on a database, through locks on a small file beside it.

SQLite's own lock would keep them apart, but this one does three more things. It says who holds
it. It lets a waiting writer in ahead of one that has only just finished. And it keeps the
checkpoint that ends one commit apart from the next commit, a race that can corrupt a database
before SQLite 3.51.3.
"""

import errno
import os
import sqlite3
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from pymongo.errors import InvalidOperation, OperationFailure

from docstore.backends.descriptors import copy_permissions, read_at, try_lock, unlock
from docstore.backends.open_databases import gate
from docstore.store.sqlite_file import Wait, failure
from mapreduce.functions.shipping.parcels import HELD_LOCKS

# The writer whose turn it is locks the byte at _TURN, and the byte at its own number, so that the
# code which it starts can tell who holds the file. The first writer in line locks _NEXT.
_TURN: Final = 0
_NEXT: Final = 1
_SIGNATURE_BYTES: Final = 128
# After this long a writer goes ahead of the first in line, whose process may have been suspended.
_POLITE_SECONDS: Final = 0.1
_CAUSES: Final[dict[int | None, int]] = {
    errno.EACCES: sqlite3.SQLITE_READONLY,
    errno.EROFS: sqlite3.SQLITE_READONLY,
    errno.ENOSPC: sqlite3.SQLITE_FULL,
}


class TurnTaker(Protocol):
    number: int
    """Above 1, and unlike that of any other writer on this machine."""
    thread: threading.Thread


W = TypeVar("W", bound=TurnTaker)


class Turns(Generic[W]):
    """A process has one of these for each file, since its threads share its locks."""

    def __init__(self, database: Path) -> None:
        self._database, self._path = database, f"{database}-lock"
        self._descriptor: int | None = None
        self._holders: dict[int, W] = {}
        self._guard = threading.RLock()

    def forget_the_parents(self) -> None:
        """Start afresh after a fork: a child inherits no locks, and may close every descriptor."""
        self._holders, self._guard = {}, threading.RLock()
        self._close_descriptor()

    @property
    def writer(self) -> W | None:
        """Whose turn it is, if that is someone in this process."""
        return self._holders.get(_TURN)

    def take(self, writer: W, wait: Wait) -> None:
        if (holder := self.writer) and holder.thread is writer.thread:
            raise InvalidOperation(
                f"a session, another task, or another db on the same file, has a transaction open "
                f"on {self._database} in this thread, so this write could never get its turn; pass "
                "its session=, write from the code that began it, or wait until it ends"
            )
        while True:
            is_next = self._try(_NEXT, writer)
            if is_next or wait.seconds > _POLITE_SECONDS:
                if self._try(_TURN, writer):
                    break
                self._refuse_deadlock()
            wait.pause(self._holder())
        self._unlock(_NEXT, writer)
        self._try(writer.number, writer)
        self._sign()

    def release(self, writer: W) -> None:
        """Give up the writer's locks. This is safe to call when the writer holds none."""
        for byte in _NEXT, writer.number, _TURN:
            self._unlock(byte, writer)

    def close(self) -> None:
        """Remove the file unless it is in use. Whoever next needs it makes it again."""
        with self._guard:
            if self._holders or self._descriptor is None:
                return
            with suppress(OSError, OperationFailure):  # A temporary folder may be gone by now.
                if self._lock(_TURN):
                    os.unlink(self._path)
            self._close_descriptor()

    def _refuse_deadlock(self) -> None:
        if any(map(self._has_the_turn, HELD_LOCKS.get())):
            raise InvalidOperation(
                f"this code was started from within a transaction on {self._database}, which "
                "cannot take in a write from another thread or process, and may be waiting for "
                "it; write from the code that began the transaction, or after it ends"
            )

    def _has_the_turn(self, number: int) -> bool:
        with self._guard:
            if number in self._holders:
                return True
            if not try_lock(self._opened(), number, is_shared=True):
                return True
            unlock(self._opened(), number)
            return False

    def _sign(self) -> None:
        """Name this process in the file, unless it is named already: a write slows the commit."""
        program = os.path.basename("".join(sys.argv[:1]))
        signature = f"process {os.getpid()} ({program!a:.80})".ljust(_SIGNATURE_BYTES).encode()
        if self._signature() != signature:
            with self._guard, suppress(OSError):  # The commit itself will report a full disk.
                os.lseek(self._opened(), 0, os.SEEK_SET)
                os.write(self._opened(), signature)

    def _signature(self) -> bytes:
        with self._guard:
            return read_at(self._opened(), _SIGNATURE_BYTES, 0)

    def _holder(self) -> str:
        with self._guard:  # Or a thread that is only trying for the turn might seem to have it.
            if writer := self.writer:
                return f"thread {writer.thread.name!r} of this process"
        return self._signature().decode(errors="replace").strip() or "another writer"

    def _try(self, byte: int, writer: W) -> bool:
        with self._guard:
            if self._holders.setdefault(byte, writer) is not writer:
                return False
            if self._lock(byte):
                return True
            del self._holders[byte]
            return False

    def _lock(self, byte: int) -> bool:
        while True:
            descriptor = self._opened()
            if not try_lock(descriptor, byte):
                return False
            if byte != _TURN or os.fstat(descriptor).st_nlink:
                return True
            self._close_descriptor()  # Another process has removed that file.

    def _unlock(self, byte: int, writer: W) -> None:
        if self._holders.get(byte) is writer:
            with self._guard:
                if self._descriptor is not None:
                    unlock(self._descriptor, byte)
                del self._holders[byte]

    def _opened(self) -> int:
        if self._descriptor is None:
            try:
                if os.access(self._database, os.W_OK) and not os.access(self._path, os.W_OK):
                    Path(self._path).unlink(missing_ok=True)  # It is an earlier owner's lock file.
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            except OSError as error:
                cause = _CAUSES.get(error.errno, sqlite3.SQLITE_CANTOPEN)
                raise failure(self._database, cause, error) from error
            with suppress(OSError):  # Whoever may write to the database may lock it.
                copy_permissions(self._database, self._descriptor)
        return self._descriptor

    def _close_descriptor(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


_by_database: WeakValueDictionary[Path, Turns[Any]] = WeakValueDictionary()


def turns_for(database: Path) -> Turns[Any]:
    with gate():
        return _by_database.setdefault(database, Turns(database))


def _forget_the_parents_writers() -> None:
    for turns in _by_database.values():
        turns.forget_the_parents()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_writers)
