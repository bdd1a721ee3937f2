"""A collection on a server, as a job's target.

Final values are staged first. Recording them in the lease is the commit: from then on they are
applied, by this job or by the next, and applying them twice changes nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure, PyMongoError

from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import explained
from docstore.backends.mongodb.lease import Lease
from docstore.backends.seams import Commit
from mapreduce.errors import brief, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson

_DUPLICATE_KEY = 11000
_SHARDED = {17017, 17385, 28769}
_INDEX_RULES = ("unique", "sparse", "partialFilterExpression", "collation")


class ServerTarget:
    def __init__(self, collection: Any) -> None:
        self.name = str(collection.name)
        self._dialect = dialect_of(collection)
        self._target = self._dialect.for_writing(collection)
        self._database = self._target.database
        self._finished = self._database["docstore.jobs"]
        self._prefix = f"docstore.{hashlib.sha256(self.name.encode()).hexdigest()[:16]}"
        self._leases = self._database[f"{self._prefix}.lease"]

    def check(self) -> None:
        with explained():
            described = self._dialect.describe(self._target) or {}
        kind = "capped" if described.get("options", {}).get("capped") else described.get("type")
        if kind not in (None, "collection"):
            raise refusal(f"out needs an ordinary collection, and {self.name!r} is {kind}")

    def is_empty(self) -> bool:
        return self._target.find_one({}, {"_id": 1}) is None

    def has_finished(self, job_id: str) -> bool:
        """A job that died before it tidied up is left for `write` to finish."""
        return self._is_marked(job_id) and not self._exists(self._leases)

    def _is_marked(self, job_id: str) -> bool:
        return self._exists(self._target) and bool(self._finished.find_one(self._marker(job_id)))

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        lease = Lease(self._leases)
        with explained(), lease.held(), self._tidied(lease):
            if not self._exists(self._target):  # Whatever was done to it has been dropped.
                self._finished.delete_many({"_id.target": self.name})
            earlier = lease.pending
            if earlier:
                self._finish(lease)
            if commit.job_id is not None and self._is_marked(commit.job_id):
                return
            staging = self._database[f"{self._prefix}.staging.{lease.owner}"]
            job = {"mode": commit.mode, "job_id": commit.job_id}
            job["results"] = self._stage(staging, blocks, commit)
            if commit.fold and earlier and all(earlier[name] == job[name] for name in job):
                return  # The job that died, run again: its values are in already.
            self._rehearse(staging, commit)
            lease.record({**job, "staging": staging.name})
            self._finish(lease)

    def _stage(self, staging: Any, blocks: Iterable[bytes], commit: Commit) -> str:
        """Return a digest of the job's own results."""
        digest = hashlib.sha256()
        self._dialect.create_like(staging, self._target)
        options = (self._dialect.describe(self._target) or {}).get("options", {})
        staged = 0
        for block in filter(None, blocks):
            digest.update(block)
            documents = split_bson(block)
            if commit.fold:
                olds = self._old_documents(block, one_by_one="collation" in options)
                pairs = zip(olds, documents, strict=True)
                documents = [commit.fold(old, new) if old else new for old, new in pairs]
            with self._naming_the_key():
                self._dialect.insert(staging, b"".join(documents))
            staged += len(documents)
        if staging.count_documents({}) != staged:
            raise refusal(f"{staging.name} changed while the job filled it; run the job again")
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

    def _rehearse(self, staging: Any, commit: Commit) -> None:
        """Meet on a copy whatever would stop the real thing halfway."""
        if commit.mode == "merge":
            self._dialect.try_merging(self._target, staging)
        indexes = self._target.index_information()
        unique = {name: each for name, each in indexes.items() if each.get("unique")}
        if not unique.keys() - {"_id_"}:
            return
        copy = self._database[f"{staging.name}.rehearsal"]
        self._dialect.create_like(copy, self._target)
        self._dialect.replace(copy, self._target if commit.mode == "merge" else staging)
        for name, index in unique.items():
            rules = {rule: index[rule] for rule in _INDEX_RULES if rule in index}
            copy.create_index(list(index["key"]), name=name, **rules)
        if commit.mode == "merge":
            self._dialect.merge(copy, staging)

    def _finish(self, lease: Lease) -> None:
        pending = lease.pending or {}
        staging = self._database[pending["staging"]]
        lease.renew()
        if self._exists(staging):  # Once dropped, it has been applied; $out would empty the target.
            if pending["mode"] == "merge":
                self._dialect.merge(self._target, staging)
            else:
                self._replace(staging, lease)
            if not self._exists(self._target):
                self._database.create_collection(self.name)
            if pending["job_id"] is not None:
                marker = self._marker(pending["job_id"])
                self._finished.replace_one(marker, marker, upsert=True)
            staging.drop()
        # The record stays until the lease goes, so that a rerun after a crash knows itself.
        lease.pending = None

    def _replace(self, staging: Any, lease: Lease) -> None:
        try:
            self._dialect.replace(self._target, staging)
        except OperationFailure as error:
            lease.record(None)  # The target is as it was, so there is nothing to finish.
            if error.code not in _SHARDED:
                raise
            raise refusal(
                f"MongoDB cannot replace the sharded {self.name!r} and keep it sharded; "
                "use out={'merge': ...}, or drop it first",
                error.code,
            ) from None

    @contextmanager
    def _tidied(self, lease: Lease) -> Iterator[None]:
        """Drop this job's staging collections, and those that dead ones left."""
        try:
            yield
        finally:
            with suppress(PyMongoError):
                names = self._database.list_collection_names()
                lease.renew()
                needed = (lease.pending or {}).get("staging")
                for name in names:
                    if name.startswith(f"{self._prefix}.staging.") and name != needed:
                        self._database.drop_collection(name)

    @contextmanager
    def _naming_the_key(self) -> Iterator[None]:
        try:
            yield
        except BulkWriteError as error:
            if not error.details["writeErrors"]:
                raise
            first = error.details["writeErrors"][0]
            kind = DuplicateKeyError if first["code"] == _DUPLICATE_KEY else OperationFailure
            raise kind(
                f"{self.name!r} cannot take key {brief(first['op']['_id'])}, and is as it was: "
                f"{first['errmsg']}",
                first["code"],
            ) from None

    def _exists(self, collection: Any) -> bool:
        return self._dialect.describe(collection) is not None

    def _marker(self, job_id: str) -> dict[str, Any]:
        return {"_id": {"target": self.name, "job": job_id}}
