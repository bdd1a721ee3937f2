"""Files, as a source."""

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path

from pymongo.errors import OperationFailure

from docstore.backends.files.contents import File, suffix_of
from docstore.backends.files.formats import FORMATS, chosen_format, format_for, refuse_unsuited
from docstore.backends.files.names import files_named
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.snapshots import Snapshot, snapshots_of
from docstore.backends.files.stretches import in_bundles
from docstore.backends.open_databases import identity_of
from docstore.backends.seams import Access, Place, Reading, Selection
from mapreduce.data.partitions import FEWEST_PARTITIONS, Partition, Stream
from mapreduce.errors import BadInput
from mapreduce.native.fields import Fields

_TRIES = 3


class FileSource:
    """Each read finds the files anew, and takes them as they are at its start."""

    is_repeatable = True

    def __init__(self, patterns: Iterable[str | os.PathLike[str]], options: ReadOptions) -> None:
        chosen = chosen_format(options)
        self._patterns, self._options, self._chosen = list(map(Path, patterns)), options, chosen
        self._folder = Path() if all(map(Path.is_absolute, self._patterns)) else Path.cwd()
        self._had_bytes = True
        paths = files_named(self._patterns)
        self.name = str(paths[0])
        refuse_unsuited(options, set(map(self._format, paths)), self.name)

    @property
    def place(self) -> Place:
        """The paths and globs as given, so a folder that has gained files is the same source."""
        paths = (os.path.realpath(self._folder / each.expanduser()) for each in self._patterns)
        return Place(None, "\n".join(sorted(paths)))

    def exists(self) -> bool:
        """A file of no bytes is more likely a failed export than an empty collection."""
        return self._had_bytes

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.walk(selection))

    def access(self, selection: Selection, fields: Fields) -> Access:
        kinds = set(map(self._format, files_named(self._patterns, self._folder)))
        return Access("files", is_bson=kinds <= {"bson", "json", "csv"})

    def walk(self, selection: Selection) -> Iterable[Partition]:
        files = self._files()
        size = sum(file.snapshot.size for file in files)
        self._had_bytes = size > 0
        is_gzipped = any(file.snapshot.is_gzipped for file in files)
        return Stream(self._partitions(files), None if is_gzipped else size)

    def glimpse(self) -> Iterable[Partition]:
        return self._partitions(self._files())

    def snapshots(self) -> list[Snapshot]:
        """The files are listed twice, since a rotation may rename them as they are being noted."""
        for _ in range(_TRIES):
            try:
                noted = snapshots_of(files_named(self._patterns, self._folder), self._folder)
                again = (self._folder / each for each in files_named(self._patterns, self._folder))
                if [each.inode for each in noted] == list(map(identity_of, again)):
                    return noted
                failure = BadInput(self.name, "its files keep being renamed; read a copy of them")
            except BadInput as error:
                failure = error
            except (OperationFailure, OSError) as error:
                failure = BadInput(self.name, f"the scan's files have changed: {error}")
        raise failure

    def _format(self, path: Path) -> str:
        return self._chosen or format_for(suffix_of(path))

    def _files(self) -> list[File]:
        snapshots = self.snapshots()
        share = sum(each.size for each in snapshots) // FEWEST_PARTITIONS
        return [
            File(each, self._options, FORMATS[self._format(each.path)].is_text, share)
            for each in snapshots
        ]

    def _partitions(self, files: list[File]) -> Iterator[Partition]:
        for kind, alike in groupby(files, key=lambda file: self._format(file.snapshot.path)):
            for bundle in in_bundles(FORMATS[kind].read(list(alike)), files[0]):
                yield bundle if len(bundle.parts) > 1 else bundle.parts[0]


class FixedFiles(FileSource):
    """Files as they were at an earlier moment, which several sources may share."""

    def __init__(self, snapshots: list[Snapshot], options: ReadOptions) -> None:
        super().__init__([each.name for each in snapshots], options)
        self._snapshots = snapshots

    def snapshots(self) -> list[Snapshot]:
        return self._snapshots
