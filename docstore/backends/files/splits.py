"""A streaming job's input: whole lines of a file, as bytes."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Self

from docstore.backends.files.contents import File
from docstore.backends.files.stretches import Stretch, StretchPartition
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.errors import BadInput

# This is Hadoop's size. A mapper that skips a header relies on getting a smaller file whole.
_SPLIT_BYTES = 128 * 1024 * 1024
_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Split(StretchPartition):
    @property
    def path(self) -> str:
        return self.file.snapshot.location

    def portable(self) -> Self:
        if not self.file.snapshot.is_private:
            return super().portable()
        return replace(self, stretch=replace(self.stretch, held=b"".join(self.data())))

    def data(self) -> Iterator[bytes]:
        """As in Hadoop, each line ends in a newline, whatever it was saved with."""
        if self.stretch.held is not None:
            yield self.stretch.held
            return
        file, start = self.file, self.stretch.start
        end = sys.maxsize if file.is_packed else start + self.size
        with file.open() as stream:
            stream.seek(start)
            while start < end and (
                read := stream.read(min(end - start, _READ_BYTES) - 1) + _rest_of_line(stream, file)
            ):
                if lines := file.finished(read, start, _after_last_newline):
                    lines = lines.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
                    yield lines if lines.endswith(b"\n") else lines + b"\n"
                start += len(read)


def _after_last_newline(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def _rest_of_line(stream: IO[bytes], file: File) -> bytes:
    """A small packed file may hold a line that no memory could."""
    rest = stream.readline(MAX_DOCUMENT_BYTES if file.is_packed else -1)
    if file.is_packed and len(rest) == MAX_DOCUMENT_BYTES:
        raise BadInput(file.name, "it has a line of over 16 MiB; unpack it first")
    return rest


def splits_of(file: File) -> Iterator[Split]:
    if file.name.lower().endswith((".lz4", ".snappy")):  # As Hadoop writes them, they are unmarked.
        raise BadInput(file.name, "this compression is not read; unpack it first")
    file.refuse_other_kinds()
    start, size = 0, file.snapshot.size
    while start < size:
        end = size
        if not file.is_packed and start + _SPLIT_BYTES < size:
            with file.open() as stream:
                end = stream.seek(start + _SPLIT_BYTES) + len(stream.readline())
        yield Split(Stretch(file, start, end - start))
        start = end
