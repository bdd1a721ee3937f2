"""A collection on a server, as a job's target.

Final values are staged first. Recording them in the lease is the commit: from then on they are
applied, by this job or by the next, and applying them twice changes nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pymongo.errors import OperationFailure, PyMongoError

from docstore.backends.mongodb.dialects import dialect_of
from docstore.backends.mongodb.failures import cause_of, explained
from docstore.backends.mongodb.lease import Lease
from docstore.backends.mongodb.staging import Staging
from docstore.backends.seams import Commit, MergeRule
from mapreduce.errors import BAD_VALUE, refusal

_SHARDED = 28769


class ServerTarget:
    def __init__(self, collection: Any) -> None:
        self.name = str(collection.name)
        self._dialect = dialect_of(collection)
        self._target = self._dialect.for_writing(collection)
        self._database = self._target.database
        self._finished = self._database["docstore.jobs"]
        self._prefix = f"docstore.{hashlib.sha256(self.name.encode()).hexdigest()[:16]}"
        self._leases = self._database[f"{self._prefix}.lease"]

    def check(self, rule: MergeRule | None = None) -> None:
        if rule:
            raise refusal("files cannot be merged into a server; use $out, then $merge there")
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
        marker = self._marker(job_id) | {"uuid": self._uuid()}
        return self._exists(self._target) and bool(self._finished.find_one(marker))

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        lease = Lease(self._leases)
        with explained(), lease.held(), self._tidied(lease):
            if not self._exists(self._target):
                self._finished.delete_many({"_id.target": self.name})
            self._write(lease, blocks, commit)
            # Until here the last record stays, so that a rerun after a crash knows itself.
            lease.pending = None

    def _write(self, lease: Lease, blocks: Iterable[bytes], commit: Commit) -> None:
        earlier = lease.pending
        if earlier and earlier["mode"] == "merge" and earlier["uuid"] not in (None, self._uuid()):
            earlier = None  # Its target has been dropped since.
        if earlier:
            self._finish(lease)
        if commit.job_id is not None and self._is_marked(commit.job_id):
            return
        staging = self._database[f"{self._prefix}.staging.{lease.owner}"]
        job = {"mode": commit.mode, "job_id": commit.job_id}
        job["results"] = Staging(staging, self._target).prepare(blocks, commit)
        if commit.fold and earlier and all(earlier[name] == job[name] for name in job):
            return  # The job that died, run again: its values are in already.
        lease.record({**job, "staging": staging.name, "uuid": self._uuid()})
        self._finish(lease)

    def _finish(self, lease: Lease) -> None:
        pending = lease.pending or {}
        staging = self._database[pending["staging"]]
        lease.renew()
        if self._exists(staging):  # Once dropped, it has been applied; $out would empty the target.
            if pending["mode"] == "merge":
                self._merge(staging)
            else:
                self._replace(staging, lease)
            if not self._exists(self._target):
                self._database.create_collection(self.name)
            # $out gives the target a new UUID, and it must still know its finished jobs.
            now = {"$set": {"uuid": self._uuid()}}
            self._finished.update_many({"_id.target": self.name, "uuid": pending["uuid"]}, now)
            if pending["job_id"] is not None:
                self._finished.update_one(self._marker(pending["job_id"]), now, upsert=True)
            staging.drop()

    def _merge(self, staging: Any) -> None:
        try:
            self._dialect.merge(self._target, staging)
        except OperationFailure as error:
            raise refusal(
                f"merging into {self.name!r} stopped partway: {cause_of(error)}. Mend that, and "
                f"the next job finishes it; or to give it up, drop {self._leases.name}",
                error.code or BAD_VALUE,
            ) from error

    def _replace(self, staging: Any, lease: Lease) -> None:
        try:
            self._dialect.replace(self._target, staging)
        except OperationFailure as error:
            lease.record(None)  # The target is as it was, so there is nothing to finish.
            if error.code != _SHARDED:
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

    def _uuid(self) -> Any:
        """Tells the target from an earlier collection of its name."""
        return (self._dialect.describe(self._target) or {}).get("info", {}).get("uuid")

    def _exists(self, collection: Any) -> bool:
        return self._dialect.describe(collection) is not None

    def _marker(self, job_id: str) -> dict[str, Any]:
        return {"_id": {"target": self.name, "job": job_id}}
