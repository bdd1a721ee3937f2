"""Write staged documents into a target, in ways that the lease's next holder can stop.

A server goes on with a command whose client has died, and a command may arrive at any later time.
So each write is announced in the lease before it can act, together with the means to end it.
"""

import time
from collections.abc import Mapping
from datetime import timedelta

import pymongo
from bson import Int64
from pymongo.errors import NotPrimaryError, OperationFailure, PyMongoError

from docstore.backends.mongodb.dialects import (
    EXACT,
    LOCAL,
    MongoCollection,
    Server,
    ask,
    concern_of,
    is_real,
)
from docstore.backends.mongodb.failures import ignoring, is_interruption, retried
from docstore.backends.mongodb.lease import EXPIRY_SECONDS, POLL_SECONDS, Lease
from docstore.language.values import Doc
from mapreduce.errors import codes, refusal
from mapreduce.shuffle.tasks import TRIES


class FencedWriter:
    def __init__(
        self, lease: Lease, target: MongoCollection, bypass_validation: bool = False
    ) -> None:
        self._lease, self._target, self._bypass = lease, target, bypass_validation

    def replace(self, source: MongoCollection) -> None:
        # Unlike a rename, $out keeps the target's indexes and validator.
        self._write(source, [{"$out": self._target.name}])

    def merge(self, source: MongoCollection) -> None:
        self._write(source, self._merging({"_id": {"$ne": None}}))
        if null := source.find_one({"_id": None}):  # $merge refuses an _id of null.
            # The first try gets one second, which the lease's next holder can afford to wait out.
            allowances = (8**attempt for attempt in range(TRIES))
            retried(lambda: self._write_in_time(null, next(allowances)), _is_late)

    def try_merging(self, source: MongoCollection) -> None:
        """Merge nothing, which the server refuses whenever it would refuse any merge."""
        nothing = self._merging({"_id": {"$in": []}})
        retried(lambda: source.aggregate(nothing, bypassDocumentValidation=self._bypass))

    def settle(self) -> None:
        """Return once the write that was last announced can change nothing more."""
        match self._lease.announced:
            case {"cursor": cursor, "collection": name}:
                self._kill(cursor, name)
            case {"until": until}:
                while self._hello()["localTime"] <= until:
                    time.sleep(POLL_SECONDS)

    def _merging(self, query: Mapping[str, object]) -> list[Doc]:
        # By default `on` includes the shard key, so name it. A clustered collection refuses that.
        on = {} if "clusteredIndex" in Server().options(self._target) else {"on": "_id"}
        merge = {"into": self._target.name, "whenMatched": "replace", **on}
        return [{"$match": query}, {"$merge": merge}]

    def _write(self, source: MongoCollection, pipeline: list[Doc]) -> None:
        retried(
            lambda: self._write_by_cursor(source, pipeline),
            lambda error: is_interruption(error) and not error.timeout,
        )

    def _write_by_cursor(self, source: MongoCollection, pipeline: list[Doc]) -> None:
        """With a first batch of 0, a pipeline does nothing until its cursor is read."""
        self.settle()
        election = self._hello().get("electionId")
        command = {
            "aggregate": source.name,
            "pipeline": pipeline,
            "cursor": {"batchSize": 0},
            "readConcern": LOCAL.document,
            "bypassDocumentValidation": self._bypass,
            **concern_of(source),
        }
        with source.database.cursor_command(command, codec_options=EXACT) as cursor:
            number = Int64(cursor.cursor_id or 0)
            self._lease.announce({"cursor": number, "collection": source.name})
            # An open cursor fails if its collection goes, but $out from none empties the target.
            if not Server().exists(source):
                raise refusal(f"{source.name} was dropped before it was applied; run the job again")
            list(cursor)
        # PyMongo ignores a cursor's write concern error. This write waits for those before it, and
        # so vouches for them, unless another primary took it.
        self._lease.renew()
        if self._hello().get("electionId") != election:
            raise NotPrimaryError(f"the primary changed while {self._target.name!r} was written")
        self._lease.announced = None

    def _write_in_time(self, document: Mapping[str, object], seconds: int) -> None:
        """Upsert by a deadline, since an update has no cursor for the next holder to kill.

        The update has `seconds` to start in, and as many again to end in.
        """
        self.settle()
        allowance = timedelta(seconds=seconds)
        start_by = self._hello()["localTime"] + allowance
        self._lease.announce({"until": start_by + allowance})
        timely = {"$cond": [{"$lt": ["$$NOW", start_by]}, {"$literal": document}, "too late"]}
        with pymongo.timeout(seconds):  # PyMongo sends this as maxTimeMS.
            self._target.update_one(
                {"_id": document["_id"]},
                [{"$replaceWith": timely}],
                upsert=True,
                bypass_document_validation=self._bypass,
            )

    def _kill(self, cursor: int, name: str) -> None:
        """Kill a cursor, and wait until the server no longer finds it: its work has then ended."""
        started = time.monotonic()
        while True:
            with ignoring(codes.UNAUTHORIZED):  # Another user's cursor has to end by itself.
                if ask(self._target, "killCursors", name, cursors=[cursor])["cursorsNotFound"]:
                    return
            if time.monotonic() - started > EXPIRY_SECONDS:
                raise refusal(
                    f"an earlier job's write to {self._target.name!r}, cursor {cursor} on {name}, "
                    "cannot be stopped; run this job again later, or as that job's user",
                    codes.LOCK_BUSY,
                )
            time.sleep(POLL_SECONDS)

    def _hello(self) -> Doc:
        return ask(self._target, "hello")


def _is_late(error: PyMongoError) -> bool:
    was_held_up = (
        isinstance(error, OperationFailure) and error.code == codes.REPLACEMENT_NOT_A_DOCUMENT
    )
    return was_held_up or error.timeout or is_interruption(error)


class MockWriter(FencedWriter):
    """mongomock lacks `$merge`, and none of its writes outlives its caller."""

    def replace(self, source: MongoCollection) -> None:
        self._target.delete_many({})
        for document in source.find():
            self._target.insert_one(document)

    def merge(self, source: MongoCollection) -> None:
        for document in source.find():
            self._target.replace_one({"_id": document["_id"]}, document, upsert=True)

    def try_merging(self, source: MongoCollection) -> None:
        """mongomock has no collection that refuses a merge."""


def writer_to(
    target: MongoCollection, lease: Lease, bypass_validation: bool = False
) -> FencedWriter:
    return (FencedWriter if is_real(target) else MockWriter)(lease, target, bypass_validation)
