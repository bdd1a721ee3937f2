"""Run a shuffle on this machine: in this process if it is small, and otherwise in parallel."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

from mapreduce.data.partitions import Bundle, Partition, Stream, total_size
from mapreduce.executors import worker
from mapreduce.executors.pool import Pool, borrowed_pool
from mapreduce.executors.progress import Progress, shown
from mapreduce.executors.settings import Settings
from mapreduce.executors.temporary_folders import TemporaryFolder
from mapreduce.executors.threads import Numbered, Threads
from mapreduce.shuffle.runs import Cuts, Part, Run, Scratch, SharedScratch, cut_parts, even_cuts
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Done, Output, Parcel, map_task, reduce_task

# A job that is larger or slower than this repays the time that workers take to start.
_SMALL_BYTES = 2 * 1024 * 1024
_SMALL_SECONDS = 0.1
_PARTS_PER_WORKER = 4
_TRIFLING_BYTES = 16 * 1024
_MOST_HELD = 64 * 1024 * 1024

_Inputs = Iterable[Partition | Part]
_Runner = Callable[[str, Callable[..., Done], _Inputs], Generator[tuple[int, Done]]]
"""Runs a phase's task on each input, and yields the size of each with its result."""


class _Outgrown(Exception):
    """A job that seemed small will end sooner if it starts again on workers."""


@contextmanager
def run_locally(
    parcel: Parcel, partitions: Iterable[Partition], settings: Settings, cuts: Cuts
) -> Iterator[Output]:
    with TemporaryFolder() as folder:
        scratch = Scratch(folder, settings.memory_bytes)
        with shown(settings.progress) as progress:
            output = _Shuffle(parcel, settings, cuts, scratch, progress).run(partitions)
        yield output


@dataclass(frozen=True)
class _Shuffle:
    parcel: Parcel
    settings: Settings
    cuts: Cuts
    scratch: Scratch
    progress: Progress

    def run(self, partitions: Iterable[Partition]) -> Output:
        """Run every task here, or every task on workers, since the two hash differently."""
        if stays_here(self.settings):
            return self._phases(partial(self._here, None), partitions)
        if self.settings.workers is None:
            partitions, is_small = _sized_up(partitions)
            if is_small:
                with suppress(_Outgrown):
                    return self._phases(partial(self._here, time.monotonic()), partitions)
        with ExitStack() as held:
            workers = cache(partial(self._workers, held))
            runner = partial(_in_parallel, self._threads(), workers)
            return self._phases(runner, partitions, self.parcel.receive)

    def _threads(self) -> Threads | None:
        # A program waits for these threads as it exits, which it should not for a daemon's job.
        if self.parcel.compiled is None or threading.current_thread().daemon:
            return None
        count, memory = self.settings.processes, self.scratch.memory
        # The user's `memory` is for each process, so the threads must share it.
        whole = memory * count if self.settings.memory is None else memory
        scratch = SharedScratch(self.scratch.folder, whole // count, min(whole // 4, _MOST_HELD))
        return Threads(self.parcel.compiled, count, scratch)

    def _workers(self, held: ExitStack) -> tuple[Pool, Path]:
        pool = held.enter_context(borrowed_pool(self.settings.processes))
        return pool, worker.save_job(self.parcel, self.scratch)

    def _phases(
        self,
        runner: _Runner,
        partitions: Iterable[Partition],
        receive: Callable[[Run], None] | None = None,
    ) -> Output:
        tally = Tally()

        def phase(name: str, task: Callable[..., Done], inputs: _Inputs) -> Generator[Run]:
            self.progress.begin(name, total_size(inputs))
            with tally.timing(name), closing(runner(name, task, inputs)) as finished:
                for size, (written, counted) in finished:
                    tally.add(counted)
                    self.progress.advance(size)
                    yield from written

        runs = list(phase("map", map_task, partitions))
        cuts = self._even_cuts(runs) if self.cuts is None else self.cuts
        results: list[Run] = []
        receive = receive or results.append
        with closing(phase("reduce", reduce_task, list(cut_parts(runs, cuts)))) as reduced:
            for run in reduced:
                receive(run)
        for run in runs:
            run.delete()
        return Output(chain.from_iterable(results), tally)

    def _even_cuts(self, runs: list[Run]) -> list[bytes]:
        whole = Part(runs)
        if whole.size < _TRIFLING_BYTES and self._is_compiled([whole]):
            return []
        marks = (mark for run in runs for mark in run.marks)
        return even_cuts(marks, self.settings.processes * _PARTS_PER_WORKER)

    def _here(
        self, started: float | None, phase: str, task: Callable[..., Done], inputs: _Inputs
    ) -> Generator[tuple[int, Done]]:
        """Run tasks in this process. With `started`, give up if the job is slow for its size."""
        memory = self.scratch.memory
        scratch = SharedScratch(self.scratch.folder, memory, min(memory // 16, _SMALL_BYTES))
        for number, each in enumerate(inputs):
            before = time.monotonic()
            yield each.size, task(self.parcel, scratch, number, each)
            if started is None or not isinstance(inputs, list):
                continue
            now, rest = time.monotonic(), inputs[number + 1 :]
            expected = (now - before) * len(rest)
            if _SMALL_SECONDS < now - started < expected:
                raise _Outgrown
            if rest and phase == "map" and expected < _SMALL_SECONDS and self._is_compiled(rest):
                each = Bundle(tuple(rest))  # Most of the cost would be that of starting each task.
                yield each.size, task(self.parcel, scratch, number + 1, each)
                break
        yield 0, self.parcel.end_phase()

    def _is_compiled(self, inputs: _Inputs) -> bool:
        steps = self.parcel.compiled
        return steps is not None and all(map(steps.is_compiled, inputs))


def stays_here(settings: Settings) -> bool:
    """Whether a job must run in this process, whatever its size. A daemon may not start others."""
    is_confined = worker.is_worker() or multiprocessing.current_process().daemon
    return settings.executor is None and (settings.processes == 1 or is_confined)


def _sized_up(partitions: Iterable[Partition]) -> tuple[Iterable[Partition], bool]:
    """Give back the partitions, and whether they are small in all. Small ones come as a list."""
    total, rest = total_size(partitions), iter(partitions)
    drawn: list[Partition] = []
    size = 0
    while max(size, total or 0) < _SMALL_BYTES:
        if (each := next(rest, None)) is None:
            return drawn, True
        drawn.append(each)
        size += each.size
    return Stream(chain(drawn, rest), total), False


def _in_parallel(
    threads: Threads | None,
    workers: Callable[[], tuple[Pool, Path]],
    phase: str,
    task: Callable[..., Done],
    inputs: _Inputs,
) -> Generator[tuple[int, Done]]:
    """Workers start only if threads cannot do it all. Compiled code does not depend on hashes."""
    left: Iterator[Numbered] = enumerate(inputs)
    if threads:
        size = total_size(inputs) or 0
        left = yield from threads.run(task, left, size if phase == "map" else 0)
    if (first := next(left, None)) is None:
        return
    pool, job_file = workers()
    unchecked: set[int] = set()
    for each, done in pool.run(phase, job_file, task, chain([first], left)):
        unchecked |= done.tally.unchecked
        yield each.size, done
    yield from ((0, done) for done in pool.finish_checks(job_file, unchecked))
