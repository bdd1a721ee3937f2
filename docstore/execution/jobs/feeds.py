"""A job's inputs, and the signature by which a target knows that it has seen them before."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from pymongo.collation import Collation

from docstore.backends.seams import Place, Selection, Signature, Source
from docstore.execution.arguments import Spec, granted, mapping, outline, sort_specification
from docstore.execution.surveys import Survey, survey_for
from docstore.language.expressions.javascript import Permit
from docstore.language.query import Query
from mapreduce.errors import codes, refusal
from mapreduce.job.engine import Map
from mapreduce.native import key_bytes

SELECTING = ("query", "sort", "limit", "collation")


class Feed(NamedTuple):
    """One of a job's inputs."""

    source: Source
    map: Map
    selection: Selection
    surveys: tuple[Survey, ...]
    """If there is a query, one survey, which can explain why the query matched nothing."""
    read_stored: Callable[[], Spec]
    """Reads `system.js` of the source's database."""

    @classmethod
    def of(
        cls,
        source: Source,
        map: Map,
        options: Spec,
        read_stored: Callable[[], Spec],
        permit: Permit | None,
    ) -> Self:
        query, sort, limit, collation = (options.get(name) for name in SELECTING)
        is_whole = isinstance(limit, int | float) and not isinstance(limit, bool) and limit % 1 == 0
        if limit is not None and not (is_whole and limit > 0):
            raise refusal(
                f"limit must be a whole number from 1, not {limit!r}; or leave it out",
                codes.BAD_LIMIT,
            )
        try:
            query, sort = mapping("query", query), sort_specification(sort)
        except (TypeError, ValueError) as error:
            raise refusal(str(error)) from None
        surveys = (survey_for(query),) if query else ()
        selection = Selection(
            Query(query, granted(permit)), sort, limit and int(limit), collation, surveys=surveys
        )
        return cls(source, map, selection, surveys, read_stored)


def signature(feeds: Sequence[Feed], mode: str, beside: Place) -> Signature:
    """A source in the database of `beside` goes by its name alone, so the database may move."""
    places = [
        [None if database == beside.database else database, name]
        for database, name in (feed.source.place for feed in feeds)
    ]
    return Signature(mode, _digest(places), _digest([_selected(feed.selection) for feed in feeds]))


def _selected(selection: Selection) -> list[object]:
    """A sort counts only beside a limit, since only then does it decide what is read."""
    given = selection.collation
    collation = given.document if isinstance(given, Collation) else given
    rules = outline({"query": selection.query.spec, "collation": collation})
    return [_in_one_order(rules), selection.limit, selection.limit and selection.sort]


def _in_one_order(value: object, under: str = "") -> object:
    """Sort what a query may give in any order: its keys, and the values of `$in` and the like."""
    if isinstance(value, dict):
        return {name: _in_one_order(value[name], name) for name in sorted(value)}
    if not isinstance(value, list):
        return value
    items = list(map(_in_one_order, value))
    return sorted(items, key=key_bytes) if under in ("$in", "$nin", "$all") else items


def _digest(value: object) -> str:
    return hashlib.sha256(key_bytes(value)).hexdigest()[:32]
