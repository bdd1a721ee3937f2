"""A window's frames: which documents of a partition each one sees, and the result over them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, Final

from docstore.language.accumulator_states import Percentiles, Start, State, is_ranked
from docstore.language.accumulators import Accumulator
from docstore.language.moments import checked_unit, shifted
from docstore.language.native import Field
from docstore.language.native_states import result_of
from docstore.language.numbers import plus
from docstore.language.operands import mismatch, options_of
from docstore.language.paths import split
from docstore.language.values import MISSING, Array, Doc, Number, is_nan, is_number, order_of, whole
from mapreduce.errors import codes, refusal

Frames = Callable[[list[Doc]], list[range]]
_NARROW: Final = 16
"""Up to this many inputs, working a frame out afresh is quicker."""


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
    if ("documents" in given and len(given) > 1) or list(given) == ["unit"]:
        raise refusal(
            "a window has either documents, or a range and perhaps a unit", codes.FAILED_TO_PARSE
        )
    unit = checked_unit(given["unit"]) if "unit" in given else None
    if "range" in given:
        return _by_range(given["range"], unit, order)
    return _by_documents(given.get("documents", ["unbounded", "unbounded"]), order)


def _by_documents(bounds: object, order: Order) -> Frames:
    low, high = _offsets(bounds, are_whole=True)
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


def _by_range(bounds: Array, unit: str | None, order: Order) -> Frames:
    """A bound of "current" stops at the document itself. A bound of 0 takes in its ties too."""
    low, high = _offsets(bounds, are_whole=bool(unit))
    starts_here, stops_here = (each == "current" for each in bounds)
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
            ranges.append(range(at if starts_here else start, at + 1 if stops_here else stop))
        return ranges

    return frames


def accumulated(accumulator: Accumulator, documents: list[Doc], frames: list[range]) -> Array:
    """An accumulator's result over each frame, at a cost that does not depend on its width."""
    inputs = [None if each is MISSING else each for each in map(accumulator.input, documents)]
    start = accumulator.start
    wide: _Ascending | _Halves
    # A percentile's state keeps every number, so merging two would cost the frame's whole width.
    if isinstance(empty := start(), Percentiles):
        wide = _Ascending(inputs, empty)
    else:
        wide = _Halves(inputs, start, frames)
    results: Array = []
    for frame, repeats in groupby(frames):
        if len(frame) <= _NARROW:
            value = result_of(start, inputs[frame.start : frame.stop])
        else:
            value = wide.result_over(frame)
        results += [value for _ in repeats]
    return results


class _Halves:
    """A frame as two states, a head and a tail, since no input can be taken out of a state.

    There is a head for each start of a frame, and all of them end at one place. The tail runs on
    from that place. Both are made anew once the frames have passed it.
    """

    def __init__(self, inputs: Array, start: Start, frames: list[range]) -> None:
        self._inputs, self._start = inputs, start
        self._firsts = sorted({frame.start for frame in frames})
        self._heads: dict[int, State] = {}
        self._tail, self._stop = start(), 0

    def result_over(self, frame: range) -> object:
        if frame.start not in self._heads or frame.stop < self._stop:
            self._make_heads(frame)
        else:
            self._tail.add(self._inputs[self._stop : frame.stop])
        self._stop = frame.stop
        whole = self._start()
        whole.merge(self._heads[frame.start])
        whole.merge(self._tail)
        return whole.result()

    def _make_heads(self, frame: range) -> None:
        self._heads, self._tail = {}, self._start()
        low, high = bisect_left(self._firsts, frame.start), bisect_left(self._firsts, frame.stop)
        stop = frame.stop
        for first in reversed(self._firsts[low:high]):
            head = self._heads[first] = self._start()
            head.add(self._inputs[first:stop])
            if stop in self._heads:
                head.merge(self._heads[stop])
            stop = first


class _Ascending(Sequence[float]):
    """A frame's numbers in order: a Fenwick tree counts which of the partition's it holds."""

    def __init__(self, inputs: Array, percentiles: Percentiles) -> None:
        self._percentiles = percentiles
        ordered = sorted((float(each), at) for at, each in enumerate(inputs) if is_ranked(each))
        self._numbers = [number for number, _ in ordered]
        self._nodes = {at: node for node, (_, at) in enumerate(ordered, 1)}
        self._counts = [0] * (len(ordered) + 1)
        self._frame, self._length = range(0), 0

    def result_over(self, frame: range) -> object:
        old, self._frame = self._frame, frame
        self._count(range(old.stop, frame.stop), 1)
        self._count(range(frame.start, old.start), 1)
        self._count(range(frame.stop, old.stop), -1)
        self._count(range(old.start, frame.start), -1)
        return self._percentiles.among(self)

    def _count(self, places: range, change: int) -> None:
        counts = self._counts
        for node in filter(None, map(self._nodes.get, places)):
            self._length += change
            while node < len(counts):
                counts[node] += change
                node += node & -node

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rank: Any) -> Any:
        counts, node = self._counts, 0
        step = 1 << len(counts).bit_length()
        while step := step >> 1:
            if node + step < len(counts) and counts[node + step] <= rank:
                node += step
                rank -= counts[node]
        return self._numbers[node]
