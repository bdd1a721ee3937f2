"""A window's bounds: which documents of a partition each of them sees."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from docstore.language.expressions.scope import options_of
from docstore.language.expressions.signatures import mismatch
from docstore.language.moments import checked_unit, shifted
from docstore.language.native import Field
from docstore.language.numbers import plus
from docstore.language.paths import split
from docstore.language.values import Array, Doc, Number, is_nan, is_number, order_of, whole
from mapreduce.errors import codes, refusal

Frames = Callable[[list[Doc]], list[range]]


@dataclass(frozen=True)
class Order:
    """The `sortBy` of a `$setWindowFields`."""

    spec: Doc

    def require(self, what: str) -> None:
        if not self.spec:
            raise refusal(f"{what} needs a sortBy; add one", codes.WINDOW_WITHOUT_SORT)

    def positions(self, what: str, unit: str | None = None) -> Callable[[list[Doc]], Array]:
        """Where documents lie on the one sort field: numbers, or with a unit, dates."""
        if len(self.spec) != 1:
            raise refusal(f"{what} needs a sortBy with exactly one field", codes.RANGE_WITHOUT_SORT)
        value = Field(split(next(iter(self.spec))))

        def checked(document: Doc) -> object:
            found = value(document)
            if not (isinstance(found, datetime) if unit else is_number(found)):
                raise mismatch(what, "to sort by numbers, or by dates with a unit", found)
            return found

        return lambda documents: list(map(checked, documents))


def compile_frames(spec: object, order: Order) -> Frames:
    given = options_of("a window", spec, "", "documents range unit")
    kind = "range" if "range" in given else "documents"
    if ("documents" in given and len(given) > 1) or list(given) == ["unit"]:
        raise refusal(
            "a window has either documents, or a range and perhaps a unit", codes.FAILED_TO_PARSE
        )
    unit = checked_unit(given["unit"]) if "unit" in given else None
    low, high = _offsets(given.get(kind, ["unbounded"] * 2), kind == "documents" or bool(unit))
    if kind == "range":
        return _by_range([low, high], unit, order, [each == "current" for each in given[kind]])
    if (low, high) != (None, None):
        order.require("a window of documents")

    def frames(documents: list[Doc]) -> list[range]:
        size = len(documents)
        return [
            range(
                0 if low is None else min(max(at + low, 0), size),
                size if high is None else min(max(at + high + 1, 0), size),
            )
            for at in range(size)
        ]

    return frames


def _offsets(bounds: object, are_whole: bool) -> Array:
    def offset(bound: object) -> Number | None:
        if bound in ("unbounded", "current"):
            return 0 if bound == "current" else None
        if not is_number(bound) or is_nan(bound) or (are_whole and whole(bound) is None):
            raise mismatch("a window", "'unbounded', 'current' or a (whole) number", bound)
        return whole(bound) if are_whole else bound

    if not isinstance(bounds, list) or len(bounds) != 2:
        raise mismatch("a window", "a lower and an upper bound", bounds)
    low, high = map(offset, bounds)
    if low is not None and high is not None and low > high:
        raise mismatch("a window", "its lower bound first", bounds)
    return [low, high]


def _by_range(bounds: Array, unit: str | None, order: Order, current: list[bool]) -> Frames:
    """A bound of "current" stops at the document itself. A bound of 0 takes in its ties too."""
    low, high = bounds
    positions_of = order.positions("a window's range", unit)
    if next(iter(order.spec.values())) < 0:
        raise refusal("a window's range needs an ascending sortBy", codes.DESCENDING_RANGE)

    def moved(position: Any, by: Any) -> bytes:
        try:
            return order_of(shifted(position, unit, by) if unit else plus(position, by))
        except (OverflowError, ValueError):
            return order_of(datetime.max if by > 0 else datetime.min)

    def frames(documents: list[Doc]) -> list[range]:
        positions = positions_of(documents)
        keys = list(map(order_of, positions))
        ranges = []
        for at, position in enumerate(positions):
            start = 0 if low is None else bisect_left(keys, moved(position, low))
            stop = len(keys) if high is None else bisect_right(keys, moved(position, high))
            ranges.append(range(at if current[0] else start, at + 1 if current[1] else stop))
        return ranges

    return frames
