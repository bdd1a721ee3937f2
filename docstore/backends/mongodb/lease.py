"""One job at a time writes a target. Its lease also records a commit that is under way."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pymongo.errors import DuplicateKeyError, PyMongoError

from mapreduce.errors import refusal

_BEAT_SECONDS = 3
_EXPIRY_SECONDS = 30
_LOCK_BUSY = 46


class Lease:
    """A collection with one document, which is dropped when nothing is left to finish."""

    def __init__(self, collection: Any) -> None:
        self._collection = collection
        self.owner = uuid.uuid4().hex
        self.pending: dict[str, Any] | None = None
        """A commit that has been decided, by this job or by one that died."""

    @contextmanager
    def held(self) -> Iterator[None]:
        self._acquire()
        released = threading.Event()
        heart = threading.Thread(target=self._beat, args=(released,), daemon=True)
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            with suppress(PyMongoError):  # It then expires, as if this process had died.
                self._release()

    def record(self, pending: dict[str, Any] | None) -> None:
        self.pending = pending  # First, since the write may succeed and its reply be lost.
        self._change({"$set": {"pending": pending}})

    def renew(self) -> None:
        self._change({"$inc": {"beats": 1}})

    def _change(self, update: dict[str, Any]) -> None:
        if not self._collection.update_one({"owner": self.owner}, update).matched_count:
            raise refusal(
                f"this job was silent for {_EXPIRY_SECONDS} s, so another has taken its target "
                "over; run it again, with the same job_id",
                _LOCK_BUSY,
            )

    def _acquire(self) -> None:
        mine = {"owner": self.owner, "machine": _machine(), "process": os.getpid(), "beats": 0}
        last_seen, since = None, time.monotonic()
        while True:
            with suppress(DuplicateKeyError):
                self._collection.insert_one({"_id": "lease", "pending": None, **mine})
                return
            held = self._collection.find_one()
            if held != last_seen:  # Beats are counted, so no two clocks need agree.
                last_seen, since = held, time.monotonic()
            if held and (_is_abandoned(held) or time.monotonic() - since > _EXPIRY_SECONDS):
                unchanged = {"owner": held["owner"], "beats": held["beats"]}
                if taken := self._collection.find_one_and_update(unchanged, {"$set": mine}):
                    self.pending = taken["pending"]
                    return
            time.sleep(0.1)

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(_BEAT_SECONDS):
            with suppress(PyMongoError):
                self.renew()

    def _release(self) -> None:
        if self.pending:
            self._change({"$set": {"process": None}})
        else:
            self.renew()
            self._collection.drop()


def _machine() -> str:
    """Names the set of processes that share our process ids, which a container does not."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {uuid.getnode()} {namespace}"


def _is_abandoned(held: dict[str, Any]) -> bool:
    if held["process"] is None:
        return True
    if held["machine"] == _machine():
        try:
            os.kill(held["process"], 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
