"""A job's final values, put aside in a collection that refuses what the target would refuse."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure

from docstore.backends.mongodb.dialects import MongoCollection, dialect_of
from docstore.backends.mongodb.failures import cause_of, retried
from docstore.backends.mongodb.fenced_writes import writer_to
from docstore.backends.mongodb.lease import Lease
from docstore.backends.seams import Commit
from docstore.language.values import Doc
from mapreduce.data.encoding import encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson

_IDENTITY_RULES = ("collation", "clusteredIndex")
_VALIDATION_RULES = ("validator", "validationAction", "validationLevel")
# A copy of an index leaves out these options, none of which refuses a document. An expiry would
# delete staged documents, and an index of version 1 cannot have a collation.
_LEFT_OUT = ("expireAfterSeconds", "background", "storageEngine", "ns", "v")


def _create_like(collection: MongoCollection, model: MongoCollection, rules: Iterable[str]) -> None:
    dialect = dialect_of(model)
    options = dialect.options(model)
    dialect.create(collection, **{rule: options[rule] for rule in rules if rule in options})


def _secondary_indexes(collection: MongoCollection) -> list[Doc]:
    indexes = retried(lambda: list(collection.list_indexes()))
    return [dict(each) for each in indexes if each["name"] != "_id_" and not each.get("clustered")]


def _is_unique(index: Doc) -> bool:
    return bool(index.get("unique") or index.get("prepareUnique"))


def _copy_index(index: Doc, collection: MongoCollection) -> None:
    # An index that lists no collation has the simple one, but a copy would take its collection's.
    copy = {"collation": {"locale": "simple"}, **index}
    copy = {name: copy[name] for name in copy if name not in _LEFT_OUT}
    try:
        dialect_of(collection).create_index(collection, copy)
    except OperationFailure as error:
        if error.code != codes.API_STRICT_ERROR:
            raise
        # The strict Stable API makes no sparse index, but a partial one can hold the same
        # documents. It has nothing to stand in for a text index.
        if "sparse" in copy:
            if copy.pop("sparse"):
                present = [{field: {"$exists": True}} for field in copy["key"]]
                copy["partialFilterExpression"] = {"$or": present}
            _copy_index(copy, collection)


class Staging:
    def __init__(
        self, collection: MongoCollection, target: MongoCollection, lease: Lease, commit: Commit
    ) -> None:
        self._collection, self._target, self._dialect = collection, target, dialect_of(target)
        self._lease, self._commit = lease, commit

    def prepare(self, blocks: Iterable[bytes]) -> str:
        """Fill the staging collection, and return a digest of the job's own results."""
        indexes = _secondary_indexes(self._target)
        _create_like(self._collection, self._target, (*_IDENTITY_RULES, *_VALIDATION_RULES))
        for index in indexes:
            _copy_index(index, self._collection)
        with self._naming_the_key():
            digest = self._fill(blocks)
            if self._commit.mode == "merge":
                self._rehearse_merge(list(filter(_is_unique, indexes)))
        return digest

    def _fill(self, blocks: Iterable[bytes]) -> str:
        digest, commit = hashlib.sha256(), self._commit
        is_collated = "collation" in self._dialect.options(self._target)
        fold = commit.fold or (_under_old_id if is_collated and commit.mode == "merge" else None)
        staged = 0
        for block in filter(None, blocks):
            digest.update(block)
            documents = split_bson(block)
            if fold:
                olds = self._old_documents(block, one_by_one=is_collated)
                pairs = zip(olds, documents, strict=True)
                documents = [fold(old, new) if old else new for old, new in pairs]
            self._collection.insert_many(
                self._dialect.documents(b"".join(documents)),
                bypass_document_validation=commit.bypass_validation,
            )
            staged += len(documents)
        if self._collection.count_documents({}) != staged:
            raise refusal(
                f"{self._collection.name} changed while the job filled it; run the job again"
            )
        return digest.hexdigest()

    def _old_documents(self, block: bytes, one_by_one: bool) -> list[bytes | None]:
        """Under a collation only the server knows which old `_id` a key meets."""
        keys = [document["_id"] for document in read_bson(block, {"_id": None})]

        def read(wanted: list[object]) -> bytes:
            return self._dialect.read_all(self._target, {"_id": {"$in": plain(wanted)}})

        if one_by_one:
            return [read([key]) for key in keys]
        found = {key_bytes(read_bson(old)[0]["_id"]): old for old in split_bson(read(keys))}
        return [found.get(key_bytes(key)) for key in keys]

    def _rehearse_merge(self, unique: list[Doc]) -> None:
        """Try the merge on a copy of the target, to find what would stop the real one halfway."""
        real = writer_to(self._target, self._lease, self._commit.bypass_validation)
        real.try_merging(self._collection)
        if not unique:
            return
        copy = self._target.database[f"{self._collection.name}.rehearsal"]
        _create_like(copy, self._target, _IDENTITY_RULES)  # Old documents may break the validator.
        rehearsal = writer_to(copy, self._lease)
        # Building an index over documents waits for every member of a replica set, so those that
        # can are built first. One that is only preparing to be unique may have old duplicates.
        for index in (each for each in unique if each.get("unique")):
            _copy_index(index, copy)
        rehearsal.replace(self._target)
        for index in (each for each in unique if not each.get("unique")):
            _copy_index(index, copy)
        rehearsal.merge(self._collection)

    @contextmanager
    def _naming_the_key(self) -> Iterator[None]:
        try:
            yield
        except BulkWriteError as error:
            if not error.details["writeErrors"]:
                raise
            first = error.details["writeErrors"][0]
            kind = DuplicateKeyError if first["code"] == codes.DUPLICATE_KEY else OperationFailure
            raise kind(
                f"{self._target.name!r} cannot take key {brief(first['op']['_id'])}, "
                f"and is as it was: {first['errmsg']}",
                first["code"],
            ) from None
        except DuplicateKeyError as error:
            collision = cause_of(error).rpartition(" index: ")[2]
            message = f"the results collide in a unique index of {self._target.name!r}: {collision}"
            raise DuplicateKeyError(message, codes.DUPLICATE_KEY) from None


def _under_old_id(old: bytes, new: bytes) -> bytes:
    """Under a collation an equal `_id` may be spelt otherwise, and a stored one cannot change."""
    before, after = read_bson(old + new)
    return encode({**after, "_id": before["_id"]})
