"""Files, as a source."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import Any

from pymongo.errors import OperationFailure

from docstore.backends.files.contents import File
from docstore.backends.files.folder_columns import WithColumns, columns_of, has_columns
from docstore.backends.files.formats import FORMATS, chosen_format, refuse_unsuited
from docstore.backends.files.patterns import Found, Names, Patterns, format_of
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.snapshots import Snapshot
from docstore.backends.files.stretches import in_bundles
from docstore.backends.seams import Access, Place, Reading, Selection
from mapreduce.data.cutting import FEWEST_PARTITIONS
from mapreduce.data.partitions import Partition, Stream
from mapreduce.errors import BadInput
from mapreduce.native.fields import Fields


class FileSource:
    """Each read finds the files anew, and takes them as they are at its start."""

    is_repeatable = True

    def __init__(self, patterns: Names, options: ReadOptions) -> None:
        self._options, self._chosen, self._had_bytes = options, chosen_format(options), True
        self._patterns = Patterns(patterns, self._chosen)
        found = self._found()
        self.name = found[0].name
        refuse_unsuited(options, {self._chosen or each.format for each in found}, self.name)

    @property
    def place(self) -> Place:
        return Place(None, self._patterns.place)

    def exists(self) -> bool:
        """A file of no bytes is more likely a failed export than an empty collection."""
        return self._had_bytes

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.walk(selection))

    def access(self, selection: Selection, fields: Fields) -> Access:
        found = self._found()
        kinds = {self._chosen or each.format for each in found}
        is_bson = kinds <= {"bson", "archive", "json", "csv"}
        return Access("files", is_bson=is_bson and not any(has_columns(f.folders) for f in found))

    def walk(self, selection: Selection) -> Iterable[Partition]:
        files = self.files()
        size = sum(file.snapshot.size for file in files)
        # A known size makes tasks larger, which is wrong for those that carry their bytes.
        is_carried = any(file.is_packed or file.snapshot.is_private for file in files)
        return Stream(self._partitions(files), None if is_carried else size)

    def glimpse(self) -> Iterable[Partition]:
        return self._partitions(self.files())

    def snapshots(self) -> list[Snapshot]:
        try:
            return self._patterns.snapshots()
        except BadInput:
            raise
        except (OperationFailure, OSError) as error:
            raise BadInput(self.name, f"the scan's files have changed: {error}") from None

    def _found(self) -> list[Found]:
        return self._patterns.found()

    def _format(self, snapshot: Snapshot) -> str:
        return self._chosen or format_of(snapshot)

    def files(self) -> list[File]:
        snapshots = self.snapshots()
        self._had_bytes = any(each.size for each in snapshots)
        share = sum(each.size for each in snapshots) // FEWEST_PARTITIONS
        return [
            File(each, self._options, FORMATS[self._format(each)].is_text, share)
            for each in snapshots
        ]

    def _partitions(self, files: list[File]) -> Iterator[Partition]:
        columns = columns_of({file.snapshot.folders for file in files})
        parts = self.unbundled(files)
        if any(columns.values()):
            parts = (WithColumns(each, columns[each.file.snapshot.folders]) for each in parts)
        for bundle in in_bundles(parts, files[0]):
            yield bundle if len(bundle.parts) > 1 else bundle.parts[0]

    def unbundled(self, files: list[File]) -> Iterator[Any]:
        """Yield the files' partitions in order, each of which has its `file`."""
        for kind, alike in groupby(files, key=lambda file: self._format(file.snapshot)):
            yield from FORMATS[kind].read(list(alike))

    def settles_types(self, files: list[File]) -> bool:
        """Whether one file's cells can change the types of another's."""
        has_tables = any("types" in FORMATS[self._format(each.snapshot)].options for each in files)
        return has_tables or self._options.pattern is not None


class FixedFiles(FileSource):
    """Files as they were at an earlier moment, which several sources may share."""

    def __init__(self, snapshots: list[Snapshot], options: ReadOptions) -> None:
        self._snapshots = snapshots
        super().__init__([], options)

    @property
    def place(self) -> Place:
        return Place(None, "\n".join(sorted(each.location for each in self._snapshots)))

    def snapshots(self) -> list[Snapshot]:
        return self._snapshots

    def _found(self) -> list[Found]:
        return [Found(each, each.folders) for each in self._snapshots]
