"""Blocks that can be read again and again: in memory while few, and then in a nameless file."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

_HELD_BYTES = 2 * 1024 * 1024


class Spool:
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._sizes = list(map(self._file.write, blocks))

    def __iter__(self) -> Iterator[bytes]:
        start = 0
        for size in self._sizes:
            with self._lock:
                self._file.seek(start)
                block = self._file.read(size)
            yield block
            start += size
