"""Files, as the source of an incremental job."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Final

import xxhash

from docstore.backends.files.bson_files import BsonStretch
from docstore.backends.files.contents import File
from docstore.backends.files.csv.table import Table
from docstore.backends.files.folder_columns import WithColumns, columns_of
from docstore.backends.files.json_files import JsonStretch
from docstore.backends.files.local_files import LocalFile
from docstore.backends.files.source import FileSource
from docstore.backends.files.stretches import in_bundles
from docstore.backends.files.text_files import TextStretch
from docstore.backends.seams import Changes
from docstore.language.values import Doc
from mapreduce.data.partitions import Partition
from mapreduce.data.tags import Counted, tag_of
from mapreduce.errors import refusal

_READ_BYTES: Final = 4 * 1024 * 1024
_ROOM_AT_THE_END: Final = 1 << 16
_ROOM_BETWEEN: Final = 1 << 6
_ROWS_IN_A_PARTITION: Final = 1 << 32
_WHOLE_JSON: Final = re.compile(rb"(?:\A|\n)(?:[ \t]*\{[^\n]*)?\}\r?\n\s*\Z")


class FileFollower:
    """A document's tag is its file's rank, and then a number that rises through the file.

    The cursor has a note of each file: its `rank`, `stamp`, `size` and `digest`, how it was `read`,
    and the offset from which it could be `resumed` if it grew.
    """

    needs_filtering = True

    def __init__(self, source: FileSource) -> None:
        self._source = source

    @contextmanager
    def changes(self, cursor: Doc | None) -> Iterator[Changes]:
        files = self._source.files()
        if piped := [each.name for each in files if each.snapshot.is_private]:
            raise refusal(
                f"an incremental job cannot follow a pipe ({piped[0]}); save it to a file"
            )
        options = repr(files[0].options)
        reason = None
        if cursor is None or cursor.get("options") != options:
            cursor, reason = {"files": []}, "the source, or how it is read, has changed"
        self._known = {each["location"]: each for each in cursor["files"]}
        self._columns = columns_of({each.snapshot.folders for each in files})
        locations = list(_locations(files))
        notes = list(map(self._note, files, locations, self._ranks(locations)))
        changes = Changes([], [], {"options": options, "files": notes}, reason)
        yield changes._replace(partitions=self._partitions(files, notes, changes.stale))

    def settle(self, is_committed: bool) -> None:
        """Files keep nothing for a follower."""

    def _ranks(self, locations: list[str]) -> Iterator[int]:
        """A file keeps its rank if the order allows. A new one is ranked between its neighbours."""
        old = [self._known.get(each, {}).get("rank", 0) for each in locations]
        following, upper = [], 0
        for rank in reversed(old):
            following.append(upper := rank or upper)
        last = 0
        for rank, upper in zip(old, reversed(following), strict=True):
            room = min((upper - last) // 2, _ROOM_BETWEEN) if upper > last else _ROOM_AT_THE_END
            yield (last := rank if rank > last else last + max(room, 1))

    def _note(self, file: File, location: str, rank: int) -> Doc:
        """`start` is where the file's new records begin, or None if it has none."""
        snapshot = file.snapshot
        old = self._known.get(location, {})
        place = {"rank": rank, "name": repr((file.name, self._columns[snapshot.folders]))}
        if any(old.get(name) != place[name] for name in place):
            old = {}
        note = {**old, **place, "location": location, "stamp": snapshot.stamp}
        if snapshot.stamp is not None and snapshot.stamp == old.get("stamp"):
            return note | {"start": None}
        before, digest = _digests(file, old.get("size", 0))
        start: int | None = 0
        if before is not None and before == old.get("digest"):
            start = None if snapshot.size == old["size"] else old.get("resumed") or 0
        if start is not None:
            note["resumed"] = None
        return note | {"size": snapshot.size, "digest": digest, "start": start}

    def _partitions(
        self, files: list[File], notes: list[Doc], stale: list[bytes]
    ) -> Iterator[Partition]:
        """This fills in `stale` and the notes, since a table's types show only as it is read."""
        places = {(note["location"], note["rank"]) for note in notes}
        gone = [x["rank"] for x in self._known.values() if (x["location"], x["rank"]) not in places]
        by_file = {id(file): note for file, note in zip(files, notes, strict=True)}
        changed = [each for each in files if by_file[id(each)]["start"] is not None]
        if (changed or gone) and self._source.settles_types(files):
            changed = files
        parts = groupby(self._source.unbundled(changed), lambda each: id(each.file))
        tagged = (each for key, own in parts for each in self._tagged(by_file[key], own))
        yield from in_bundles(tagged, files[0])
        starts = {x["rank"]: start for x in notes if (start := x.pop("start")) is not None}
        for rank, start in sorted((starts | dict.fromkeys(gone, 0)).items()):
            stale += tag_of(start, tag_of(rank)), tag_of(rank + 1)

    def _tagged(self, note: Doc, parts: Iterator[Any]) -> Iterator[Partition]:
        for index, part in enumerate(parts):
            if not index and (reading := _reading(part)) != note.get("read"):
                note |= {"start": 0, "read": reading}
            if (start := note["start"]) is None:
                return
            first, note["resumed"] = index * _ROWS_IN_A_PARTITION, None
            if _can_resume(part):
                note["resumed"] = _end_of_whole_records(part)
                if part.stretch.start + part.size <= start:
                    continue
                part = part.starting_at(start) if part.stretch.start < start else part
                first = part.stretch.start  # No record is shorter than a byte.
            columns = self._columns[part.file.snapshot.folders]
            yield Counted(
                WithColumns(part, columns) if columns else part, tag_of(note["rank"]), first
            )


def _locations(files: list[File]) -> Iterator[str]:
    """One for each file, though two members of an archive, or two URLs, may share a name."""
    earlier: Counter[str] = Counter()
    for location in (each.snapshot.location for each in files):
        yield f"{location}\0{earlier[location]}" if earlier[location] else location
        earlier[location] += 1


def _digests(file: File, earlier_size: int) -> tuple[str | None, str | None]:
    """Of the file's first bytes, and of them all. Only a file on a disk is cheap to read again."""
    if not isinstance(file.snapshot, LocalFile):
        return None, None
    digest, digests = xxhash.xxh3_128(), []
    with file.snapshot.open() as stream:
        for end in earlier_size, file.snapshot.size:
            while data := stream.read(max(0, min(_READ_BYTES, end - stream.tell()))):
                digest.update(data)
            digests.append(digest.hexdigest())
    return digests[0], digests[1]


def _reading(part: object) -> str:
    """What the reader has made of a table, which more rows or other files may change."""
    if not isinstance(part, Table):
        return ""
    own = {name: part.types.get(name) for name in part.names}
    return repr(
        {**vars(part), "stretch": None, "types": own, "texts_only": sorted(part.texts_only)}
    )


def _can_resume(part: Any) -> bool:
    """Whether a read of the part's file could start at a record in the middle."""
    if part.file.is_held:
        return False
    if isinstance(part, JsonStretch):
        return not part.in_array
    is_text_table = isinstance(part, Table) and part.file.is_text
    return is_text_table or isinstance(part, BsonStretch | TextStretch)


def _end_of_whole_records(part: Any) -> int | None:
    """Where to go on from, if this is a file's last stretch. None if a footer follows it."""
    stretch = part.stretch
    if (end := stretch.start + stretch.size) != stretch.file.snapshot.size:
        return None
    if stretch.ending is None:
        return int(end)
    data = stretch.read()
    is_whole = (
        isinstance(part, JsonStretch) and len(data) == stretch.size and _WHOLE_JSON.search(data)
    )
    return int(end if is_whole else stretch.start)
