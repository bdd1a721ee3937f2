"""A job's final values, put aside and tried out before they touch the target."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure

from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import cause_of
from docstore.backends.mongodb.fenced_writes import writer_to
from docstore.backends.mongodb.lease import Lease
from docstore.backends.mongodb.likeness import (
    IDENTITY_RULES,
    VALIDATION_RULES,
    Index,
    copy_index,
    create_like,
    is_unique,
    secondary_indexes,
)
from docstore.backends.seams import Commit
from mapreduce.data.encoding import encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson


class Staging:
    def __init__(self, collection: Any, target: Any, lease: Lease, commit: Commit) -> None:
        self._collection, self._target, self._dialect = collection, target, dialect_of(target)
        self._lease, self._commit = lease, commit

    def prepare(self, blocks: Iterable[bytes]) -> str:
        """Return a digest of the job's own results."""
        indexes = secondary_indexes(self._target)
        create_like(self._collection, self._target, (*IDENTITY_RULES, *VALIDATION_RULES))
        for index in indexes:
            copy_index(index, self._collection)
        with self._naming_the_key():
            digest = self._fill(blocks)
            if self._commit.mode == "merge":
                self._rehearse_merge(list(filter(is_unique, indexes)))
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

        def read(wanted: list[Any]) -> bytes:
            return self._dialect.read_all(self._target, {"_id": {"$in": plain(wanted)}})

        if one_by_one:
            return [read([key]) for key in keys]
        found = {key_bytes(read_bson(old)[0]["_id"]): old for old in split_bson(read(keys))}
        return [found.get(key_bytes(key)) for key in keys]

    def _rehearse_merge(self, unique: list[Index]) -> None:
        """Meet whatever would stop the real thing halfway, though each result is good by itself."""
        real = writer_to(self._target, self._lease, self._commit.bypass_validation)
        real.try_merging(self._collection)
        if not unique:
            return
        copy = self._target.database[f"{self._collection.name}.rehearsal"]
        create_like(copy, self._target, IDENTITY_RULES)  # Old documents may break the validator.
        rehearsal = writer_to(copy, self._lease)
        # Building an index over documents waits for every member of a replica set, so those that
        # can are built first. One that is only preparing to be unique may have old duplicates.
        for index in (each for each in unique if each.get("unique")):
            copy_index(index, copy)
        rehearsal.replace(self._target)
        for index in (each for each in unique if not each.get("unique")):
            copy_index(index, copy)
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
