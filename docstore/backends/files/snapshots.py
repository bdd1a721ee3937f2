"""A file's bytes as they were when a read began. Every byte of a user's data comes through one.

There is a kind for each place that bytes come from: a disk, a pipe, a zip archive and a URL.
"""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


@dataclass(frozen=True)
class Snapshot(ABC):
    name: str
    """What messages and the `file` field call it. Its suffixes say how to read it."""
    size: int
    folders: tuple[str, ...] = field(default=(), kw_only=True)
    """The folders between the one that the user named and the file."""

    is_sequential: ClassVar[bool] = False
    """Whether to seek is to read all that comes before."""
    is_private: ClassVar[bool] = False
    """Whether only this machine has the bytes."""
    default_suffix: ClassVar[str] = ""

    @property
    def location(self) -> str:
        """Its name for a program in another working directory."""
        return self.name

    @property
    def identity(self) -> object:
        """What is equal for a file that two patterns have both found."""
        return self.location

    @property
    def stamp(self) -> str | None:
        """What is surely different once the contents are, or None if nothing is."""
        return None

    @abstractmethod
    def open(self, with_appended: bool = False) -> IO[bytes]:
        """Open the file. A read gives what the file held, or raises `BadInput`."""

    @abstractmethod
    def beside(self, name: str) -> "Snapshot | None":
        """The file of that name in the same folder, if there is one."""

    def is_growing(self) -> bool:
        """Whether the file has been appended to."""
        return False

    def portable(self) -> Self:
        """The same file, for a worker on another machine."""
        return self


class RawStream(io.RawIOBase):
    """A stream to read and seek in, which calls `close` when it is closed."""

    def __init__(self, close: Callable[[], None]) -> None:
        self._close = close

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._close()
        super().close()


class Ranges(RawStream):
    """A stream of `size` bytes, from a function that fills a buffer with those at an offset."""

    def __init__(
        self, fill: Callable[[memoryview, int], None], size: int, close: Callable[[], None]
    ) -> None:
        super().__init__(close)
        self._fill, self._size, self._offset = fill, size, 0

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if room := memoryview(buffer)[: max(0, self._size - self._offset)]:
            self._fill(room, self._offset)
        self._offset += len(room)
        return len(room)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size}
        self._offset = origins[whence] + offset
        return self._offset
