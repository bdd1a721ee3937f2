"""Run a shuffle on this machine: in this process while it is small, then on workers."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from mapreduce.executors import worker
from mapreduce.executors.pool import Pool, borrowed_pool
from mapreduce.partitions import Partition, total_size
from mapreduce.progress import Progress, shown
from mapreduce.runs import Run, Scratch, cut_parts, even_cuts
from mapreduce.settings import Settings
from mapreduce.shipping.parcels import Parcel
from mapreduce.tally import Tally
from mapreduce.tasks import Done, Output, Steps, map_task, reduce_task

# Past either of these, a job is worth the workers' start.
_SMALL_BYTES = 2 * 1024 * 1024
_SMALL_SECONDS = 0.1
_PARTS_PER_WORKER = 4


class LocalExecutor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @contextmanager
    def shuffle(
        self, parcel: Parcel[Steps], partitions: Iterable[Partition], cuts: Sequence[bytes] | None
    ) -> Iterator[Output]:
        with tempfile.TemporaryDirectory(prefix="mapreduce-") as folder:
            scratch = Scratch(Path(folder), self._settings.memory_bytes)
            with shown(self._settings.progress) as progress, ExitStack() as pools:
                phases = _Phases(parcel, scratch, self._settings, progress, pools)
                runs = phases.run("map", map_task, partitions)
                if cuts is None:
                    marks = (mark for run in runs for mark in run.marks)
                    cuts = even_cuts(marks, self._settings.processes * _PARTS_PER_WORKER)
                parts = list(cut_parts(runs, cuts))
                results = phases.run("reduce", reduce_task, parts)
            for run in runs:
                run.delete()
            yield Output(chain.from_iterable(results), phases.tally)


class _Phases:
    def __init__(
        self,
        parcel: Parcel[Steps],
        scratch: Scratch,
        settings: Settings,
        progress: Progress,
        pools: ExitStack,
    ) -> None:
        self._parcel, self._scratch, self._settings = parcel, scratch, settings
        self._progress, self._pools = progress, pools
        self._pool: Pool | None = None
        self._started = time.monotonic()
        self.tally = Tally()

    def run(self, phase: str, task: Callable[..., Done], inputs: Iterable[Any]) -> list[Run]:
        total = total_size(inputs)
        self._progress.begin(phase, total)
        runs: list[Run] = []
        for each, (written, tally) in self._results(phase, task, iter(inputs), total or 0):
            runs += written
            self.tally.add(tally)
            self._progress.advance(each.size)
        return runs

    def _results(
        self, phase: str, task: Callable[..., Done], inputs: Iterator[Any], total: int
    ) -> Iterator[tuple[Any, Done]]:
        seen = 0
        for number, each in enumerate(inputs):
            seen += each.size
            if self._pool is None and self._wants_workers(max(seen, total)):
                self._pool = self._pools.enter_context(borrowed_pool(self._settings.processes))
                self._job_file = worker.leave_job(self._parcel, self._scratch)
            if self._pool is not None:
                rest = enumerate(chain([each], inputs), number)
                yield from self._pool.run(phase, self._job_file, task, rest)
                return
            yield each, task(self._parcel, self._scratch, number, each)

    def _wants_workers(self, size: int) -> bool:
        if self._settings.processes == 1 or worker.is_worker():
            return False
        if multiprocessing.current_process().daemon:  # It may not have children.
            return False
        is_small = size < _SMALL_BYTES and time.monotonic() - self._started < _SMALL_SECONDS
        return self._settings.workers is not None or not is_small
