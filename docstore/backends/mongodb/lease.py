"""One job at a time writes a target. Its lease also records a commit that is under way."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from pymongo.errors import DuplicateKeyError, OperationFailure, PyMongoError

from docstore.backends.mongodb.dialects import MongoCollection, dialect_of
from docstore.backends.mongodb.failures import ignoring
from docstore.language.values import Doc
from mapreduce.errors import codes, refusal

_BEAT_SECONDS = 3
EXPIRY_SECONDS = 30
POLL_SECONDS = 0.1


class Lease:
    """A collection with one document, which is dropped when nothing is left to finish.

    Every change to the document names its owner, and so fails once another job has taken over.
    """

    def __init__(self, collection: MongoCollection) -> None:
        self._collection, self._dialect = collection, dialect_of(collection)
        self.owner = uuid.uuid4().hex
        self.pending: Doc | None = None
        """A commit that has been decided, by this job or by one that died."""
        self.announced: Doc | None = None
        """The last write that a holder was about to send, which may still be on its way."""

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            self._acquire()
        except BaseException:
            self._abandon()  # The server may have granted the lease, though the call failed.
            raise
        released = threading.Event()
        heart = threading.Thread(target=self._beat, args=(released,), daemon=True)
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            self._release()

    def record(self, pending: Doc | None) -> None:
        """Store the commit that is under way, if any. No announced write may be on its way."""
        # Note them here first, since the server may make the change and its reply be lost.
        self.pending, self.announced = pending, None
        self._change({"$set": {"pending": pending, "announced": None}})

    def announce(self, write: Doc) -> None:
        self.announced = write
        self._change({"$set": {"announced": write}})

    def renew(self) -> None:
        self._change({"$inc": {"beats": 1}})

    def _change(self, update: Doc) -> None:
        if not self._collection.update_one({"owner": self.owner}, update).matched_count:
            raise refusal(
                f"this job was silent for {EXPIRY_SECONDS} s, so another has taken its target "
                "over; run it again, with the same job_id",
                codes.LOCK_BUSY,
            )

    def _acquire(self) -> None:
        mine = {"owner": self.owner, "machine": _machine(), "process": os.getpid(), "beats": 0}
        last_seen, since = None, time.monotonic()
        while True:
            with suppress(DuplicateKeyError):
                self._collection.insert_one({"_id": "lease", "pending": self.pending, **mine})
                return
            held = self._collection.find_one()
            if held != last_seen:  # Beats are counted, so no two clocks need agree.
                last_seen, since = held, time.monotonic()
            if held and (_is_abandoned(held) or time.monotonic() - since > EXPIRY_SECONDS):
                unchanged = {"owner": held["owner"], "beats": held["beats"]}
                if taken := self._collection.find_one_and_update(unchanged, {"$set": mine}):
                    self.pending, self.announced = taken["pending"], taken.get("announced")
                    if not taken.get("closed"):
                        return
                    # The last holder's drop may yet arrive, so this job needs a new collection.
                    with ignoring(codes.LOCK_BUSY, codes.COLLECTION_UUID_MISMATCH):
                        self._close()
                    continue
            time.sleep(POLL_SECONDS)

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(_BEAT_SECONDS):
            with suppress(PyMongoError):
                self.renew()

    def _release(self) -> None:
        if self.pending:
            self._abandon()
            return
        try:
            self._close()
        except PyMongoError:
            self._abandon(pending=None)

    def _abandon(self, **changes: object) -> None:
        """Let the next job take over at once."""
        with suppress(PyMongoError):  # The lease then expires, as if this process had died.
            self._change({"$set": {"process": None, **changes}})

    def _close(self) -> None:
        identity = self._dialect.uuid(self._collection)
        self._change({"$set": {"closed": True}})
        try:
            self._dialect.drop(self._collection, identity)
        except OperationFailure as error:
            if error.code not in (codes.API_STRICT_ERROR, codes.IDL_UNKNOWN_FIELD):
                raise
            # The strict Stable API and MongoDB 5 drop by name alone, which could hit a later lease.
            self._collection.delete_one({"owner": self.owner})


def _machine() -> str:
    """Names the set of processes that share our process ids, which a container does not."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {uuid.getnode()} {namespace}"


def _is_abandoned(held: Doc) -> bool:
    if held["process"] is None:
        return True
    return held["machine"] == _machine() and not psutil.pid_exists(held["process"])
