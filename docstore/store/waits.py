"""Waiting for a file that someone else holds."""

import sqlite3
import time
from pathlib import Path
from typing import Final

from pymongo.errors import ExecutionTimeout

from mapreduce.errors import codes
from mapreduce.errors.tracebacks import warn_caller

_LONG_SECONDS: Final = 5
_RECOVERY_SECONDS: Final = 60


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
