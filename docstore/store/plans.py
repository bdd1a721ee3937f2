"""Choose between an index and a scan. An index only narrows which rows are read, in their order."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Final

from docstore.backends.seams import Selection
from docstore.language.bounds import AFTER, Range, has_null, implies, overlap
from docstore.language.query import Query
from docstore.language.sorts import compile_sort
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.table import Table
from mapreduce.native import read_bson
from mapreduce.native.fields import union

# As measured, fetching a row by its position costs about ten times what it costs in a scan, and
# fetching it in an index's order about fifty times. So an index pays only for a small share.
_SHARE_BY_POSITION: Final = 10
_SHARE_IN_ORDER: Final = 50
_ALWAYS_CHEAP: Final = 200
_MOST_RANGES: Final = 100_000


@dataclass(frozen=True)
class Search:
    """The ranges of an index's keys that hold every match."""

    index: Index
    ranges: list[Range]
    fixed: int
    """How many of the first fields have one value."""
    is_bounded: bool


@dataclass(frozen=True)
class Plan:
    index: Index
    positions: list[int]


def _search(index: Index, query: Query) -> Search | None:
    """Narrow an index's keys field by field, or give None if the index may lack some match."""
    prefixes, ranges, fixed, used = [b""], [(b"", AFTER)], 0, []
    for name, path in index.paths.items():
        own = [bound.ranges for bound in query.bounds if bound.path == name]
        if name in index.arrays:
            # In an array each bound may be met by another element, so only one can be used. A bound
            # that allows null is no use either, since it may be met without any entry in the index.
            is_positional = any(part.isdigit() for part in path[1:])
            own = [each for each in own if not is_positional and not has_null(each)][:1]
        if not own or len(prefixes) * len(allowed := overlap(own)) > _MOST_RANGES:
            break
        used.append(allowed)
        ranges = [(prefix + low, prefix + high) for prefix in prefixes for low, high in allowed]
        if any(high != low + AFTER for low, high in allowed):
            break
        prefixes = [low for low, _ in ranges]
        fixed += len(prefixes) == 1
        if name in index.arrays:
            break
    if index.spec.get("sparse") and all(map(has_null, used)):
        return None
    if not implies(query.tree, index.condition):
        return None
    return Search(index, ranges, fixed, bool(used))


def plan(table: Table, selection: Selection) -> Plan | None:
    """Find the rows to read through the best index, or give None if a scan is quicker."""
    if not selection.query.spec and not selection.sort:
        return None
    searches = (_search(index, selection.query) for index in (ID_INDEX, *table.indexes))
    candidates, best = list(filter(None, searches)), None
    # An index with all its fields fixed goes first, and then those with the most fixed.
    candidates.sort(key=lambda each: (each.fixed < len(each.index.paths), -each.fixed))
    most = max(table.count // _SHARE_BY_POSITION, _ALWAYS_CHEAP)
    if (
        selection.limit
        and not selection.sort
        and (first := _first(table, candidates[0], selection))
    ):
        return first
    for search in candidates:
        is_worth_a_look = search.is_bounded and most > 0
        found = table.entries(search.index).within(search.ranges, most) if is_worth_a_look else None
        if found is not None:
            best, most = Plan(search.index, found), len(found) - 1
    if selection.sort and selection.limit and (not best or most > selection.limit + _ALWAYS_CHEAP):
        most = min(most, max(table.count // _SHARE_IN_ORDER, _ALWAYS_CHEAP))
        for search in candidates if selection.limit <= most else ():
            if top := _top(table, search, selection, most):
                return top
    return best


def _first(table: Table, search: Search, selection: Selection) -> Plan | None:
    """The rows under one whole key stand in their order, so a limit needs only the first few."""
    if search.fixed < len(search.index.paths):
        return None
    query, picked = selection.query.compiled(), []
    positions = table.entries(search.index).in_key_order(search.ranges, is_descending=False)
    with closing(positions):
        for position in islice(positions, _ALWAYS_CHEAP):
            if query.matches(read_bson(table.body(position), query.fields)[0]):
                picked.append(position)
                if len(picked) == selection.limit:
                    return Plan(search.index, picked)
    return None


def _top(table: Table, search: Search, selection: Selection, most: int) -> Plan | None:
    """The first matches of a sort and all that tie with them, if `most` rows are enough to tell."""
    index, sort = search.index, dict(selection.sort)
    pairs = zip(sort, list(index.paths)[search.fixed :], strict=False)
    is_descending = next(iter(sort.values())) < 0
    shared = takewhile(
        lambda pair: pair[0] == pair[1] and (sort[pair[0]] < 0) == is_descending, pairs
    )
    if index.arrays or not (names := [name for name, _ in shared]):
        return None
    order, query = compile_sort(dict.fromkeys(names, 1)), selection.query.compiled()
    fields, picked, last = union(order.fields, query.fields), [], None
    with closing(table.entries(index).in_key_order(search.ranges, is_descending)) as positions:
        for position in islice(positions, most):
            [document] = read_bson(table.body(position), fields)
            if last is not None and order.key(document) != last:
                return Plan(index, sorted(picked))
            if query.matches(document):
                picked.append(position)
                last = order.key(document) if len(picked) == selection.limit else last
        return Plan(index, sorted(picked)) if next(positions, None) is None else None
