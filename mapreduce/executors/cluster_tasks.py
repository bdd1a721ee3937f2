"""What runs on a Dask worker. A job travels as bytes, and its runs stay in Dask's care."""

import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from distributed import get_worker

from mapreduce.errors import refusal
from mapreduce.executors.worker import collect_garbage_rarely
from mapreduce.runs import Part, Run, Scratch, even_cuts
from mapreduce.settings import Settings
from mapreduce.shipping.modules import forget_users_modules
from mapreduce.tally import Tally
from mapreduce.tasks import Done, map_task, reduce_task

_SAMPLED_MARKS = 32


class Order(NamedTuple):
    """What every task of a job is given."""

    id: str
    client: tuple[str, int]
    """Its machine and process."""
    python: tuple[int, int]
    parcel: bytes
    memory: int | str | None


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
    runs, tally = [], Tally()
    with _at_work(order) as (parcel, scratch):
        for number, partition in map(pickle.loads, partitions):
            written, counted = map_task(parcel, scratch, number, partition)
            runs += [run.held() for run in written]
            tally.add(counted)
    return runs, tally


def summary(done: Done) -> Summary:
    runs, tally = done
    marks = even_cuts((mark for run in runs for mark in run.marks), _SAMPLED_MARKS)
    return Summary(tally, sum(run.size for run in runs), marks)


def share(done: Done, low: bytes, high: bytes | None) -> list[Run]:
    return [each.held() for run in done[0] if (each := run.between(low, high)).size]


def reduced(order: Order, number: int, low: bytes, high: bytes | None, *shares: list[Run]) -> Done:
    with _at_work(order) as (parcel, scratch):
        part = Part([run for runs in shares for run in runs], low, high)
        runs, tally = reduce_task(parcel, scratch, number, part)
        return [run.held() for run in runs], tally


def this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@lru_cache(maxsize=16)
def _make_ready(client: tuple[str, int], job: str) -> None:
    """Once for each job, unless this worker is a thread of the user's own program."""
    if client != this_process():
        collect_garbage_rarely()
        forget_users_modules()


@contextmanager
def _at_work(order: Order) -> Iterator[tuple[Any, Scratch]]:
    worker = get_worker()
    _make_ready(order.client, order.id)
    try:
        if sys.version_info[:2] != tuple(order.python):  # It joined after the client looked.
            raise refusal(f"worker {worker.address} has another Python; give it the client's")
        limit = worker.memory_manager.memory_limit
        memory = order.memory or (limit and limit // 4 // worker.state.nthreads) or None
        with tempfile.TemporaryDirectory(prefix="mapreduce-", dir=worker.local_directory) as folder:
            scratch = Scratch(Path(folder), Settings(memory=memory).memory_bytes)
            yield pickle.loads(order.parcel), scratch
    except Exception as error:
        failure = error
    else:
        return
    failure.__cause__ = failure.__context__ = None
    raise Failed(pickle.dumps(failure.with_traceback(None)))
