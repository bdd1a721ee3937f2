"""A collection on a server, as a job's source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from pymongo.errors import OperationFailure, PyMongoError

from docstore.backends.mongodb.address import Address
from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import explained, is_interruption
from docstore.backends.mongodb.ranges import id_ranges
from docstore.backends.seams import EXAMPLES, Selection
from mapreduce import Document
from mapreduce.fields import Fields
from mapreduce.native import read_bson
from mapreduce.partitions import Partition, partition_bson
from mapreduce.settings import Settings


@dataclass(frozen=True)
class ServerSource:
    collection: Any
    address: Address | None
    """Without one, workers cannot connect for themselves."""

    @property
    def name(self) -> str:
        return str(self.collection.name)

    def exists(self) -> bool:
        return dialect_of(self.collection).describe(self.collection) is not None

    @contextmanager
    def read(
        self, selection: Selection, fields: Fields, settings: Settings
    ) -> Iterator[Iterable[Partition]]:
        # Only whole top-level fields: a dotted projection would drop an array's scalars.
        projection = None if fields is None else dict.fromkeys(["_id", *fields], 1)
        with explained():
            if self.address and self._suits_ranges(selection):
                yield id_ranges(self.address, self.collection, selection.query, projection)
            else:
                with closing(self._one_cursor(selection, projection)) as batches:
                    yield partition_bson(batches)

    def examples(self) -> list[Document]:
        return read_bson(
            b"".join(dialect_of(self.collection).read(self.collection, limit=EXAMPLES))
        )

    def _suits_ranges(self, selection: Selection) -> bool:
        if selection.sort or selection.limit or selection.collation:
            return False
        described = dialect_of(self.collection).describe(self.collection)
        if described is None or described["type"] != "collection":
            return False
        if not selection.query:
            return True
        # Each range would repeat a search that an index makes once.
        find = {"find": self.name, "filter": selection.query}
        plan = self.collection.database.command(
            "explain", find, verbosity="queryPlanner", codec_options=self.collection.codec_options
        )
        return "'COLLSCAN'" in repr(plan["queryPlanner"]["winningPlan"])

    def _one_cursor(self, selection: Selection, projection: Any) -> Generator[bytes]:
        options: dict[str, Any] = {"limit": selection.limit or 0}
        if selection.sort:
            options |= {"sort": list(selection.sort.items()), "allow_disk_use": True}
        if selection.collation:
            options["collation"] = selection.collation
        read = dialect_of(self.collection).read
        try:
            yield from read(self.collection, selection.query, projection, **options)
        except PyMongoError as error:
            if not is_interruption(error):
                raise
            message = f"lost the cursor on {self.name!r}, and wrote nothing; run the job again"
            if isinstance(error, OperationFailure):
                raise type(error)(f"{message} ({error})", error.code) from error
            raise type(error)(f"{message} ({error})") from error
