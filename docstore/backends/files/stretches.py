"""Cut a file between its records, so that workers can each take a stretch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Self

from docstore.backends.files.contents import ENCODING_MEND, Cut, File
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.data.partitions import Bundle, Partition, bundled
from mapreduce.errors import BadInput

Boundary = Callable[[IO[bytes], int, int], int]
"""From a record's start and a later offset, finds a record's end between them, or the start."""

_STRETCH_BYTES = 4 * 1024 * 1024
_LONGEST = MAX_DOCUMENT_BYTES + 64  # Room to see that the next record has begun.


def line_ends(data: bytes) -> int:
    returns = b"\r" in data and data.count(b"\r") - data.count(b"\r\n")
    return data.count(b"\n") + returns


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
        line, left, last = 1 + lines_below, self.start + offset, b""
        with self.file.open() as stream:
            while left > 0 and (data := stream.read(min(left, _STRETCH_BYTES))[:left]):
                line += line_ends(last + data) - line_ends(last)
                left, last = left - len(data), data[-1:]
        return f"{self.file.name}, line {line}"

    def text(self, data: bytes, offset: int = 0) -> str:
        """Decode the bytes that stand at `offset`."""
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            cause = f"byte {data[error.start]:#x} is not UTF-8; {ENCODING_MEND}"
            raise BadInput(self.place(offset + error.start), cause) from None


@dataclass(frozen=True)
class StretchPartition:
    """What the partitions of most formats have in common."""

    stretch: Stretch

    @property
    def size(self) -> int:
        return self.stretch.size

    def portable(self) -> Self:
        return replace(self, stretch=self.stretch.portable())


def _stretch_size(file: File) -> int:
    return min(_STRETCH_BYTES, file.share + 256)


def in_bundles(partitions: Iterable[Partition], file: File) -> Iterator[Bundle]:
    """Put together what is far smaller than a stretch of `file`, or of those read with it."""
    return bundled(partitions, min(_STRETCH_BYTES, file.share) // 2)


def skimmed(file: File, boundary: Boundary, cut: Cut, start: int = 0) -> Iterator[Stretch]:
    """Like `stretches`, but keep nothing of a plain file, so long as `boundary` finds a place."""
    size = _stretch_size(file)
    if not file.snapshot.is_gzipped and not file.is_recoded:
        with file.open() as stream:
            while start + size < file.snapshot.size:
                if (end := boundary(stream, start, start + size)) == start:
                    break
                yield Stretch(file, start, end - start)
                start = end
    yield from (stretch for stretch, _ in stretches(file, cut, start))


def stretches(file: File, cut: Cut, start: int = 0) -> Iterator[tuple[Stretch, memoryview]]:
    """Yield each stretch from `start` on, with its bytes. The last may end inside a record."""
    wanted, hold = _stretch_size(file), file.snapshot.is_gzipped or file.is_recoded
    with file.open() as stream:
        data = stream.read(start)[start:] if hold else b""
        if not hold:
            stream.seek(start)
        while True:
            more = stream.read(min(max(wanted, len(data)), max(1, _LONGEST - len(data))))
            data += more
            if end := cut(data) if more else len(data):
                yield (
                    Stretch(file, start, end, data[:end] if hold else None, None if more else cut),
                    memoryview(data)[:end],
                )
                start += end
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
