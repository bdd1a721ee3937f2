"""The reads that are neither a job nor a pipeline: find, count, distinct and explain."""

from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any

from bson import Int64, ObjectId

from docstore.backends.seams import Selection
from docstore.execution.arguments import Spec, sort_specification
from docstore.execution.scans import LocalSource, count
from docstore.language.paths import fields_of, gather, split
from docstore.language.projections import compile_projection
from docstore.language.query import Query
from docstore.language.sorts import compile_sort
from docstore.language.values import INT64, Array, Doc, order_of, unique
from docstore.store.indexes import GEOSPATIAL, HASHED, ID_INDEX
from docstore.store.stored_collection import Stored
from mapreduce.errors import refusal
from mapreduce.executors.settings import Settings
from mapreduce.native import key_bytes, plain, read_bson

_KEY_TYPES = frozenset({str, int, Int64, float, ObjectId, datetime})


def find(source: LocalSource, selection: Selection, projected: Doc, skip: int) -> Generator[Doc]:
    """Check the projection now, and read the documents as they are asked for."""
    if not projected:
        return (plain(each) for each in islice(source.find(selection, None), skip, None))
    projection = compile_projection(projected, selection.query)
    found = islice(source.find(selection, projection.fields), skip, None)
    return (plain(projection.apply(each)) for each in found)


def look_up(source: LocalSource, filter: Spec | None) -> Doc | None:
    """Answer the commonest read of all, `{field: value}`, straight from an index on the field.

    Return the first match, `{}` if nothing matches, or None if no single index can tell.
    """
    if type(filter) is dict and len(filter) == 1 and isinstance(source.documents, Stored):
        [(name, value)] = filter.items()
        if type(value) in _KEY_TYPES and (type(value) is not int or value in INT64):
            body = source.documents.first_with(name, key_bytes(value))
            if body is not None:
                return plain(read_bson(body)[0]) if body else {}
    return None


def count_documents(source: LocalSource, query: Query, skip: int, limit: int | None) -> int:
    if skip < 0 or (limit is not None and limit < 1):
        raise refusal("skip cannot be negative, and limit must be positive")
    selection = Selection(query, limit=limit and skip + limit)
    if not query.spec and limit is None and isinstance(source.documents, Stored):
        return max(0, source.documents.count() - skip)
    settings = Settings(progress=False)
    with source.read(selection, {}, settings) as partitions:
        return max(0, count(partitions, settings) - skip)


def distinct(source: LocalSource, key: str, query: Query) -> Array:
    if not isinstance(key, str):
        raise TypeError(f"key must be a field's name, not {key!r}")
    fields = fields_of(path := split(key))
    with closing(source.at_one_moment(Selection(query), fields)) as documents:
        found = unique(value for document in documents for value in gather(document, path))
    values: Array = plain([found[each] for each in sorted(found)])
    return values


def winning_plan(source: LocalSource, selection: Selection) -> Doc:
    """Describe how a selection would be read, in the words of a server's `explain`."""
    selection.query.compiled()
    compile_sort(dict(selection.sort))
    stored = source.documents
    if not isinstance(stored, Stored) or (index := stored.index_for(selection)) is None:
        return {"stage": "COLLSCAN"}
    search = {"stage": "IXSCAN", "indexName": index.name, "keyPattern": plain(index.spec["key"])}
    return {"stage": "FETCH", "inputStage": search}


def unless_natural(order: Doc) -> Doc:
    """`$natural` is the order of insertion, which needs no sort."""
    if "$natural" in order and order != {"$natural": 1}:
        raise refusal("$natural stands alone, and only ascends here; sort by _id or a date instead")
    return {} if "$natural" in order else order


def hinted_order(documents: object, hint: Any) -> Doc:
    """Check a hint, and return the order in which a server would read through its index."""
    wanted = hint if isinstance(hint, str) else sort_specification(hint)
    if not isinstance(wanted, str) and not unless_natural(wanted):
        return {}
    specs = list(index_definitions(documents)) if isinstance(documents, Stored) else []
    if isinstance(documents, Stored) and not specs:  # A missing collection takes any hint.
        return {}
    for spec in specs:
        if order_of(wanted) in map(order_of, (spec["name"], spec["key"])):
            is_geospatial = any(way in GEOSPATIAL for way in spec["key"].values())
            if is_geospatial or "sparse" in spec or "partialFilterExpression" in spec:
                raise refusal(f"index {spec['name']} leaves documents out; hint another, or none")
            if HASHED in spec["key"].values():  # A server's order is then arbitrary.
                return {}
            return {name: 1 if way > 0 else -1 for name, way in spec["key"].items()}
    there = ", ".join(each["name"] for each in specs) or "none"
    raise refusal(f"hint provided does not correspond to an existing index; there is {there}")


def index_definitions(stored: Stored) -> Iterator[Doc]:
    with stored.table() as table:
        indexes = (ID_INDEX, *table.indexes) if table else ()
    return (plain(each.spec) for each in indexes)
