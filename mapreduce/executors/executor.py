"""The execution seam: an executor runs a whole shuffle, and owns the runs in between."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from mapreduce.data.partitions import Partition
from mapreduce.errors import JobError, refusal
from mapreduce.executors.local import LocalExecutor
from mapreduce.executors.settings import Settings
from mapreduce.shuffle.tasks import Output, Parcel, Steps


class Executor(Protocol):
    def shuffle(
        self, parcel: Parcel, partitions: Iterable[Partition], cuts: Sequence[bytes] | None
    ) -> AbstractContextManager[Output]:
        """Run every task to its end. The output can be read until the context closes.

        `cuts` are the keys at which one reduce task ends and the next begins, where that matters.
        """


@contextmanager
def shuffle(
    steps: Steps | Parcel,
    partitions: Iterable[Partition],
    settings: Settings,
    cuts: Sequence[bytes] | None = None,
) -> Iterator[Output]:
    """Run steps over partitions. Those that hold a user's functions come already packed."""
    parcel = steps if isinstance(steps, Parcel) else Parcel(steps)
    try:
        with _executor(settings).shuffle(parcel, partitions, cuts) as output:
            yield output
    except JobError as error:
        parcel.restore_cause(error)
        raise


def _executor(settings: Settings) -> Executor:
    if settings.executor is None:
        return LocalExecutor(settings)
    try:
        from mapreduce.executors.cluster import ClusterExecutor
    except ModuleNotFoundError as error:
        raise refusal(f"executor needs {error.name}: pip install 'docstore[dask]'") from None
    return ClusterExecutor(settings)
