"""Runs: rows of blocks, kept in a job's temporary folder between its tasks."""

import os
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path

from mapreduce.data.cutting import joined

_WRITTEN_AT_ONCE = 256 * 1024
_MARK_BYTES = 128
_SMALL_RUN_BYTES = 16 * 1024

Cuts = Sequence[bytes] | None
"""The keys at which one reduce task ends and the next begins. None leaves them to the executor."""


@dataclass(frozen=True)
class Run:
    source: Path | bytes
    offsets: Sequence[int]
    """Where each block starts, and where the last one ends."""
    marks: Sequence[bytes] = ()
    """In a sorted run, the start of each block's first key."""

    @property
    def size(self) -> int:
        return self.offsets[-1] - self.offsets[0]

    def __iter__(self) -> Iterator[bytes]:
        return (self._read(start, end) for start, end in pairwise(self.offsets))

    def _read(self, start: int, end: int) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[start:end]
        # Opened for each block, since a merge may have more runs than a process may open files.
        with open(self.source, "rb", buffering=0) as file:
            file.seek(start)
            block = file.read(end - start)
        if len(block) != end - start:
            raise OSError(f"the job's temporary file {self.source} was cut short")
        return block

    def between(self, low: bytes, high: bytes | None) -> "Run":
        """The blocks that may hold keys from one mark up to another."""
        first = max(0, bisect_left(self.marks, low) - 1)
        last = len(self.marks) if high is None else bisect_left(self.marks, high)
        return Run(self.source, self.offsets[first : last + 1])

    def in_blocks_of(self, size: int) -> "Run":
        """The same sorted run, with its blocks joined into ones of about `size` bytes."""
        step = max(1, size * (len(self.offsets) - 1) // (self.size or 1))
        return Run(self.source, [*self.offsets[:-1:step], self.offsets[-1]])

    def __reduce__(self) -> tuple[object, ...]:
        """A part of a run that is in memory travels without the rest of it."""
        own = self.held() if isinstance(self.source, bytes) else self
        return Run, (own.source, own.offsets, own.marks)

    def held(self) -> "Run":
        """The same blocks in memory, to be sent to another machine."""
        start = self.offsets[0]
        offsets = [offset - start for offset in self.offsets]
        return Run(self._read(start, self.offsets[-1]), offsets, self.marks)

    def delete(self) -> None:
        if isinstance(self.source, Path):
            self.source.unlink()


@dataclass(frozen=True)
class Part:
    """One reduce task's share of the keys."""

    runs: list[Run]
    low: bytes = b""
    high: bytes | None = None

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)


def even_cuts(marks: Iterable[bytes], count: int) -> list[bytes]:
    """Where to cut the keys into up to `count` ranges of about one size."""
    ordered = sorted(marks)
    starts = {ordered[len(ordered) * n // count] for n in range(count) if ordered}
    return sorted(starts)[1:]  # The first range has no lower bound.


def key_ranges(cuts: Sequence[bytes]) -> Iterator[tuple[bytes, bytes | None]]:
    return zip([b"", *cuts], [*cuts, None], strict=True)


def cut_parts(runs: Sequence[Run], cuts: Sequence[bytes]) -> Iterator[Part]:
    """Share out the keys by range, so that the parts' results follow each other in key order."""
    for low, high in key_ranges(cuts):
        slices = (run.between(low, high) for run in runs)
        yield Part([run for run in slices if run.size], low, high)


@dataclass
class Scratch:
    """A job's temporary folder."""

    folder: Path
    memory: int

    def store_sorted(self, blocks: list[tuple[bytes, bytes]]) -> Run:
        marks = [key[:_MARK_BYTES] for key, _ in blocks]
        offsets = [0, *accumulate(len(block) for _, block in blocks)]
        if offsets[-1] <= min(_SMALL_RUN_BYTES, self.memory // 1024):
            return Run(b"".join(block for _, block in blocks), offsets, marks)
        data = joined((block for _, block in blocks), _WRITTEN_AT_ONCE)
        return Run(self.store(data).source, offsets, marks)

    def store(self, blocks: Iterable[bytes]) -> Run:
        with self._explained():
            descriptor, name = tempfile.mkstemp(dir=self.folder)
        offsets = [0]
        try:
            for block in blocks:
                rest = memoryview(block)
                with self._explained():
                    while rest:
                        rest = rest[os.write(descriptor, rest) :]
                offsets.append(offsets[-1] + len(block))
        finally:
            os.close(descriptor)
        return Run(Path(name), offsets)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write the job's temporary files in {self.folder.parent}: "
                f"{error.strerror}; make room there, or set TMPDIR to another folder",
            ) from None


@dataclass
class SharedScratch(Scratch):
    """For tasks in one process, whose runs stay in memory until they fill `room`."""

    room: int
    _held: int = 0

    def store(self, blocks: Iterable[bytes]) -> Run:
        rest, own = iter(blocks), []
        for block in rest:
            own.append(block)
            self._held += len(block)
            if self._held > self.room:
                return super().store(chain(own, rest))
        return Run(b"".join(own), [0, *accumulate(map(len, own))])
