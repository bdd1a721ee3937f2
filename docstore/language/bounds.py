"""The ranges of key bytes that a filter confines its fields to."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from bson import MaxKey, MinKey, Regex

from docstore.language.clauses import Clause, Condition, Logic, leaves
from docstore.language.values import is_nan, is_number
from mapreduce.native import key_bytes

Range = tuple[bytes, bytes]
"""From the first, up to but not including the second."""

AFTER = b"\xff"
"""Added to a key, this sorts after every index entry that starts with the key."""


class Bound(NamedTuple):
    """Some value on `path`, or an element of one, lies in one of these ordered ranges."""

    path: str
    ranges: list[Range]


def bounds_of(query: Clause) -> list[Bound]:
    """The bounds that every match meets."""
    return list(filter(None, map(_bound, leaves(query))))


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


def has_null(ranges: list[Range]) -> bool:
    return any(low <= key_bytes(None) < high for low, high in ranges)


def implies(query: Clause, condition: Clause) -> bool:
    """Whether every match of a query surely meets a condition. In doubt, no."""
    if isinstance(condition, Logic) and condition.operator == "$and":
        return all(implies(query, each) for each in condition.clauses)
    if repr(condition) in map(repr, leaves(query)):  # `==` would take True for 1.
        return True
    if isinstance(condition, Logic) and condition.operator == "$or":
        return any(implies(query, each) for each in condition.clauses)
    if not isinstance(condition, Condition):
        return False
    known = [ranges for path, ranges in bounds_of(query) if path == ".".join(condition.path)]
    if condition.operator == "$exists":
        return not all(map(has_null, known))
    wanted = _bound(condition)
    return wanted is not None and any(overlap([each, wanted.ranges]) == each for each in known)


def _bound(clause: Clause) -> Bound | None:
    if not isinstance(clause, Condition):
        return None
    operator, path, operand = clause.operator, ".".join(clause.path), clause.operand
    if operator in ("$eq", "$in"):
        members = operand if operator == "$in" and isinstance(operand, list) else [operand]
        if any(isinstance(member, list | Regex) for member in members):
            return None
        return Bound(path, [(key, key + AFTER) for key in sorted(set(map(key_bytes, members)))])
    if operator not in ("$gt", "$gte", "$lt", "$lte"):
        return None
    if isinstance(operand, list | MinKey | MaxKey) or is_nan(operand):
        return None
    key = key_bytes(operand)
    lowest = key_bytes(-math.inf) if is_number(operand) else key[:1]  # NaN is in no range.
    cut = key + AFTER if operator in ("$gt", "$lte") else key
    span = (cut, bytes([key[0] + 1])) if operator.startswith("$gt") else (lowest, cut)
    return Bound(path, [span])
