"""An accumulator over each frame of a window, at a cost that does not depend on its width."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Final

from docstore.language.accumulators import Accumulator
from docstore.language.statistics import is_ranked
from docstore.language.values import MISSING, Array, Doc

_NARROW: Final = 16
"""Up to this many inputs, working a frame out afresh is quicker."""


def accumulated(accumulator: Accumulator, documents: list[Doc], frames: list[range]) -> Array:
    inputs = [None if each is MISSING else each for each in map(accumulator.input, documents)]
    fold, of_ascending = accumulator.fold, accumulator.of_ascending
    held = _Ascending(inputs) if of_ascending else _Folded(inputs, fold, frames)
    result: Any = of_ascending or accumulator.result
    results: Array = []
    for frame, repeats in groupby(frames):
        if len(frame) <= _NARROW:
            value = accumulator.result(inputs[frame.start : frame.stop])
        else:
            value = result(held.moved_to(frame))
        results += [value for _ in repeats]
    return results


class _Folded:
    """A frame's inputs in two folded parts, so that none has to be taken out of a fold.

    The heads end at one place, and were folded backwards from there to each start of a frame.
    The tail runs on from that place. Both are made anew once the frames have passed it.
    """

    def __init__(self, inputs: Array, fold: Callable[[Array], Array], frames: list[range]) -> None:
        self._inputs, self._fold = inputs, fold
        self._starts = sorted({frame.start for frame in frames})
        self._heads: dict[int, Array] = {}
        self._tail: Array = []
        self._stop = 0

    def moved_to(self, frame: range) -> Array:
        if frame.start not in self._heads or frame.stop < self._stop:
            self._fold_heads(frame)
        elif frame.stop > self._stop:
            self._tail = self._fold(self._tail + self._inputs[self._stop : frame.stop])
        self._stop = frame.stop
        return self._heads[frame.start] + self._tail

    def _fold_heads(self, frame: range) -> None:
        self._heads, self._tail = {}, []
        first, last = bisect_left(self._starts, frame.start), bisect_left(self._starts, frame.stop)
        head: Array = []
        stop = frame.stop
        for start in reversed(self._starts[first:last]):
            head = self._heads[start] = self._fold(self._inputs[start:stop] + head)
            stop = start


class _Ascending(Sequence[float]):
    """A frame's numbers in order: a Fenwick tree counts which of the partition's it holds."""

    def __init__(self, inputs: Array) -> None:
        ordered = sorted((float(each), at) for at, each in enumerate(inputs) if is_ranked(each))
        self._numbers = [number for number, _ in ordered]
        self._nodes = {at: node for node, (_, at) in enumerate(ordered, 1)}
        self._counts = [0] * (len(ordered) + 1)
        self._frame, self._length = range(0), 0

    def moved_to(self, frame: range) -> Sequence[float]:
        old, self._frame = self._frame, frame
        self._count(range(old.stop, frame.stop), 1)
        self._count(range(frame.start, old.start), 1)
        self._count(range(frame.stop, old.stop), -1)
        self._count(range(old.start, frame.start), -1)
        return self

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
