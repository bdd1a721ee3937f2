"""A streaming job's input: whole lines of a file, as bytes."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mapreduce.errors import BadInput

# Hadoop's. A mapper that skips a header relies on getting a smaller file whole.
_SPLIT_BYTES = 128 * 1024 * 1024
_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Split:
    path: Path
    start: int
    size: int

    def portable(self) -> Self:
        return self

    def data(self) -> Iterator[bytes]:
        last = b"\n"
        for last in self._gunzipped() if _is_gzipped(self.path) else self._plain():
            yield last
        if not last.endswith(b"\n"):
            yield b"\n"

    def _plain(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            for done in range(0, self.size, _READ_BYTES):
                yield file.read(min(_READ_BYTES, self.size - done))

    def _gunzipped(self) -> Iterator[bytes]:
        try:
            with gzip.open(self.path) as file:
                yield from iter(lambda: file.read(_READ_BYTES), b"")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(str(self.path), f"it is not a whole gzip file ({error})") from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def splits_of(path: Path) -> Iterator[Split]:
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size:
            file.seek(size if _is_gzipped(path) else start + _SPLIT_BYTES)
            file.readline()
            end = min(file.tell(), size)
            yield Split(path.absolute(), start, end - start)
            start = end
