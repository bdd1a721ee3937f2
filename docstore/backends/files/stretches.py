"""Cut a file between its records, so that workers can each take a stretch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Self

from docstore.backends.files.contents import Cut, File
from docstore.backends.files.native import line_ends
from docstore.backends.files.snapshots import Snapshot
from mapreduce.data.cutting import FEWEST_PARTITIONS, bundled
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.data.partitions import Bundle, Partition
from mapreduce.errors import BadInput

Boundary = Callable[[IO[bytes], int, int], int]
"""From a record's start and a later offset, finds a record's end between them, or the start."""

_STRETCH_BYTES = 4 * 1024 * 1024
_LONGEST = MAX_DOCUMENT_BYTES + 64  # Room to see that the next record has begun.


def after_last_line(data: bytes) -> int:
    return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # A last \r may be half of \r\n.


@dataclass(frozen=True)
class Stretch:
    file: File
    start: int
    size: int
    held: bytes | None = None
    """The bytes themselves, where a worker could not seek to them."""
    ending: Cut | None = None
    """For a file's last stretch, which may end in a record that is half written."""
    line: int = 0
    """The line on which held bytes start, since finding it means unpacking all that is before."""

    def read(self) -> bytes:
        if (data := self.held) is None:
            with self.file.open() as stream:
                stream.seek(self.start)
                data = stream.read(self.size)
        return self.file.finished(data, self.start, self.ending) if self.ending else data

    def portable(self) -> Self:
        """A worker that is sent the bytes may have no file to look at."""
        settled = self if self.held is None else replace(self, held=self.read(), ending=None)
        return replace(settled, file=self.file.portable())

    def place(self, offset: int, lines_below: int = 0) -> str:
        """Where a byte of this stretch is. It reads a text file again, so it is for errors."""
        if not self.file.is_text:
            return f"{self.file.name}, byte {self.start + offset}"
        return f"{self.file.name}, line {self._line_at(offset) + lines_below}"

    def _line_at(self, offset: int) -> int:
        if not self.file.is_held:
            return 1 + _line_ends_before(self.file.snapshot, self.start + offset)
        if self.line and self.held is not None and offset >= 0:
            return self.line + line_ends(self.held[:offset])
        line, left, last = 1, self.start + offset, b""
        with self.file.open() as stream:
            while left > 0 and (data := stream.read(min(left, _STRETCH_BYTES))[:left]):
                line += line_ends(last + data) - line_ends(last)
                left, last = left - len(data), data[-1:]
        return line

    def fault(self, offset: int, cause: str, lines_below: int = 0) -> BadInput:
        return BadInput(self.place(offset, lines_below), cause)


def _line_ends_before(snapshot: Snapshot, end: int) -> int:
    starts = range(0, end, _STRETCH_BYTES)
    return sum(_line_ends_in(snapshot, each, min(end, each + _STRETCH_BYTES)) for each in starts)


@lru_cache(maxsize=16 * 1024)  # So a file with faults all through it is read only once more.
def _line_ends_in(snapshot: Snapshot, start: int, end: int) -> int:
    with snapshot.open() as stream:
        stream.seek(max(0, start - 1))
        last = stream.read(min(1, start))
        return line_ends(last + stream.read(end - start)) - line_ends(last)


@dataclass(frozen=True)
class StretchPartition:
    """What the partitions of most formats have in common."""

    stretch: Stretch

    @property
    def file(self) -> File:
        return self.stretch.file

    @property
    def size(self) -> int:
        return self.stretch.size

    def portable(self) -> Self:
        return replace(self, stretch=self.stretch.portable())

    def starting_at(self, offset: int) -> Self:
        """The rest of a stretch that is not held, from a record's start."""
        size = self.stretch.start + self.size - offset
        return replace(self, stretch=replace(self.stretch, start=offset, size=size))


def _stretch_size(file: File, start: int = 0) -> int:
    """Stretches grow if a file turns out to hold far more than its size, as a packed one may."""
    return min(_STRETCH_BYTES, max(file.share + 256, start // FEWEST_PARTITIONS))


def in_bundles(partitions: Iterable[Partition], file: File) -> Iterator[Bundle]:
    """Put together what is far smaller than a stretch of `file`, or of those read with it."""
    return bundled(partitions, min(_STRETCH_BYTES, file.share) // 2)


def skimmed(file: File, boundary: Boundary, cut: Cut, start: int = 0) -> Iterator[Stretch]:
    """Like `stretches`, but keep nothing of a plain file, so long as `boundary` finds a place."""
    size = _stretch_size(file)
    if not file.is_held:
        with file.open() as stream:
            while start + size < file.snapshot.size:
                if (end := boundary(stream, start, start + size)) == start:
                    break
                yield Stretch(file, start, end - start)
                start = end
    yield from (stretch for stretch, _ in stretches(file, cut, start))


def stretches(file: File, cut: Cut, start: int = 0) -> Iterator[tuple[Stretch, memoryview]]:
    """Yield each stretch from `start` on, with its bytes. The last may end inside a record."""
    hold = file.is_held
    with file.open() as stream:
        data = stream.read(start) if hold else b""
        line, data = 1 + line_ends(data[:start]), data[start:]
        if not hold:
            stream.seek(start)
        while True:
            wanted = _stretch_size(file, start)
            more = stream.read(min(max(wanted, len(data)), max(1, _LONGEST - len(data))))
            data += more
            if end := cut(data) if more else len(data):
                held, ending = data[:end] if hold else None, None if more else cut
                stretch = Stretch(file, start, end, held, ending, line if hold else 0)
                yield stretch, memoryview(data)[:end]
                start, line = start + end, line + line_ends(held or b"")
                if not hold:  # Reading the rest again costs less than joining it to the next.
                    stream.seek(start)
                data = data[end:] if hold else b""
            elif not more:
                return
            elif len(data) >= _LONGEST:
                place = Stretch(file, start, 0).place(len(data) - len(data.lstrip()))
                raise BadInput(place, "this record is over 16 MiB, or never ends; split or mend it")


def pieces(data: bytes, cut: Cut, size: int) -> Iterator[tuple[int, bytes]]:
    """Cut a stretch's bytes into batches, each with its offset."""
    start, reach = 0, size
    while start < len(data):
        piece = data[start : start + reach]
        if end := len(piece) if start + reach >= len(data) else cut(piece):
            yield start, piece[:end]
        start, reach = start + end, size if end else 2 * reach
