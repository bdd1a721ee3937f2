"""An accumulator over each frame of a window, at a cost that does not depend on its width."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Final

from docstore.language.accumulator_states import Percentiles, Start, State, is_ranked
from docstore.language.accumulators import Accumulator
from docstore.language.native_states import result_of
from docstore.language.values import MISSING, Array, Doc

_NARROW: Final = 16
"""Up to this many inputs, working a frame out afresh is quicker."""


def accumulated(accumulator: Accumulator, documents: list[Doc], frames: list[range]) -> Array:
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
