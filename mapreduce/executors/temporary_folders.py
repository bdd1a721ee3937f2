"""Folders in TMPDIR, which a later process clears if their owner was killed."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Final

from filelock import FileLock

_PREFIX: Final = "docstore-"
_LOCK: Final = "in-use.lock"
_MARK: Final = "temporary"
_SWEEP_SECONDS: Final = 1

_next_sweep: dict[str, float] = {}


class TemporaryFolder:
    """A lock shows that its owner lives. A process id could not: containers may share TMPDIR."""

    def __init__(self) -> None:
        _clear_abandoned(tempfile.gettempdir())
        self.path, self._owner = Path(tempfile.mkdtemp(prefix=_PREFIX)), os.getpid()
        self._lock = FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        (self.path / _MARK).touch()  # Marked last, or a sweep could find it unlocked.

    def remove(self) -> None:
        if os.getpid() == self._owner:  # A forked child leaves the folder to its parent.
            self._lock.release()
            shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _clear_abandoned(parent: str) -> None:
    if time.monotonic() < _next_sweep.get(parent, 0):
        return
    _next_sweep[parent] = time.monotonic() + _SWEEP_SECONDS
    for folder in Path(parent).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # The folder is in use, or is another user's.
            if not folder.is_symlink() and (folder / _MARK).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    pass  # Windows cannot remove the lock's file until it is released.
                shutil.rmtree(folder)
