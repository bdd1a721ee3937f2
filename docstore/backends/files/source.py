"""Files, as a source."""

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby

from docstore.backends.files.finding import files_named
from docstore.backends.files.formats import FORMATS, format_for, suffix_of
from docstore.backends.files.options import ReadOptions
from docstore.backends.files.stretches import File
from docstore.backends.seams import Reading, Selection
from mapreduce.errors import refusal, suggestion
from mapreduce.partitions import Partition, Stream


class FileSource:
    def __init__(self, patterns: Iterable[str | os.PathLike[str]], options: ReadOptions) -> None:
        chosen = options.format and options.format.lower()
        if chosen and chosen not in FORMATS and (chosen := format_for(f".{chosen}")) == "text":
            raise refusal(f"no format {options.format!r}; {suggestion(options.format, FORMATS)}")
        self._files = []
        for path in files_named(patterns):
            kind = chosen or format_for(suffix_of(path))
            self._files.append(
                (kind, File(path.absolute(), str(path), options, FORMATS[kind].is_text))
            )
        self.name = self._files[0][1].name
        is_for_csv = options != ReadOptions(options.format, options.encoding)
        if is_for_csv and all(kind != "csv" for kind, _ in self._files):
            raise refusal(f"those options are for CSV, and {self.name} is not; add --format csv")

    def exists(self) -> bool:
        """A file of no bytes is more likely a failed export than an empty collection."""
        return any(file.path.stat().st_size for _, file in self._files)

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.walk(selection))

    def walk(self, selection: Selection) -> Iterable[Partition]:
        files = [file for _, file in self._files]
        size = sum(file.path.stat().st_size for file in files)
        return Stream(self._partitions(), None if any(f.is_gzipped for f in files) else size)

    def glimpse(self) -> Iterable[Partition]:
        return self._partitions()

    def _partitions(self) -> Iterator[Partition]:
        for kind, files in groupby(self._files, key=lambda pair: pair[0]):
            yield from FORMATS[kind].read([file for _, file in files])
