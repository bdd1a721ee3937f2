"""A streaming job's input: whole lines of a file, as bytes."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import TextIOWrapper
from typing import Self

from docstore.backends.files.contents import File
from docstore.backends.files.stretches import Stretch, StretchPartition, after_last_line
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
        file, offset, rest = self.file, self.stretch.start, b""
        end = sys.maxsize if file.is_packed else offset + self.size
        with file.open() as stream:
            stream.seek(offset)
            while read := stream.read(min(end - offset, _READ_BYTES)):
                data = rest + read if offset else read.removeprefix(BOM_UTF8)
                offset += len(read)
                cut = after_last_line(data)
                yield _with_newlines(data[:cut])
                rest = data[cut:]
                # A small packed file may hold a line that no memory could.
                if file.is_packed and len(rest) > MAX_DOCUMENT_BYTES:
                    raise BadInput(file.name, "it has a line of over 16 MiB; unpack it first")
        if last := file.finished(rest, offset - len(rest), after_last_line):
            yield _with_newlines(last + b"\n")


def _with_newlines(lines: bytes) -> bytes:
    return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _start_of_next_line(file: File, offset: int) -> int:
    with file.open() as stream:
        stream.seek(offset)
        # Latin-1 has a character for each byte, and this reader knows all three ends of a line.
        with TextIOWrapper(stream, "latin-1", newline="") as text:
            return offset + len(text.readline())


def splits_of(file: File) -> Iterator[Split]:
    if file.name.lower().endswith((".lz4", ".snappy")):  # As Hadoop writes them, they are unmarked.
        raise BadInput(file.name, "this compression is not read; unpack it first")
    file.refuse_other_kinds()
    start, size = 0, file.snapshot.size
    while start < size:
        end = size
        if not file.is_packed and start + _SPLIT_BYTES < size:
            end = _start_of_next_line(file, start + _SPLIT_BYTES)
        yield Split(Stretch(file, start, end - start))
        start = end
