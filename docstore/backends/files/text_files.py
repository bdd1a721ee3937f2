"""Plain text: a document for each line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from docstore.backends.files.contents import File
from docstore.backends.files.decoding import bad_byte_in, decoded, lines_of
from docstore.backends.files.native import line_ends
from docstore.backends.files.stretches import (
    StretchPartition,
    after_last_line,
    pieces,
    stretches,
)
from mapreduce.data.partitions import BATCH_BYTES, Batch
from mapreduce.errors import BadInput, Origin
from mapreduce.native import Document
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject


@dataclass(frozen=True)
class TextStretch(StretchPartition):
    first_line: int

    def starting_at(self, offset: int) -> Self:
        passed = replace(self.stretch, size=offset - self.stretch.start, ending=None).read()
        return replace(super().starting_at(offset), first_line=self.first_line + line_ends(passed))

    def batches(self, fields: Fields) -> Iterator[Batch]:
        name, line = self.stretch.file.name, self.first_line
        for _, piece in pieces(self.stretch.read(), after_last_line, BATCH_BYTES // 4):
            texts = lines_of(text := decoded(piece))
            documents = [
                Document(file=name, line=number, text=each)
                for number, each in enumerate(texts, line)
            ]
            batch = Batch(documents, partial(_origin, name, line, texts))
            if bad_byte_in(text):
                causes = list(map(bad_byte_in, texts))
                for number, cause in enumerate(causes, line):
                    if cause:
                        reject(partial(BadInput, f"{name}, line {number}", cause))
                batch = batch.where([not cause for cause in causes])
            yield batch
            line += len(texts)


def _origin(name: str, first_line: int, texts: list[str], index: int) -> Origin:
    line = first_line + index
    return Origin({"file": name, "line": line, "text": texts[index]}, f"{name}, line {line}")


def text_partitions(file: File) -> Iterator[TextStretch]:
    line = 1
    for stretch, data in stretches(file, after_last_line, file.head(8)[0]):
        yield TextStretch(stretch, line)
        line += line_ends(bytes(data))
