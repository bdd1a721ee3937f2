"""Ranges of `_id`, which workers read from the server for themselves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Self

from bson import ObjectId
from pymongo import MongoClient, timeout
from pymongo.errors import PyMongoError

from docstore.backends.mongodb.address import Address
from docstore.backends.mongodb.dialects import EXACT, LOCAL, MongoCollection, Server
from docstore.backends.mongodb.failures import is_interruption, retried
from docstore.backends.mongodb.identity import Identity
from docstore.language.values import Doc
from mapreduce.data.cutting import FEWEST_PARTITIONS, partition_count
from mapreduce.data.partitions import BsonPartition, Interrupted, Partition, Piece, pieces_of
from mapreduce.native.fields import Fields

_USUAL_DOCUMENT_BYTES = 400
_SAMPLES_PER_RANGE = 10

_clients: dict[Address, MongoClient[Doc]] = {}


@dataclass(frozen=True)
class IdRange(BsonPartition):
    address: Address
    database: str
    name: str
    identity: Identity
    query: Mapping[str, object]
    projection: Mapping[str, int] | None
    size: int
    options: Doc
    client: MongoClient[Doc] | None
    """The caller's client. It is not pickled, so a worker makes its own from `address`."""

    def __getstate__(self) -> Doc:
        return vars(replace(self, client=None))

    def pieces(self, fields: Fields) -> Iterator[Piece]:
        client = self.client or _workers_client(self.address)
        collection = client[self.database].get_collection(self.name, **self.options)
        try:
            batches = Server().read(collection, self.query, self.projection)
            first = next(batches, b"")
            # An open cursor fails if its collection goes, but a new one reads whatever is there.
            self.identity.check(collection)
            for batch in chain([first], batches):
                yield from pieces_of(batch)
        except PyMongoError as error:
            if is_interruption(error):
                raise Interrupted from error
            raise

    def for_a_thread(self) -> None:
        """A thread could not be stopped while it waited for the server."""

    def portable(self) -> Self:
        return self


def _workers_client(address: Address) -> MongoClient[Doc]:
    if address not in _clients:
        while _clients:
            with timeout(1):  # Closing talks to the last job's server, which may have gone.
                _clients.popitem()[1].close()
        _clients[address] = address.client()
    return _clients[address]


def id_ranges(
    address: Address,
    collection: MongoCollection,
    identity: Identity,
    query: Mapping[str, object],
    projection: dict[str, int] | None,
) -> list[Partition]:
    sampled = collection.with_options(EXACT, read_concern=LOCAL)
    documents = retried(sampled.estimated_document_count)
    size = documents * _USUAL_DOCUMENT_BYTES
    bounds = _bounds(sampled, min(partition_count(size), documents // FEWEST_PARTITIONS))
    options = {
        "read_preference": collection.read_preference,
        "codec_options": collection.codec_options,
        "read_concern": collection.read_concern,
    }
    database, share = collection.database, size // (len(bounds) + 1)
    id_range = partial(IdRange, address, database.name, collection.name, identity)
    return [
        id_range(_within(query, low, high), projection, share, options, database.client)
        for low, high in pairwise([None, *bounds, None])
    ]


def _bounds(collection: MongoCollection, ranges: int) -> list[Doc]:
    """Sampled `_id`s to cut at. The server sorts them, in the collation that the reads use."""
    if ranges < 2:
        return []
    size = ranges * _SAMPLES_PER_RANGE
    pipeline = [{"$sample": {"size": size}}, {"$project": {"_id": 1}}, {"$sort": {"_id": 1}}]
    sample = retried(lambda: list(collection.aggregate(pipeline, batchSize=size + 1)))
    return [{"$literal": each["_id"]} for each in sample][_SAMPLES_PER_RANGE::_SAMPLES_PER_RANGE]


def _within(query: Mapping[str, object], low: Doc | None, high: Doc | None) -> Mapping[str, object]:
    if low and high and type(low["$literal"]) is type(high["$literal"]) is ObjectId:
        # Only ObjectIds lie between two, and the server checks these bounds in its index alone.
        return {"$and": [query, {"_id": {"$gte": low["$literal"], "$lt": high["$literal"]}}]}
    # In $expr a bound orders every type. A plain $gte would match only ids of its own.
    limits = [
        {"$expr": {operator: ["$_id", bound]}}
        for operator, bound in (("$gte", low), ("$lt", high))
        if bound is not None
    ]
    return {"$and": [query, *limits]} if limits else query
