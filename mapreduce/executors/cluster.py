"""Run a shuffle on a Dask cluster, which schedules its tasks and repeats those that it loses."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

import dask
from distributed import Client, Future, KilledWorker

from mapreduce.data.partitions import Partition, total_size
from mapreduce.errors import JobError
from mapreduce.executors import cluster_tasks as tasks
from mapreduce.executors.cluster_client import await_a_worker, common_hashing, connected
from mapreduce.executors.progress import Progress, shown
from mapreduce.executors.settings import Settings
from mapreduce.shuffle.runs import Cuts, even_cuts, key_ranges
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Done, Output, Parcel

T = TypeVar("T")

# Each task costs the scheduler about a millisecond, and a shuffle has maps times reduces of them.
_TASK_BYTES = 64 * 1024 * 1024
_SENT_BYTES = 4 * 1024 * 1024
_MAPS_PER_THREAD = 3
_CHECK_SECONDS = 5
_GRACE_SECONDS = 30  # For a dead worker to be started again.


@contextmanager
def run_on_cluster(
    parcel: Parcel, partitions: Iterable[Partition], settings: Settings, cuts: Cuts
) -> Iterator[Output]:
    python, memory = sys.version_info[:2], settings.memory
    with connected(settings.executor) as (client, threads):
        hashing = common_hashing(client) if parcel.has_functions else None
        order = tasks.Order(
            uuid4().hex, tasks.this_process(), python, pickle.dumps(parcel), memory, hashing
        )
        job = _Shuffle(client, threads, order)
        try:
            with shown(settings.progress) as progress:
                with job.tally.timing("map"):
                    maps, summaries = job.map(partitions, progress)
                if cuts is None:
                    count = max(threads, sum(each.size for each in summaries) // _TASK_BYTES)
                    cuts = even_cuts((mark for each in summaries for mark in each.marks), count)
                with job.tally.timing("reduce"):
                    parts = job.reduce(maps, cuts, progress)
            runs = chain.from_iterable(_result(part, "reduce").runs for part in parts)
            yield Output(chain.from_iterable(runs), job.tally)
        finally:
            for future in job.futures:
                future.release()


class _Shuffle:
    def __init__(self, client: Client, threads: int, order: tasks.Order) -> None:
        self._client, self._threads, self._order = client, threads, order
        self.futures: list[Future[Any]] = []
        self.tally = Tally()

    def _submit(self, task: Callable[..., T], *arguments: object) -> "Future[T]":
        # A partition travels in its task on purpose: Dask cannot restore scattered data.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "64MB"}):
            self.futures.append(self._client.submit(task, *arguments, pure=False))
        return self.futures[-1]

    def map(
        self, partitions: Iterable[Partition], progress: Progress
    ) -> tuple[list["Future[Done]"], list[tasks.Summary]]:
        progress.begin("map", total := total_size(partitions))
        target = min(_TASK_BYTES, (total or _SENT_BYTES) // (self._threads * _MAPS_PER_THREAD))
        maps, summaries = [], []
        waiting: deque[tuple[Future[tasks.Summary], int]] = deque()

        def finish_oldest() -> None:
            future, size = waiting.popleft()
            summaries.append(_result(future, "map"))
            self.tally.add(summaries[-1].tally)
            progress.advance(size)

        for bundle, size in _bundles(partitions, target):
            maps.append(self._submit(tasks.mapped, self._order, bundle))
            waiting.append((self._submit(tasks.summary, maps[-1]), size))
            if len(waiting) > self._threads * _MAPS_PER_THREAD:
                finish_oldest()
        while waiting:
            finish_oldest()
        return maps, summaries

    def reduce(
        self, maps: list["Future[Done]"], cuts: Sequence[bytes], progress: Progress
    ) -> list["Future[Done]"]:
        progress.begin("reduce", len(cuts) + 1)
        parts = []
        for number, bounds in enumerate(key_ranges(cuts)):
            shares = [self._submit(tasks.share, each, *bounds) for each in maps]
            parts.append(self._submit(tasks.reduced, self._order, number, *bounds, *shares))
        for future in [self._submit(tasks.summary, part) for part in parts]:
            self.tally.add(_result(future, "reduce").tally)
            progress.advance(1)
        return parts


def _bundles(partitions: Iterable[Partition], target: int) -> Iterator[tuple[list[bytes], int]]:
    """Pack partitions into tasks. The scheduler keeps each pack, so a lost task can run again."""
    held: list[bytes] = []
    size = 0
    for number, partition in enumerate(partitions):
        held.append(pickle.dumps((number, partition.portable())))
        size += partition.size
        if size >= target or sum(map(len, held)) >= _SENT_BYTES:
            yield held, size
            held, size = [], 0
    if held:
        yield held, size


def _result(future: "Future[T]", phase: str) -> T:
    while True:
        try:
            return future.result(_CHECK_SECONDS)
        except TimeoutError:
            await_a_worker(future.client, _GRACE_SECONDS)
            continue
        except tasks.Failed as failed:
            error = pickle.loads(failed.args[0])
        except KilledWorker:
            mend = "lower memory=, or give the workers more"
            error = JobError(f"a task killed each worker that ran it during {phase}; {mend}", phase)
        except CancelledError as cause:
            mend = "check that the scheduler runs, and run the job again"
            error = JobError(f"the cluster dropped the job during {phase} ({cause}); {mend}", phase)
        raise error
