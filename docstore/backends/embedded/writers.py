"""Who is writing to a file: among processes, and within this thread."""

import fcntl
import inspect
import os
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from pymongo.errors import InvalidOperation


@contextmanager
def turn_at(path: Path) -> Iterator[None]:
    """Queue for the log, on which SQLite keeps no lock of its own that ours could drop.

    This also keeps the checkpoint that ends one commit apart from the next commit, a race that can
    corrupt a database before SQLite 3.51.3.
    """
    try:
        log = os.open(f"{path}-wal", os.O_RDONLY)
    except OSError:  # The file is read-only, as the write itself will say.
        yield
        return
    try:
        fcntl.flock(log, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(log, fcntl.LOCK_UN)
        os.close(log)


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
    connection: sqlite3.Connection
    held: ExitStack
    frame: FrameType | None = field(default_factory=_with_statement)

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
            return writer
        if writer.frame and writer.frame.f_code.co_flags & inspect.CO_COROUTINE:
            raise InvalidOperation("another task has a transaction open; do not await inside one")
        # Ctrl-C can land between a `with` and its block. What follows must not join that write.
        del self.by_path[path]
        writer.held.close()
        return None


WRITERS = _Writers()
