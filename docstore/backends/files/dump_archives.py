"""What `mongodump --archive` writes: many collections in one stream, their documents interleaved.

After a mark and a header comes a description of each collection. Then come segments, each a
header that names a collection and some of its documents. `_END` closes the list and each segment.
"""

from collections.abc import Iterator
from typing import IO, Final, NamedTuple

from bson.errors import InvalidBSON

from docstore.backends.files.bson_files import BsonStretch
from docstore.backends.files.contents import File
from docstore.backends.files.stretches import Stretch
from docstore.language.values import Doc
from mapreduce.data.cutting import gathered
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.errors import BadInput, refusal
from mapreduce.native import read_bson

SERVERS_OWN: Final = ("admin", "config", "local")
"""The databases that a server keeps for itself."""
_MARK: Final = b"\x6d\xe2\x99\x81"
_END: Final = b"\xff\xff\xff\xff"
_STRETCH_BYTES: Final = 1024 * 1024


class Namespace(NamedTuple):
    database: str
    collection: str

    def __str__(self) -> str:
        return ".".join(self)

    @property
    def is_the_users(self) -> bool:
        return self.database not in SERVERS_OWN and not self.collection.startswith("system.")


class _Stream:
    def __init__(self, file: File, stream: IO[bytes]) -> None:
        self._file, self._stream, self.offset = file, stream, len(_MARK)
        if stream.read(len(_MARK)) != _MARK:
            raise BadInput(file.name, "it is not what mongodump --archive writes; check --format")

    def documents(self, may_be_over: bool = False) -> Iterator[bytes]:
        """Yield those up to the next `_END`."""
        while (head := self._stream.read(4)) != _END:
            if may_be_over and not head:
                return
            size, may_be_over = int.from_bytes(head, "little"), False
            if len(head) == 4 and not 5 <= size <= 2 * MAX_DOCUMENT_BYTES:
                raise self.fault("a document's length is damaged")
            if len(document := head + self._stream.read(max(0, size - 4))) < max(size, 5):
                raise self.fault("the archive is cut short")
            self.offset += size
            yield document
        self.offset += len(_END)

    def header(self, data: bytes) -> tuple[Namespace, Doc]:
        try:
            [fields] = read_bson(data)
        except InvalidBSON:
            fields = {}  # type: ignore[assignment]
        names = fields.get("db"), fields.get("collection")
        if not all(isinstance(each, str) for each in names):
            raise self.fault("a header is damaged")
        return Namespace(*map(str, names)), fields

    def descriptions(self) -> dict[Namespace, str]:
        headers = map(self.header, list(self.documents())[1:])
        return {namespace: fields.get("metadata") or "{}" for namespace, fields in headers}

    def fault(self, cause: str) -> BadInput:
        return BadInput(f"{self._file.name}, byte {self.offset}", f"{cause}; dump it again")


def descriptions_in(file: File) -> dict[Namespace, str]:
    """Each collection, with the JSON that a dump's folder would have beside it."""
    with file.open() as opened:
        return _Stream(file, opened).descriptions()


def segments_of(file: File) -> Iterator[tuple[Namespace, BsonStretch]]:
    with file.open() as opened:
        stream = _Stream(file, opened)
        unfinished = set(stream.descriptions())
        while header := next(documents := stream.documents(may_be_over=True), None):
            namespace, fields = stream.header(header)
            start = stream.offset
            for data in map(b"".join, gathered(documents, _STRETCH_BYTES)):
                yield namespace, BsonStretch(Stretch(file, start, len(data), data))
                start += len(data)
            if fields.get("EOF"):  # A time series is described under its own name.
                described = namespace.collection.removeprefix("system.buckets.")
                unfinished -= {namespace, namespace._replace(collection=described)}
        if unfinished:
            raise stream.fault(f"the archive is cut short, before the end of {min(unfinished)}")


def archive_partitions(file: File) -> Iterator[BsonStretch]:
    """The documents of one collection, which need not be named if it is the only one."""
    file.refuse_other_kinds("archive")
    named, there = file.options.collection, list(descriptions_in(file))
    own = [each for each in there if each.is_the_users] or there
    chosen = own if named is None else [x for x in there if named in (x.collection, str(x))]
    if len(chosen) != 1:
        listed = ", ".join(sorted(map(str, chosen or own))) or "nothing"
        raise refusal(f"{file.name} holds {listed}; name one of them with --collection")
    for namespace, stretch in segments_of(file):
        if namespace == chosen[0]._replace(collection=f"system.buckets.{chosen[0].collection}"):
            raise refusal(f"{chosen[0]} is a time series, which is packed; use mongoexport")
        if namespace == chosen[0]:
            yield stretch
