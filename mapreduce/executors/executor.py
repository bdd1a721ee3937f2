"""The execution seam: an executor runs a whole shuffle, and owns the runs in between."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from mapreduce.data.partitions import Partition
from mapreduce.errors import JobError, refusal
from mapreduce.executors.local import run_locally
from mapreduce.executors.settings import Settings
from mapreduce.shuffle.runs import Cuts
from mapreduce.shuffle.tasks import Output, Parcel, Steps

Executor = Callable[[Parcel, Iterable[Partition], Settings, Cuts], AbstractContextManager[Output]]
"""Runs every task to its end. The output can be read until the context closes."""


@contextmanager
def shuffle(
    steps: Steps | Parcel, partitions: Iterable[Partition], settings: Settings, cuts: Cuts = None
) -> Iterator[Output]:
    """Run steps over partitions. Those that hold a user's functions come already packed."""
    parcel = steps if isinstance(steps, Parcel) else Parcel(steps)
    executor = run_locally if settings.executor is None else _cluster()
    try:
        with executor(parcel, partitions, settings, cuts) as output:
            yield output
    except JobError as error:
        parcel.restore_cause(error)
        raise


def _cluster() -> Executor:
    try:
        from mapreduce.executors.cluster import run_on_cluster
    except ModuleNotFoundError as error:
        raise refusal(f"executor needs {error.name}: pip install 'docstore[dask]'") from None
    return run_on_cluster
