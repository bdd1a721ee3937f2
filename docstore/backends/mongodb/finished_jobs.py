"""The job ids that a target has seen finish, each with the UUID that the target then had.

A change here applies only to the UUID that its sender saw. No UUID comes back, so a change that
arrives after the next job's finds nothing to undo.
"""

from docstore.backends.job_ids import JobId
from docstore.backends.mongodb.dialects import MongoCollection, dialect_of
from docstore.backends.mongodb.failures import retried
from docstore.backends.mongodb.lease import Lease
from docstore.language.values import Doc


class FinishedJobs:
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
