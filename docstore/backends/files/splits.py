"""A streaming job's input: whole lines of a file, as bytes."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from docstore.backends.files.contents import File
from docstore.backends.files.stretches import Stretch, StretchPartition
from mapreduce.errors import BadInput

# This is Hadoop's size. A mapper that skips a header relies on getting a smaller file whole.
_SPLIT_BYTES = 128 * 1024 * 1024
_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Split(StretchPartition):
    @property
    def path(self) -> Path:
        return self.stretch.file.snapshot.path

    def data(self) -> Iterator[bytes]:
        """As in Hadoop, each line ends in a newline, whatever it was saved with."""
        file, start = self.stretch.file, self.stretch.start
        end = sys.maxsize if file.snapshot.is_gzipped else start + self.size
        with file.open() as stream:
            stream.seek(start)
            while start < end and (
                read := stream.read(min(end - start, _READ_BYTES) - 1) + stream.readline()
            ):
                if lines := file.finished(read, start, _after_last_newline):
                    lines = lines.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
                    yield lines if lines.endswith(b"\n") else lines + b"\n"
                start += len(read)


def _after_last_newline(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def splits_of(file: File) -> Iterator[Split]:
    if file.snapshot.path.suffix.lower() in (".bz2", ".xz", ".zip", ".zst", ".lz4", ".snappy"):
        raise BadInput(file.name, "only gzip is unpacked here; unpack it first")
    start, size = 0, file.snapshot.size
    with file.snapshot.open() as stream:
        while start < size:
            stream.seek(size if file.snapshot.is_gzipped else start + _SPLIT_BYTES)
            stream.readline()
            end = min(stream.tell(), size)
            yield Split(Stretch(file, start, end - start))
            start = end
