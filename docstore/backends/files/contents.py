"""A file's contents: unzipped, in UTF-8, and without a record that is still being written."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self, cast

from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.snapshots import Snapshot
from mapreduce.errors import BadInput

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Cut = Callable[[bytes], int]
"""Given bytes that start with a record, where the last whole record ends; or 0."""

ENCODING_MEND = "text is read as UTF-8 unless --encoding names another, such as cp1252 or utf-16"
_READ_BYTES = 64 * 1024
_UTF8 = ("utf-8", "utf-8-sig")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class File:
    snapshot: Snapshot
    options: ReadOptions = field(default_factory=ReadOptions)
    is_text: bool = True
    share: int = 0
    """The size of all the files that are read with it, divided by `FEWEST_PARTITIONS`."""

    @property
    def name(self) -> str:
        return self.snapshot.name

    @property
    def is_recoded(self) -> bool:
        return self.is_text and codecs.lookup(self.options.encoding).name not in _UTF8

    def portable(self) -> Self:
        return replace(self, snapshot=self.snapshot.portable())

    @contextmanager
    def open(self, with_appended: bool = False) -> Iterator[IO[bytes]]:
        """Its contents, unzipped, and if text, in UTF-8."""
        try:
            with self.snapshot.open(with_appended) as stream:
                if self.snapshot.is_gzipped:
                    stream = io.BufferedReader(_Unzipped(stream, self.snapshot))
                recoded = codecs.EncodedFile(stream, "utf-8", self.options.encoding)
                yield cast(IO[bytes], recoded) if self.is_recoded else stream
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

    def finished(self, last: bytes, start: int, cut: Cut) -> bytes:
        """The contents' last bytes, without a record that a writer has since gone on with."""
        rest = last[cut(last) :]
        if not (rest.strip(b"\r\n") if self.is_text else rest) or not self.snapshot.is_growing():
            return last
        is_whole_line = self.is_text and (
            last.endswith(b"\r") or self._appended_byte(start + len(last)) in (b"\r", b"\n")
        )
        return last[: cut(last + b"\n" if is_whole_line else last)]

    def _appended_byte(self, offset: int) -> bytes:
        with self.open(with_appended=True) as stream:
            if not self.is_recoded:
                stream.seek(offset)
                return stream.read(1)
            while (data := stream.read(_READ_BYTES)) and offset >= len(data):
                offset -= len(data)
            return data[offset : offset + 1]


class _Unzipped(gzip.GzipFile):
    """A gzip file that is still being written ends where its writer had got to."""

    def __init__(self, stream: IO[bytes], snapshot: Snapshot) -> None:
        super().__init__(fileobj=io.BufferedReader(cast(io.RawIOBase, stream), _READ_BYTES * 4))
        self._snapshot = snapshot

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            return self.readinto1(memoryview(buffer)[:_READ_BYTES])
        except EOFError:
            if self._snapshot.is_growing():
                return 0
            raise
