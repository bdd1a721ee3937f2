"""Plain text: a document for each line, or for a streaming job the lines themselves."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from docstore.backends.files.contents import File
from docstore.backends.files.stretches import (
    Stretch,
    StretchPartition,
    after_last_line,
    line_ends,
    pieces,
    stretches,
)
from mapreduce.data.partitions import BATCH_BYTES, Batch
from mapreduce.errors import BadInput, Origin
from mapreduce.native import Document
from mapreduce.native.fields import Fields

# This is Hadoop's size. A mapper that skips a header relies on getting a smaller file whole.
_SPLIT_BYTES = 128 * 1024 * 1024
_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class TextStretch(StretchPartition):
    first_line: int

    def batches(self, fields: Fields) -> Iterator[Batch]:
        name, line = self.stretch.file.name, self.first_line
        for offset, piece in pieces(self.stretch.read(), after_last_line, BATCH_BYTES // 4):
            # Not splitlines, which also splits at form feeds and other separators.
            text = self.stretch.text(piece, offset).replace("\r\n", "\n").replace("\r", "\n")
            texts = text.removesuffix("\n").split("\n")
            documents = [
                Document(file=name, line=number, text=each)
                for number, each in enumerate(texts, line)
            ]
            yield Batch(documents, partial(_origin, name, line, texts))
            line += len(texts)


def _origin(name: str, first_line: int, texts: list[str], index: int) -> Origin:
    line = first_line + index
    return Origin({"file": name, "line": line, "text": texts[index]}, f"{name}, line {line}")


def text_partitions(file: File) -> Iterator[TextStretch]:
    line = 1
    for stretch, data in stretches(file, after_last_line, file.head(8)[0]):
        yield TextStretch(stretch, line)
        line += line_ends(bytes(data))


@dataclass(frozen=True)
class Split(StretchPartition):
    """A streaming job's input: whole lines of a file, as bytes."""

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
