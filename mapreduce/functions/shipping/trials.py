"""Run the start of a task's input again, to see whether the outcome depends on what came before."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Final, NamedTuple, TypeVar, cast

from mapreduce.data.partitions import Batch, Partition, Wrapper, documents_of
from mapreduce.data.pickling import ComparablePickler
from mapreduce.functions.javascript.runtime import Runtime
from mapreduce.functions.shipping.copying import Copied
from mapreduce.native import Groups, with_attributes
from mapreduce.native.fields import Fields
from mapreduce.shuffle.runs import Part
from mapreduce.shuffle.tally import counting
from mapreduce.shuffle.tasks import Steps, Task

T = TypeVar("T")

_SAMPLE_SECONDS: Final = 0.03
_SLOW_SECONDS: Final = 1
_ROUNDS: Final = 12
_ROUNDS_SECONDS: Final = 5


class Copy(NamedTuple):
    """One copy of a job, with variables of its own."""

    steps: Steps
    functions: Sequence[object]
    runtimes: Sequence[Runtime]
    """The one that holds its JavaScript, if it has any."""
    copied: Copied


class _Outcome(NamedTuple):
    digest: bytes
    counts: Counter[str]
    """The number of emits, and the user's counters."""
    numbers: set[str]
    """JavaScript's globals that have been given a number, each with that number."""


@dataclass
class Trial:
    """The first run takes as much input as it can do in a moment; later runs take the same."""

    task: Task
    source: Partition | Part
    used: Copy
    new_copy: Callable[[], Copy]
    _count: int | None = None

    @property
    def phase(self) -> str:
        return "reduce" if isinstance(self.source, Part) else "map"

    def depends_on_history(self) -> bool:
        """Whether in some respect fresh copies always agree, and the used one never agrees.

        Functions that draw random numbers or read the clock soon fail one half of that.
        """
        deadline, fresh = time.monotonic() + _ROUNDS_SECONDS, self.run(self.new_copy())
        suspects = {"digest", "counts", "numbers"}
        if self.phase == "map":
            suspects.add("doubled")
        for number in range(_ROUNDS):
            used = self.run(self.used)
            doubled = self.run(self.used, is_doubled=True) if "doubled" in suspects else used
            agrees = {
                "digest": used.digest == fresh.digest,
                "counts": used.counts == fresh.counts,
                "numbers": used.numbers >= fresh.numbers,
                "doubled": doubled.counts == fresh.counts + fresh.counts,
            }
            if suspects := {each for each in suspects if not agrees[each]}:
                other = self.run(self.new_copy())
                is_repeatable = {
                    "digest": other.digest == fresh.digest,
                    "counts": other.counts == fresh.counts,
                    "numbers": other.numbers == fresh.numbers,
                    "doubled": other.counts == fresh.counts,
                }
                suspects = {each for each in suspects if is_repeatable[each]}
            if not suspects or (number and time.monotonic() > deadline):
                break
        return bool(suspects)

    def run(self, copy: Copy, is_doubled: bool = False) -> _Outcome:
        """If `is_doubled`, each document is mapped twice in a row."""
        task = Task(self.task.scratch, ComparablePickler(copy.copied.classes), self.task.number)
        digest = hashlib.sha256()
        try:
            with counting(task.tally):
                for block in self._blocks(copy.steps, task, is_doubled):
                    digest.update(block)
        except Exception as error:
            return _Outcome(type(error).__name__.encode(), Counter(), set())
        counts = Counter({**task.tally.counters, "\0emit": task.tally.counts["emit"]})
        return _Outcome(digest.digest(), counts, {n for x in copy.runtimes for n in x.numbers()})

    def _blocks(self, steps: Steps, task: Task, is_doubled: bool) -> Iterator[bytes]:
        if isinstance(self.source, Part):
            # Values too many for memory can be read only once, and only in their turn.
            groups = (each for each in task.groups(self.source) if type(each[1]) is list)
            sample = chain.from_iterable(self.sample(_stretches(groups)))
            yield from steps.reduce(cast(Groups, sample), task)
            return
        if isinstance(self.source, Wrapper):  # The wrapper says which of a job's inputs this is.
            sampled = _Sampled(self.source.partition, self, is_doubled)
            runs = steps.map(replace(self.source, partition=sampled), task)
        else:
            runs = steps.map(_Sampled(self.source, self, is_doubled), task)
        for run in runs:
            yield from run
            run.delete()

    def sample(self, items: Iterable[T]) -> Iterator[T]:
        if self._count is not None:
            yield from islice(items, self._count)
            return
        self._count, deadline = 0, time.monotonic() + _SLOW_SECONDS
        for item in items:
            self._count += 1
            yield item
            if time.monotonic() > deadline:
                return
            if self._count == 1:  # The first may have had to load a table.
                deadline = time.monotonic() + _SAMPLE_SECONDS


def _stretches(items: Iterable[T]) -> Iterator[list[T]]:
    """Cut items into growing lists, each reversed so that its items meet a new history."""
    rest, size = iter(items), 2
    while stretch := list(islice(rest, size)):
        yield stretch[::-1]
        size = min(2 * size, 256)


@dataclass(frozen=True)
class _Sampled(Wrapper):
    trial: Trial
    is_doubled: bool

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for stretch in self.trial.sample(_stretches(documents_of([self.partition], fields))):
            if self.is_doubled:
                stretch = [each for one in stretch for each in (with_attributes(one), one)]
            yield Batch.of(stretch)
