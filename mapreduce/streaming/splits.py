"""A streaming job's input: whole lines of a file, as bytes."""

import gzip
import sys
import zlib
from codecs import BOM_UTF8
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
        """As in Hadoop, each line ends in a newline, whatever it was saved with."""
        is_gzipped = _is_gzipped(self.path)
        left = sys.maxsize if is_gzipped else self.size
        try:
            with (gzip.open if is_gzipped else open)(self.path, "rb") as file:
                file.seek(self.start)
                while left > 0 and (
                    lines := file.read(min(left, _READ_BYTES) - 1) + file.readline()
                ):
                    left -= len(lines)
                    lines = lines.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
                    yield lines if lines.endswith(b"\n") else lines + b"\n"
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(str(self.path), f"it is not a whole gzip file ({error})") from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def splits_of(path: Path) -> Iterator[Split]:
    if path.suffix.lower() in (".bz2", ".xz", ".zip", ".zst", ".lz4", ".snappy"):
        raise BadInput(str(path), "only gzip is unpacked here; unpack it first")
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size:
            file.seek(size if _is_gzipped(path) else start + _SPLIT_BYTES)
            file.readline()
            end = min(file.tell(), size)
            yield Split(path.absolute(), start, end - start)
            start = end
