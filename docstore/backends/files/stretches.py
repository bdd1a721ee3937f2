"""Cut a file between its records, so that workers can each take a stretch."""

import codecs
import gzip
import mmap
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self, cast

from docstore.backends.files.options import ReadOptions
from mapreduce.encoding import MAX_DOCUMENT_BYTES
from mapreduce.errors import BadInput
from mapreduce.partitions import FEWEST_PARTITIONS

Cut = Callable[[bytes], int]
"""Given bytes that start with a record, where the last whole record ends; or 0."""
Boundary = Callable[[mmap.mmap, int], int]
"""The same, for a record that starts at an offset. It may give 0 wherever it cannot tell."""

_STRETCH_BYTES = 4 * 1024 * 1024
_LONGEST = MAX_DOCUMENT_BYTES + 64  # Room to see that the next record has begun.
ENCODING_MEND = "text is read as UTF-8 unless --encoding names another, such as cp1252 or utf-16"


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """As the user wrote it."""
    options: ReadOptions
    is_text: bool = True

    @property
    def is_gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def is_recoded(self) -> bool:
        return self.is_text and not self.options.is_utf8

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its contents, unzipped, and if text, in UTF-8."""
        try:
            with (gzip.open if self.is_gzipped else open)(self.path, "rb") as stream:
                recoded = codecs.EncodedFile(stream, "utf-8", self.options.encoding)
                yield cast(IO[bytes], recoded if self.is_recoded else stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(self.name, f"it is not a whole gzip file ({error})") from None
        except UnicodeError as error:
            raise BadInput(self.name, f"{error}; name its encoding with --encoding") from None

    def head(self, size: int) -> tuple[int, bytes]:
        """Where the contents start, after any byte-order mark, and their first bytes."""
        with self.open() as stream:
            head = stream.read(size)
        start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise BadInput(f"{self.name}, line 1", f"this is not UTF-8 text; {ENCODING_MEND}")
        return start, head[start:]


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

    def read(self) -> bytes:
        if self.held is not None:
            return self.held
        with self.file.open() as stream:
            stream.seek(self.start)
            data = stream.read(self.size)
        if len(data) != self.size:
            raise BadInput(self.file.name, "it shrank while it was being read; run the job again")
        return data

    def line_at(self, offset: int) -> int:
        """The line of a byte of this stretch. It reads the file again, so it is for errors."""
        line, left, last = 1, self.start + offset, b""
        with self.file.open() as stream:
            while left > 0 and (data := stream.read(min(left, _STRETCH_BYTES))[:left]):
                line += line_ends(last + data) - line_ends(last)
                left, last = left - len(data), data[-1:]
        return line

    def place(self, offset: int) -> str:
        if self.file.is_text:
            return f"{self.file.name}, line {self.line_at(offset)}"
        return f"{self.file.name}, byte {self.start + offset}"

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
        return self


def _stretch_size(file: File) -> int:
    return min(_STRETCH_BYTES, file.path.stat().st_size // FEWEST_PARTITIONS + 256)


def skimmed(file: File, boundary: Boundary, cut: Cut, start: int = 0) -> Iterator[Stretch]:
    """Like `stretches`, but copy nothing of a plain file, so long as `boundary` finds a place."""
    size = _stretch_size(file)
    if not file.is_gzipped and not file.is_recoded:
        with file.open() as stream:
            while start + size < os.fstat(stream.fileno()).st_size:
                before = start % mmap.ALLOCATIONGRANULARITY
                place = {"access": mmap.ACCESS_READ, "offset": start - before}
                with mmap.mmap(stream.fileno(), before + size, **place) as window:
                    if not (end := boundary(window, before)):
                        break
                yield Stretch(file, start, end - before)
                start += end - before
    yield from (stretch for stretch, _ in stretches(file, cut, start))


def stretches(file: File, cut: Cut, start: int = 0) -> Iterator[tuple[Stretch, memoryview]]:
    """Yield each stretch from `start` on, with its bytes. The last may end inside a record."""
    wanted, hold = _stretch_size(file), file.is_gzipped or file.is_recoded
    with file.open() as stream:
        data = stream.read(start)[start:] if hold else b""
        if not hold:
            stream.seek(start)
        while True:
            more = stream.read(min(max(wanted, len(data)), max(1, _LONGEST - len(data))))
            data += more
            if end := cut(data) if more else len(data):
                yield (
                    Stretch(file, start, end, data[:end] if hold else None),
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
