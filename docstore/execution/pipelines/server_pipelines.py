"""A pipeline that a server runs, of which only the leading `$match` is checked here."""

from collections.abc import Mapping
from typing import Any

from pymongo.command_cursor import CommandCursor

from docstore.backends.mongodb.dialects import is_real
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.seams import Catalog, Target
from docstore.execution.surveys import LEADING_MATCH, report, survey_for, why_nothing_matched
from docstore.language.values import Doc


def aggregate_on_server(
    source: ServerSource, database: Catalog, pipeline: Any, options: Mapping[str, Any]
) -> CommandCursor[Doc]:
    def run(stages: list[Doc]) -> CommandCursor[Doc]:
        return source.collection.aggregate(stages, **options)

    def check(query: Doc, replaced: Target | None) -> None:
        if not list(run([{"$match": query}, {"$limit": 1}, {"$project": {"_id": 1}}])):
            report(why_nothing_matched(LEADING_MATCH, survey_for(query), source), replaced)

    match pipeline:
        case [{"$match": dict(query)}, *_, {"$out": str(name)}] if query:
            check(query, database.target(name))
        case [{"$match": dict(query)}, *_, {"$out": {"db": str(other), "coll": str(name)}}] if (
            query
        ):
            check(query, database.sibling(other).target(name))
        case [{"$match": dict(query)}, *_, {"$merge": _}] if query:
            check(query, None)  # A merge may change the source, so the check comes first.
        case [{"$match": dict(query)}, *_] if query:
            cursor = run(pipeline)
            # Only PyMongo's cursor knows, before it is read, that it has no results.
            if not is_real(source.collection) or not cursor.alive:
                check(query, None)
            return cursor
    return run(pipeline)
