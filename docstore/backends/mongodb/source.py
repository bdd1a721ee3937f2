"""A collection on a server, as a job's source."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from docstore.backends.mongodb.address import Address
from docstore.backends.mongodb.dialects import MongoCollection, ask, dialect_of
from docstore.backends.mongodb.failures import explained, retried
from docstore.backends.mongodb.identity import Identity
from docstore.backends.mongodb.ranges import id_ranges
from docstore.backends.seams import EXAMPLES, Access, Place, Selection
from docstore.language.values import Doc
from mapreduce.data.cutting import partition_bson
from mapreduce.data.partitions import BATCH_BYTES, Partition
from mapreduce.data.spool import Spool
from mapreduce.executors.settings import Settings
from mapreduce.native import Document, read_bson, split_bson
from mapreduce.native.fields import Fields


@dataclass(frozen=True)
class ServerSource:
    collection: MongoCollection
    address: Address | None
    """Without an address, workers cannot connect for themselves."""

    @property
    def name(self) -> str:
        return self.collection.name

    @property
    def place(self) -> Place:
        """The place names no host, since one server answers to many addresses."""
        return Place(self.collection.database.name, self.name)

    def batches(self, fields: Fields) -> Iterator[list[Document]]:
        # Most callers stop after a few documents, and a cursor's later batches are large.
        yield self.examples()
        read = dialect_of(self.collection).read
        for piece in read(self.collection, {}, _projection(fields)):
            yield from (read_bson(each, fields) for each in split_bson(piece, BATCH_BYTES))

    def exists(self) -> bool:
        return dialect_of(self.collection).exists(self.collection)

    @contextmanager
    def read(
        self, selection: Selection, fields: Fields, settings: Settings
    ) -> Iterator[Iterable[Partition]]:
        projection = _projection(fields)
        with explained():
            identity = Identity(self.collection)
            if self.address and self._suits_ranges(selection):
                query = selection.query.for_a_server()
                yield id_ranges(self.address, self.collection, identity, query, projection)
            else:
                yield partition_bson(self._one_cursor(identity, selection, projection))
            identity.check(self.collection)

    def access(self, selection: Selection, fields: Fields) -> Access:
        return Access(
            "server", fields=fields, filter="on the server" if selection.query.spec else None
        )

    def examples(self) -> list[Document]:
        return read_bson(dialect_of(self.collection).read_all(self.collection, limit=EXAMPLES))

    def _suits_ranges(self, selection: Selection) -> bool:
        if selection.sort or selection.limit or selection.collation:
            return False
        described = dialect_of(self.collection).describe(self.collection) or {}
        if "idIndex" not in described and "clusteredIndex" not in described.get("options", {}):
            return False
        if not selection.query.spec:
            return True
        # Each range would repeat a search that an index makes once.
        find = {"find": self.name, "filter": selection.query.for_a_server()}
        codec = self.collection.codec_options
        plan = ask(self.collection, "explain", find, verbosity="queryPlanner", codec_options=codec)
        return "'COLLSCAN'" in repr(plan["queryPlanner"]["winningPlan"])

    def _one_cursor(
        self, identity: Identity, selection: Selection, projection: dict[str, int] | None
    ) -> Iterator[bytes]:
        """Read to the end before any document is mapped.

        A lost cursor can then start again. It could not go on from where it was, since ties in a
        sort, a view's order and other programs' writes all differ from one read to the next.
        """
        options: Doc = {"limit": selection.limit or 0}
        if selection.sort:
            options |= {"sort": list(selection.sort.items()), "allow_disk_use": True}
        if selection.collation:
            options["collation"] = selection.collation
        read, query = dialect_of(self.collection).read, selection.query.for_a_server()
        held = retried(lambda: Spool(read(self.collection, query, projection, **options)))
        identity.check(self.collection)
        yield from held


def _projection(fields: Fields) -> dict[str, int] | None:
    """Ask for whole top-level fields, since a dotted projection would drop an array's scalars."""
    return None if fields is None else dict.fromkeys(["_id", *fields], 1)
