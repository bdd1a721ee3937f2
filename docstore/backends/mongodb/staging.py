"""A job's final values, put aside and tried out before they touch the target."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure

from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import cause_of
from docstore.backends.seams import Commit
from mapreduce.encoding import encode
from mapreduce.errors import DUPLICATE_KEY, brief, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson

_INDEX_RULES = ("unique", "sparse", "partialFilterExpression", "collation")


class Staging:
    def __init__(self, collection: Any, target: Any) -> None:
        self.collection, self._target, self._dialect = collection, target, dialect_of(target)

    def prepare(self, blocks: Iterable[bytes], commit: Commit) -> str:
        """Return a digest of the job's own results."""
        with self._naming_the_key():
            digest = self._fill(blocks, commit)
            self._rehearse(commit)
        return digest

    def _fill(self, blocks: Iterable[bytes], commit: Commit) -> str:
        digest = hashlib.sha256()
        self._dialect.create_like(self.collection, self._target)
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
            self._dialect.insert(self.collection, b"".join(documents))
            staged += len(documents)
        if self.collection.count_documents({}) != staged:
            raise refusal(
                f"{self.collection.name} changed while the job filled it; run the job again"
            )
        return digest.hexdigest()

    def _old_documents(self, block: bytes, one_by_one: bool) -> list[bytes | None]:
        """Under a collation only the server knows which old `_id` a key meets."""
        keys = [document["_id"] for document in read_bson(block, {"_id": None})]

        def read(wanted: list[Any]) -> bytes:
            return b"".join(self._dialect.read(self._target, {"_id": {"$in": plain(wanted)}}))

        if one_by_one:
            return [read([key]) for key in keys]
        found = {key_bytes(read_bson(old)[0]["_id"]): old for old in split_bson(read(keys))}
        return [found.get(key_bytes(key)) for key in keys]

    def _rehearse(self, commit: Commit) -> None:
        """Meet on a copy whatever would stop the real thing halfway."""
        if commit.mode == "merge":
            self._dialect.try_merging(self._target, self.collection)
        indexes = self._target.index_information()
        unique = {name: each for name, each in indexes.items() if each.get("unique")}
        if not unique.keys() - {"_id_"}:
            return
        copy = self._target.database[f"{self.collection.name}.rehearsal"]
        self._dialect.create_like(copy, self._target)
        self._dialect.replace(copy, self._target if commit.mode == "merge" else self.collection)
        for name, index in unique.items():
            rules = {rule: index[rule] for rule in _INDEX_RULES if rule in index}
            copy.create_index(list(index["key"]), name=name, **rules)
        if commit.mode == "merge":
            self._dialect.merge(copy, self.collection)

    @contextmanager
    def _naming_the_key(self) -> Iterator[None]:
        try:
            yield
        except BulkWriteError as error:
            if not error.details["writeErrors"]:
                raise
            first = error.details["writeErrors"][0]
            kind = DuplicateKeyError if first["code"] == DUPLICATE_KEY else OperationFailure
            raise kind(
                f"{self._target.name!r} cannot take key {brief(first['op']['_id'])}, "
                f"and is as it was: {first['errmsg']}",
                first["code"],
            ) from None
        except DuplicateKeyError as error:
            collision = cause_of(error).rpartition(" index: ")[2]
            message = f"the results collide in a unique index of {self._target.name!r}: {collision}"
            raise DuplicateKeyError(message, DUPLICATE_KEY) from None


def _under_old_id(old: bytes, new: bytes) -> bytes:
    """Under a collation an equal `_id` may be spelt otherwise, and a stored one cannot change."""
    before, after = read_bson(old + new)
    return encode({**after, "_id": before["_id"]})
