"""A file on a disk, as it was when a read began.

Nothing is copied or held open. After each read the file is compared with what was noted of it:
its inode, size and time of change, and checksums of samples. The samples tell an append from a
rewrite that is longer, and catch a change that a coarse clock hides.
"""

import io
import os
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Self

import psutil

from docstore.backends.descriptors import changed_at, read_at, read_into
from docstore.backends.files.databases import not_data
from docstore.backends.files.snapshots import Ranges, Snapshot
from docstore.backends.open_databases import is_open_database_file
from mapreduce.errors import BadInput

_SAMPLE_BYTES = 16 * 1024
_SAMPLES = 256  # The files of a read share these. Up to 4 MiB, the samples cover every byte.
_SPOT_CHECKS = 16
_WRITE_SECONDS = 1.0  # An append changes a file's time up to this long before its size.
_TICK_SECONDS = 2.0
_PAUSE_SECONDS = 0.1  # A writer may pause this long between the halves of a record.
_BUFFERING_SECONDS = 5.0  # A buffered writer may pause this long between blocks, mid-record.


@dataclass(frozen=True)
class LocalFile(Snapshot):
    path: Path
    inode: tuple[int, int] | None
    """None for another machine, which numbers the file its own way or has a copy."""
    changed_at: float
    taken_at: float
    labels: tuple[float, ...]
    """When the file was last written, and then its permissions, owners and number of names."""
    checksums: tuple[tuple[int, int], ...] = ()
    """Each sample's offset and CRC, the file's first and last bytes among them."""

    @property
    def location(self) -> str:
        return str(self.path.absolute())

    @property
    def stamp(self) -> str | None:
        """A file that changed a moment ago may change again within one tick of a coarse clock."""
        is_settled = self.taken_at - self.changed_at > _TICK_SECONDS
        return repr((self.size, self.inode, self.changed_at, self.labels)) if is_settled else None

    def beside(self, name: str) -> Snapshot | None:
        if not self.path.with_name(name).is_file():
            return None
        [found] = snapshots_of([self.path.with_name(name)], Path())
        return replace(found, name=str(Path(self.name).with_name(name)))

    def portable(self) -> Self:
        return replace(self, inode=None)

    def open(self, with_appended: bool = False) -> IO[bytes]:
        if not self.size:
            return io.BytesIO()
        file = self._opened()
        size = os.fstat(file.fileno()).st_size if with_appended else self.size
        return io.BufferedReader(Ranges(partial(self._fill, file.fileno()), size, file.close))

    def is_growing(self) -> bool:
        """Whether the file has been appended to. If it changed just now, wait a moment to see."""
        with self._opened() as file:
            if self._grows(file.fileno(), _PAUSE_SECONDS):
                return True
            is_recent = time.time() - self.changed_at < _BUFFERING_SECONDS
            is_unfinished = is_recent and _is_open_to_a_writer(self.path)
            return is_unfinished and self._grows(file.fileno(), _BUFFERING_SECONDS)

    def _fill(self, descriptor: int, buffer: memoryview, offset: int) -> None:
        with self._explained():
            count = read_into(descriptor, buffer, offset)
            if count < len(buffer) or not self._is_intact(descriptor, offset, offset + count):
                raise self._changed("it was cut short or rewritten")

    def _is_intact(self, descriptor: int, start: int, end: int) -> bool:
        status = os.fstat(descriptor)
        is_touched = self._is_touched(status)
        samples = [each for each in self.checksums if start - _SAMPLE_BYTES < each[0] < end]
        if is_touched or status.st_size != self.size:
            samples += self.checksums[:: len(self.checksums) // _SPOT_CHECKS + 1]
            samples += self.checksums[-1:]
        if status.st_size < self.size or any(
            self._checksum(descriptor, offset) != checksum for offset, checksum in samples
        ):
            return False
        has_gaps = len(self.checksums) * _SAMPLE_BYTES < self.size
        return not (is_touched and has_gaps) or self._grows(descriptor, _WRITE_SECONDS)

    def _is_touched(self, status: os.stat_result) -> bool:
        if changed_at(status) == self.changed_at:
            return False
        written, *others = _labels(status)
        if written == self.labels[0] and tuple(others) != self.labels[1:]:
            return False  # A chmod, a chown or a new link has moved the time.
        # A copy has a time of its own, which is before the read began.
        return self.inode is not None or changed_at(status) > self.taken_at

    def _grows(self, descriptor: int, seconds: float) -> bool:
        """Whether the file grows before it has gone unchanged for `seconds`."""
        quiet = max(0.0, time.time() - changed_at(os.fstat(descriptor)))
        deadline = time.monotonic() + seconds - quiet
        while os.fstat(descriptor).st_size <= self.size:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True

    def _checksum(self, descriptor: int, offset: int) -> int:
        return zlib.crc32(read_at(descriptor, min(_SAMPLE_BYTES, self.size - offset), offset))

    def sampled(self, count: int) -> Self:
        if not self.size:
            return self
        count = min(count, -(-self.size // _SAMPLE_BYTES))
        last = max(0, self.size - _SAMPLE_BYTES)
        offsets = [last * number // max(1, count - 1) for number in range(count)]
        with self._opened() as file, self._explained():
            checksums = tuple((each, self._checksum(file.fileno(), each)) for each in offsets)
        return replace(self, checksums=checksums)

    def _opened(self) -> io.FileIO:
        with self._explained():
            if is_open_database_file(self.path):
                raise not_data(self.name)
            file = io.FileIO(self.path)
        status = os.fstat(file.fileno())
        if self.inode not in (None, (status.st_dev, status.st_ino)):
            file.close()
            raise self._changed("it was replaced")
        return file

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._changed("it was moved or removed") from None
        except OSError as error:
            raise BadInput(self.name, f"it cannot be read: {error.strerror}") from None

    def _changed(self, cause: str) -> BadInput:
        if self.inode is None:
            return BadInput(
                self.name,
                f"a worker on {socket.gethostname()} cannot see the client's {self.path}; put the "
                "file at that path on every machine, and leave it unchanged until the job ends",
            )
        return BadInput(self.name, f"{cause} while it was being read; read it again, or a copy")


def _labels(status: os.stat_result) -> tuple[float, ...]:
    return status.st_mtime, status.st_mode, status.st_uid, status.st_gid, status.st_nlink


def _is_open_to_a_writer(path: Path) -> bool:
    """Whether another process has the file open to write. Off Linux, any opening counts."""
    real = os.path.realpath(path)
    return any(
        each.path == real and getattr(each, "mode", None) != "r"
        for process in psutil.process_iter(["open_files"])
        for each in process.info["open_files"] or ()
        if process.pid != os.getpid()
    )


def snapshots_of(paths: list[Path], folder: Path) -> list[LocalFile]:
    """Note all the files at one moment. A relative path starts from `folder`."""
    noted, now = [], time.time()
    for path in paths:
        try:
            status = (folder / path).stat()
        except OSError as error:
            raise BadInput(str(path), f"it cannot be read: {error.strerror}") from None
        size, inode, changed = status.st_size, (status.st_dev, status.st_ino), changed_at(status)
        noted.append(
            LocalFile(str(path), size, folder / path, inode, changed, now, _labels(status))
        )
    total = max(1, sum(each.size for each in noted))
    return [each.sampled(max(2, -(-_SAMPLES * each.size // total))) for each in noted]
