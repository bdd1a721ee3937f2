"""Who is writing to a file: among processes, and within this thread."""

import fcntl
import inspect
import os
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from pymongo.errors import InvalidOperation

from docstore.backends.embedded.file import patiently


def _with_statement() -> FrameType | None:
    """The frame whose `with` is beginning a write, unless the write may rightly outlast it."""
    frame = sys._getframe(2)
    while frame.f_back:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
        if code.co_name.endswith("enter_context") or (is_generator and module[:9] != "docstore."):
            return None
        if not is_generator and code.co_name != "__enter__":
            break
        frame = frame.f_back
    return frame


@dataclass
class Writer:
    """A thread's open transaction."""

    store: object
    path: Path
    connection: sqlite3.Connection
    frame: FrameType | None = field(default_factory=_with_statement)
    log: int | None = None
    catch_up: Callable[[], None] | None = None
    """Writes what is being held back, before anything else uses the transaction."""

    def begin(self) -> None:
        """Queue for the log, on which SQLite keeps no lock of its own that ours could drop.

        That also keeps the checkpoint that ends one commit apart from the next commit, a race that
        can corrupt a database before SQLite 3.51.3.
        """
        WRITERS.by_path[self.path] = self
        with suppress(FileNotFoundError):  # The file is read-only, as the write itself will say.
            self.log = os.open(f"{self.path}-wal", os.O_RDONLY)
            fcntl.flock(self.log, fcntl.LOCK_EX)
        patiently(self.connection, "BEGIN IMMEDIATE")

    def commit(self) -> None:
        if WRITERS.by_path.get(self.path) is not self or not self.connection.in_transaction:
            raise InvalidOperation("this transaction was undone midway; start it again")
        self.connection.execute("COMMIT")

    def end(self) -> None:
        """May be cut short at any point, and called again."""
        with suppress(sqlite3.ProgrammingError):  # It has been closed.
            self.connection.rollback()
        if (log := self.log) is not None:
            fcntl.flock(log, fcntl.LOCK_UN)
            self.log = None
            os.close(log)
        if WRITERS.by_path.get(self.path) is self:
            del WRITERS.by_path[self.path]

    @property
    def is_running(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame and frame is not self.frame:
            frame = frame.f_back
        return frame is self.frame


class _Writers(threading.local):
    def __init__(self) -> None:
        self.by_path: dict[Path, Writer] = {}

    def current(self, path: Path) -> Writer | None:
        """The transaction that the caller is inside of."""
        writer = self.by_path.get(path) if self.by_path else None
        if writer is None or writer.is_running:
            if writer and writer.catch_up:
                writer.catch_up()
            return writer
        if writer.frame and writer.frame.f_code.co_flags & inspect.CO_COROUTINE:
            raise InvalidOperation("another task has a transaction open; do not await inside one")
        # Ctrl-C can land between a `with` and its block. What follows must not join that write.
        writer.end()
        return None


WRITERS = _Writers()
