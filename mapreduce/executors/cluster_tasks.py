"""What runs on a Dask worker. A job travels as bytes, and its runs stay in Dask's care."""

import multiprocessing
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from distributed import get_worker

from mapreduce.errors import refusal
from mapreduce.executors import hashing
from mapreduce.executors.pool import worker_processes
from mapreduce.executors.settings import Settings
from mapreduce.executors.worker import collect_garbage_rarely
from mapreduce.functions.shipping.modules import forget_users_modules
from mapreduce.shuffle.runs import Part, Run, Scratch, even_cuts
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Done, map_task, reduce_task

_SAMPLED_MARKS = 32
_Numbered = Iterable[tuple[int, object]]


class Order(NamedTuple):
    """What every task of a job is given."""

    id: str
    client: tuple[str, int]
    """The client's host name and process id."""
    python: tuple[int, int]
    parcel: bytes
    memory: int | str | None
    hashing: tuple[str, int] | None
    """A hash seed, and what the probe must give wherever the user's functions run."""


class Summary(NamedTuple):
    """All that the client learns of a task."""

    tally: Tally
    size: int
    marks: list[bytes]


class Failed(Exception):
    """Holds an error as bytes, which neither Dask nor its scheduler need understand."""

    def __repr__(self) -> str:
        return "Failed(the client raises the cause)"


def mapped(order: Order, partitions: list[bytes]) -> Done:
    return _at_work(order, map_task, map(pickle.loads, partitions))


def summary(done: Done) -> Summary:
    runs, tally = done
    marks = even_cuts((mark for run in runs for mark in run.marks), _SAMPLED_MARKS)
    return Summary(tally, sum(run.size for run in runs), marks)


def share(done: Done, low: bytes, high: bytes | None) -> list[Run]:
    return [each.held() for run in done.runs if (each := run.between(low, high)).size]


def reduced(order: Order, number: int, low: bytes, high: bytes | None, *shares: list[Run]) -> Done:
    part = Part([run for runs in shares for run in runs], low, high)
    return _at_work(order, reduce_task, [(number, part)])


def this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@lru_cache(maxsize=16)
def _make_ready(client: tuple[str, int], job: str) -> None:
    """Prepare the process once for each job, unless it is the user's own program."""
    if client != this_process():
        collect_garbage_rarely()
        forget_users_modules()


def _at_work(order: Order, task: Callable[..., Done], inputs: _Numbered) -> Done:
    worker = get_worker()
    limit, threads = worker.memory_manager.memory_limit, worker.state.nthreads
    memory = order.memory or (limit and limit // 4 // threads) or None
    # This worker joined after the client had checked the others.
    if sys.version_info[:2] != tuple(order.python):
        raise _failed(refusal(f"worker {worker.address} has another Python; give it the client's"))
    with tempfile.TemporaryDirectory(prefix="mapreduce-", dir=worker.local_directory) as folder:
        scratch = Scratch(Path(folder), Settings(memory=memory).memory_bytes)
        if order.hashing is None or order.hashing[1] == hashing.probe():
            return _run(order, scratch, task, inputs)
        seed, probe = order.hashing
        if hashing.probe_under(seed) != probe or multiprocessing.current_process().daemon:
            mend = "start every worker with the same PYTHONHASHSEED"
            raise _failed(refusal(f"worker {worker.address} hashes unlike the others; {mend}"))
        try:
            done: Done = _helpers(threads, seed).submit(_run, order, scratch, task, inputs).result()
        except BrokenExecutor:
            os._exit(1)  # As if the task had run here, so that Dask retries it by its own rules.
        return done


_helpers = cache(worker_processes)
"""The processes that run tasks for a worker which was started with another hash seed."""


def _run(order: Order, scratch: Scratch, task: Callable[..., Done], inputs: _Numbered) -> Done:
    _make_ready(order.client, order.id)
    try:
        parcel = pickle.loads(order.parcel)
        done = [task(parcel, scratch, number, each) for number, each in inputs]
        runs, tally = [], Tally()
        for written, counted in [*done, parcel.end_phase()]:
            runs += [run.held() for run in written]
            tally.add(counted)
        return Done(runs, tally)
    except Exception as error:
        failure = _failed(error)
    raise failure  # Raised out here, it has no context that Dask would have to pickle.


def _failed(error: Exception) -> Failed:
    error.__cause__ = error.__context__ = None
    return Failed(pickle.dumps(error.with_traceback(None)))
