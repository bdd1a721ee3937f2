"""The ranges of key bytes that a filter confines its fields to."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from bson import MaxKey, MinKey, Regex

from docstore.language.values import Doc, is_nan, is_number
from mapreduce.native import key_bytes

Range = tuple[bytes, bytes]
"""From the first, up to but not including the second."""

AFTER = b"\xff"  # A key and this come after the key and whatever follows it in an index.


class Bound(NamedTuple):
    """Some value on `path`, or an element of one, lies in one of these ordered ranges."""

    path: str
    ranges: list[Range]


def bounds_of(query: Doc) -> tuple[list[Bound], bool]:
    """The bounds that every match meets, and whether on scalar fields they are the whole query.

    The query must have compiled.
    """
    clauses = list(_clauses(query))
    return [bound for bound in clauses if bound], all(clauses)


def overlap(lists: list[list[Range]]) -> list[Range]:
    """The keys that lie in each of some lists of ranges."""
    common, *others = lists
    for other in others:
        starts, ends = [low for low, _ in other], [high for _, high in other]
        common = [
            (max(low, start), min(high, end))
            for low, high in common
            for start, end in other[bisect_right(ends, low) : bisect_left(starts, high)]
        ]
    return [(low, high) for low, high in common if low < high]


def implies(query: Doc, condition: Doc) -> bool:
    """Whether every match of a query surely meets a condition. In doubt, no."""
    return all(_implies(query, name, condition[name]) for name in condition)


def _implies(query: Doc, name: str, value: Any) -> bool:
    if name in query and key_bytes(query[name]) == key_bytes(value):
        return True
    if name in ("$and", "$or"):
        return (all if name == "$and" else any)(implies(query, inner) for inner in value)
    known = [bound.ranges for bound in bounds_of(query)[0] if bound.path == name]
    if value == {"$exists": True}:
        return any(not overlap([each, _ranges("$eq", None) or []]) for each in known)
    wanted, is_whole = bounds_of({name: value})
    return is_whole and all(
        any(overlap([each, bound.ranges]) == each for each in known) for bound in wanted
    )


def _clauses(query: Doc) -> Iterator[Bound | None]:
    for path, condition in query.items():
        if path == "$and":
            for inner in condition:
                yield from _clauses(inner)
        elif path.startswith("$") or isinstance(condition, Regex):
            yield None
        else:
            has_operators = isinstance(condition, dict) and next(iter(condition), "")[:1] == "$"
            for name, operand in (condition if has_operators else {"$eq": condition}).items():
                ranges = _ranges(name, operand)
                yield None if ranges is None else Bound(path, ranges)


def _ranges(operator: str, operand: Any) -> list[Range] | None:
    if operator in ("$eq", "$in"):
        members = operand if operator == "$in" else [operand]
        if any(isinstance(member, list | Regex) for member in members):
            return None
        return [(key, key + AFTER) for key in sorted(set(map(key_bytes, members)))]
    if operator not in ("$gt", "$gte", "$lt", "$lte"):
        return None
    if isinstance(operand, list | MinKey | MaxKey) or is_nan(operand):
        return None
    key = key_bytes(operand)
    lowest = key_bytes(-math.inf) if is_number(operand) else key[:1]  # NaN is in no range.
    cut = key + AFTER if operator in ("$gt", "$lte") else key
    return [(cut, bytes([key[0] + 1])) if operator.startswith("$gt") else (lowest, cut)]
