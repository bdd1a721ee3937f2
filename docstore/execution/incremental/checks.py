"""Which jobs can be incremental, and when one must start afresh."""

import decimal
import hashlib
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Final

import bson

from docstore.backends.files.following import FileFollower
from docstore.backends.files.source import FileSource
from docstore.backends.mongodb.following import ServerFollower
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.seams import Follower
from docstore.execution.arguments import Spec, outline
from docstore.execution.jobs.destinations import Destination, StepResults
from docstore.execution.jobs.feeds import Feed
from docstore.execution.scans import LocalSource
from docstore.language.values import Doc
from docstore.store.following import StoredFollower
from docstore.store.stored_collection import Stored
from docstore.store.table import Table
from mapreduce import __version__
from mapreduce.data.encoding import encode_as_is
from mapreduce.errors import refusal
from mapreduce.job.engine import MapReduce
from mapreduce.native.fields import Fields

_REFUSED: Final = {
    "sort": "its values keep the source's order",
    "limit": "one write could change which documents it reads",
    "combine": "it keeps each document's own values",
    "collation": "it compares keys as they are",
    "job_id": "a repeat changes nothing anyway",
}
_VARYING: Final = ("$$NOW", "$$CLUSTER_TIME", "$rand", "$sampleRate")
_CHANGED: Final = {
    "surroundings": "Python, docstore, the time zone or the decimal context has changed",
    "scope": "the scope has changed",
    "functions": "the functions, or the values that they use, have changed",
    "query": "the query, or on_error, has changed",
    "hashing": "hash() differs from the last run's; leave workers=1 out, or set PYTHONHASHSEED",
}
"""A change in one part of a fingerprint may show in those below it too."""


def refuse_unsuited(feed: Feed, out: Destination, options: Spec) -> None:
    for name, reason in _REFUSED.items():
        if options.get(name):
            raise refusal(f"an incremental job takes no {name}, since {reason}; leave it out")
    if out.mode != "replace":
        raise refusal(f"an incremental job owns its target, and cannot {out.mode}; name it as out")
    if varying := next(_varying_in(outline(feed.selection.query.spec)), None):
        raise refusal(
            f"an incremental job's query cannot use {varying}, which changes with no write; "
            "give a fixed value, or run the job afresh"
        )


def _varying_in(value: object, is_expression: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        yield from (found for each in value for found in _varying_in(each, is_expression))
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name in _VARYING:
                yield name
            elif name != "$literal":
                yield from _varying_in(inner, is_expression or name == "$expr")
    elif is_expression and isinstance(value, str) and value.partition(".")[0] in _VARYING:
        yield value


def follower_of(feed: Feed, fields: Fields, home: Stored) -> Follower:
    source = feed.source
    if isinstance(source, ServerSource):
        return ServerFollower(source, feed.selection.query, fields)
    documents = source.documents if isinstance(source, LocalSource) else None
    if isinstance(documents, Stored):
        return StoredFollower(documents, home)
    if isinstance(documents, FileSource):
        return FileFollower(documents)
    kind = "a step" if isinstance(documents, StepResults) else "an iterable or a frame"
    raise refusal(
        f"an incremental job cannot follow {kind}; its source is an embedded "
        "collection, files, or a collection on a replica set"
    )


def fingerprint_of(job: MapReduce, feed: Feed, options: Spec) -> dict[str, str]:
    query = _encoded_query(feed), options.get("on_error") == "skip"
    rounding = decimal.getcontext().rounding  # A job sets its own precision.
    zone = time.tzname, time.timezone, time.altzone
    surroundings = sys.version_info[:2], sys.byteorder, __version__, zone, rounding
    others = {"query": query, "surroundings": surroundings}
    return job.fingerprint | {
        x: hashlib.sha256(repr(others[x]).encode()).hexdigest() for x in others
    }


def _encoded_query(feed: Feed) -> bytes:
    """A query for a server may hold values that only the user's own codec can tell apart."""
    spec = feed.selection.query.spec
    if isinstance(feed.source, ServerSource):
        return bson.encode(spec, codec_options=feed.source.collection.codec_options)
    return encode_as_is(outline(spec))


def reason_to_start_afresh(
    record: Doc | None, fingerprint: Mapping[str, str], target: Table | None
) -> str | None:
    if record is None or target is None:
        return "the target has no state from an earlier run"
    if record["revision"] != target.revision:
        return "something else has written to the target"
    earlier = record["fingerprint"]
    return next(
        (why for name, why in _CHANGED.items() if earlier.get(name) != fingerprint[name]), None
    )
