"""A collection on a replica set, as the source of an incremental job."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, Final

from bson import Timestamp
from pymongo import ReadPreference
from pymongo.errors import OperationFailure
from pymongo.read_concern import ReadConcern

from docstore.backends.mongodb.dialects import EXACT, ask, dialect_of, is_real
from docstore.backends.mongodb.failures import explained, retried
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.seams import Changes, Selection
from docstore.language.query import Query
from docstore.language.values import Doc
from mapreduce.data.partitions import Partition, encoded_bytes
from mapreduce.data.tags import TaggedBytes
from mapreduce.errors import codes, refusal
from mapreduce.executors.settings import Settings
from mapreduce.native import key_bytes, read_bson
from mapreduce.native.fields import Fields

_IDS_AT_A_TIME: Final = 5000
_OF_DOCUMENTS: Final = {"insert", "update", "replace", "delete"}


class ServerFollower:
    """A document's tag is the key of its `_id`, and the cursor is a time in the server's log.

    The time is taken before any document is read, so a later write is at worst mapped twice.
    """

    needs_filtering = False

    def __init__(self, source: ServerSource, query: Query, fields: Fields) -> None:
        if not is_real(source.collection):
            raise refusal("mongomock has no change stream, which an incremental job needs")
        # What a majority has cannot be rolled back, and is all that a change stream shows.
        self._collection = source.collection.with_options(
            read_preference=ReadPreference.PRIMARY, read_concern=ReadConcern("majority")
        )
        self._source, self._query = replace(source, collection=self._collection), query
        self._fields = fields

    @contextmanager
    def changes(self, cursor: Doc | None) -> Iterator[Changes]:
        with explained():
            uuid = self._checked_uuid()
            now = {"uuid": uuid, "time": retried(self._time)}
            ids: dict[bytes, object] | str = "the source was dropped or replaced"
            if cursor is not None and uuid is not None and cursor.get("uuid") == uuid:
                ids = retried(lambda: self._changed(cursor["time"], now["time"]))
            if isinstance(ids, str):
                yield Changes(self._read([self._query.spec]), [], now, ids)
            else:
                keys = sorted(ids)
                bounds = [bound for key in keys for bound in (key, key + b"\0")]
                yield Changes(self._read(self._queries(map(ids.get, keys))), bounds, now)
            if dialect_of(self._collection).uuid(self._collection) != uuid:
                cause = f"{self._source.name} was dropped or replaced as it was read; run it again"
                raise refusal(cause, codes.QUERY_PLAN_KILLED)

    def settle(self, is_committed: bool) -> None:
        """The server keeps nothing for a follower."""

    def _checked_uuid(self) -> Any:
        described = dialect_of(self._collection).describe(self._collection) or {}
        hello, kind = ask(self._collection, "hello"), described.get("type", "collection")
        if "setName" not in hello:
            kind = "sharded cluster" if hello.get("msg") == "isdbgrid" else "standalone server"
        elif "collation" in described.get("options", {}):
            kind = "collection with a collation"
        if kind != "collection":
            raise refusal(
                f"an incremental job cannot follow a {kind}; it needs an ordinary collection on a "
                "replica set, which may have one member"
            )
        return described.get("info", {}).get("uuid")

    def _time(self) -> Timestamp:
        """Now, returned once a majority has every write up to now."""
        client = self._collection.database.client
        with client.start_session(causal_consistency=True) as session:
            client.admin.command("ping", session=session)
            now = session.operation_time
            self._collection.with_options(EXACT).find_one({"_id": 0}, {"_id": 1}, session=session)
        assert now is not None
        return now

    def _changed(self, since: Timestamp, until: Timestamp) -> dict[bytes, object] | str:
        """The `_id`s by their keys, or else why they cannot be known."""
        ids = {}
        stages = [{"$project": dict.fromkeys(["documentKey", "clusterTime", "operationType"], 1)}]
        watch = self._collection.with_options(EXACT).watch
        start = Timestamp(since.time, since.inc + 1)
        try:
            with watch(stages, start_at_operation_time=start, max_await_time_ms=1) as stream:
                while (event := self._next(stream, until)) and event["clusterTime"] <= until:
                    if event["operationType"] not in _OF_DOCUMENTS:
                        return "the source was renamed, dropped or replaced"
                    ids[key_bytes(event["documentKey"]["_id"])] = event["documentKey"]["_id"]
        except OperationFailure as error:
            if error.code != codes.CHANGE_STREAM_HISTORY_LOST:
                raise
            return "the server's history no longer reaches back to the last run"
        return ids

    def _next(self, stream: Any, until: Timestamp) -> Doc | None:
        """An empty batch does not show that the stream has caught up, but its token does."""
        while stream.alive:
            if (event := stream.try_next()) is not None:
                return dict(event)
            if _time_of(stream.resume_token) >= until:
                break
        return None

    def _queries(self, ids: Iterator[object]) -> Iterator[Doc]:
        while some := list(islice(ids, _IDS_AT_A_TIME)):
            yield {"$and": [{"_id": {"$in": some}}, self._query.spec]}

    def _read(self, queries: Iterable[Mapping[str, object]]) -> Iterator[Partition]:
        for spec in queries:
            selection = Selection(replace(self._query, spec=spec), sort={"_id": 1})
            with self._source.read(selection, self._fields, Settings()) as partitions:
                for partition in partitions:
                    held = encoded_bytes(partition)
                    yield TaggedBytes([(data, _keys_of_ids(data)) for data in held])


def _keys_of_ids(data: bytes) -> list[bytes]:
    return [key_bytes(each["_id"]) for each in read_bson(data, {"_id": None})]


def _time_of(token: Doc) -> Timestamp:
    """A token is hexadecimal: a byte for the type, and then the time in the log that it marks."""
    return Timestamp(int(token["_data"][2:10], 16), int(token["_data"][10:18], 16))
