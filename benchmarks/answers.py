"""Check one answer against another."""

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

Pair = tuple[Any, Any]


class WrongAnswerError(Exception):
    """An engine's keys or values are not the expected ones."""


def as_pair(result: dict[str, Any]) -> Pair:
    return result["_id"], result["value"]


def check(subject: str, actual: Iterable[Pair], expected: Iterable[Pair]) -> None:
    """Raise at the first difference between two streams of pairs, each in key order."""
    for got, wanted in zip_longest(actual, expected):
        if got is None or wanted is None or got[0] != wanted[0] or not same(got[1], wanted[1]):
            raise WrongAnswerError(f"{subject}: got {got or 'no more'}, not {wanted or 'the end'}")


def same(left: object, right: object) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-9)  # Engines add in different orders.
    return left == right
