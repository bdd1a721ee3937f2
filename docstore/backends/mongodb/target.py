"""A collection on a server, as a job's target.

Final values are staged first. Recording them in the lease is the commit: from then on they are
applied, by this job or by the next, and applying them twice changes nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo import DeleteOne, ReplaceOne
from pymongo.errors import OperationFailure, PyMongoError

from docstore.backends.mongodb.dialects import MongoCollection, dialect_of
from docstore.backends.mongodb.failures import cause_of, explained, retried
from docstore.backends.mongodb.fenced_writes import FencedWriter, writer_to
from docstore.backends.mongodb.lease import Lease
from docstore.backends.mongodb.staging import Staging
from docstore.backends.seams import Commit, JobId, MergeRule, Place
from docstore.language.values import Doc
from mapreduce.errors import codes, refusal


class _FinishedJobs:
    """The job ids that a target has seen finish, each with the UUID that the target then had.

    A change here applies only to the UUID that its sender saw. No UUID comes back, so a change that
    arrives after the next job's finds nothing to undo.
    """

    def __init__(self, target: MongoCollection) -> None:
        self._target, self._dialect = target, dialect_of(target)
        self._markers = target.database["docstore.jobs"]
        self._ours = {"_id.target": target.name}

    def __contains__(self, job_id: JobId) -> bool:
        """Whether this job has finished here. It raises if a different job had the same id."""
        # A renamed target keeps its UUID. mongomock has none, and goes by the name.
        uuid = self._dialect.uuid(self._target)
        wanted = {"uuid": uuid} | ({"_id.job": job_id.name} if uuid else self._marker(job_id.name))
        if not self._dialect.exists(self._target) or not (found := self._markers.find_one(wanted)):
            return False
        job_id.refuse_another(found.get("signature"), self._target.name)
        return True

    def add(self, job_id: str, signature: str | None, lease: Lease) -> None:
        marker = self._marker(job_id)
        now = {"uuid": self._dialect.uuid(self._target), "signature": signature}
        while (seen := self._markers.find_one(marker)) != marker | now:
            lease.renew()
            if seen:
                self._markers.replace_one(seen, now)
            else:
                self._markers.update_one(marker, {"$setOnInsert": now}, upsert=True)

    def carry_over(self, old_uuid: object) -> None:
        """`$out` gives the target a new UUID, and it must still know its finished jobs."""
        if old_uuid not in (None, uuid := self._dialect.uuid(self._target)):
            self._markers.update_many({"uuid": old_uuid}, {"$set": {"uuid": uuid}})

    def forget_if_dropped(self, lease: Lease) -> None:
        if self._dialect.exists(self._target):
            return
        if seen := retried(lambda: {each["uuid"] for each in self._markers.find(self._ours)}):
            lease.renew()
            self._markers.delete_many(self._ours | {"uuid": {"$in": list(seen)}})

    def _marker(self, job_id: str) -> Doc:
        return {"_id": {"target": self._target.name, "job": job_id}}


class ServerTarget:
    def __init__(self, collection: MongoCollection) -> None:
        self.name = collection.name
        self.place = Place(collection.database.name, self.name)
        self._dialect = dialect_of(collection)
        self._target = self._dialect.for_writing(collection)
        self._database = self._target.database
        self._finished = _FinishedJobs(self._target)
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

    def has_finished(self, job_id: JobId) -> bool:
        """False while a lease remains, so that `write` tidies up after a job that died."""
        return job_id in self._finished and self._leases.find_one() is None

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        lease = Lease(self._leases)
        with explained(), lease.held(), self._tidied(lease):
            writer_to(self._target, lease).settle()
            self._finished.forget_if_dropped(lease)
            if lease.pending:
                self._take_up(lease, lease.pending)
            if commit.job_id is None or commit.job_id not in self._finished:
                self._write(lease, blocks, commit)
            # The record stays until now, so that a rerun after a crash finds its own results in it.
            lease.pending = None

    def identity(self) -> object:
        """What no other collection of this name has had, or None if there is none."""
        with explained():
            return self._dialect.uuid(self._target)

    def patch(self, results: Iterable[tuple[object, bool, bytes]], bypass: bool) -> None:
        """For each `_id`, delete the old document if asked, and then store any new one."""
        requests: list[DeleteOne | ReplaceOne[Any]] = []
        for key, deletes, body in results:
            wanted = {"_id": {"$eq": key}}
            if deletes:
                requests.append(DeleteOne(wanted))
            if body:
                requests.append(ReplaceOne(wanted, RawBSONDocument(body), upsert=True))
        with explained():
            retried(lambda: self._target.bulk_write(requests, bypass_document_validation=bypass))

    def _take_up(self, lease: Lease, earlier: Doc) -> None:
        """Finish the commit of a job that died, or forget it if it has nothing left to work on."""
        uuid = self._dialect.uuid(self._target)
        is_staged = self._dialect.exists(self._database[earlier["staging"]])
        is_another = earlier["mode"] == "merge" and earlier["uuid"] not in (None, uuid)
        if is_another or not self._dialect.exists(self._target):
            lease.record(None)  # That job's target has been dropped since, or was never made.
        elif earlier.get("applied", not is_staged):  # Version 0.1 only dropped its staging.
            return
        elif not is_staged:
            lease.record(None)
        else:
            self._finished.carry_over(earlier["uuid"])  # That job's $out may have run already.
            try:
                self._apply(lease, earlier)
            except OperationFailure as error:
                # A replace that was given up has left the target whole, and need not stop this job.
                if lease.pending or error.code == codes.LOCK_BUSY:
                    raise

    def _write(self, lease: Lease, blocks: Iterable[bytes], commit: Commit) -> None:
        staging = self._database[f"{self._prefix}.staging.{lease.owner}"]
        name, signature = commit.job_id or (None, None)
        job = {"mode": commit.mode, "folds": bool(commit.fold), "job_id": name}
        job["signature"] = str(signature) if signature else None
        job["results"] = Staging(staging, self._target, lease, commit).prepare(blocks)
        earlier = lease.pending
        is_repeat = earlier and all(earlier.get(field, job[field]) == job[field] for field in job)
        if commit.fold and is_repeat:
            return  # This is a rerun of the job that died, whose values have just been applied.
        self._apply(lease, {**job, "staging": staging.name, "bypass": commit.bypass_validation})

    def _apply(self, lease: Lease, job: Doc) -> None:
        staging, uuid = self._database[job["staging"]], self._dialect.uuid(self._target)
        writer = writer_to(self._target, lease, job.get("bypass", False))
        lease.record({**job, "uuid": uuid, "applied": False})
        if job["mode"] == "merge":
            self._merge(writer, staging)
        else:
            self._replace(writer, staging, lease, uuid)
            self._finished.carry_over(uuid)
        if not self._dialect.exists(self._target):
            self._dialect.create(self._target)  # If this arrives late, it changes nothing.
        if job["job_id"] is not None:
            self._finished.add(job["job_id"], job.get("signature"), lease)
        lease.record({**job, "uuid": self._dialect.uuid(self._target), "applied": True})

    def _merge(self, writer: FencedWriter, staging: MongoCollection) -> None:
        try:
            writer.merge(staging)
        except OperationFailure as error:
            if error.code == codes.LOCK_BUSY or error.timeout:
                raise
            raise refusal(
                f"merging into {self.name!r} stopped partway: {cause_of(error)}. Mend that, and "
                f"the next job finishes it; or to give it up, drop {self._leases.name}",
                error.code or codes.BAD_VALUE,
            ) from error

    def _replace(
        self, writer: FencedWriter, staging: MongoCollection, lease: Lease, uuid: object
    ) -> None:
        try:
            writer.replace(staging)
        except OperationFailure as error:
            writer.settle()
            if self._dialect.uuid(self._target) == uuid:
                lease.record(None)  # The target is as it was, so there is nothing to finish.
            if error.code != codes.OUT_TO_SHARDED:
                raise
            raise refusal(
                f"MongoDB cannot replace the sharded {self.name!r} and keep it sharded; "
                "use out={'merge': ...}, or drop it first",
                error.code,
            ) from None

    @contextmanager
    def _tidied(self, lease: Lease) -> Iterator[None]:
        """Drop this job's staging collections, and those that dead ones left.

        No name is used twice, so a drop that arrives late finds nothing that is still needed.
        """
        try:
            yield
        except BaseException as error:
            if lease.pending and not lease.pending.get("applied", True):
                error.add_note(
                    f"{self.name!r} may hold some of the results. The next job on it applies the "
                    "rest, and adds nothing more if it is the same job again."
                )
            raise
        finally:
            with suppress(PyMongoError):
                names = self._database.list_collection_names()
                lease.renew()
                needed = (lease.pending or {}).get("staging")
                for name in names:
                    if name.startswith(f"{self._prefix}.staging.") and name != needed:
                        self._database.drop_collection(name)
