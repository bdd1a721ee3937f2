"""The execution seam: an executor runs a whole shuffle, and owns the runs in between."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from mapreduce.errors import JobError
from mapreduce.executors.local import LocalExecutor
from mapreduce.partitions import Partition
from mapreduce.settings import Settings
from mapreduce.shipping.parcels import Parcel
from mapreduce.tasks import Output, Steps


class Executor(Protocol):
    def shuffle(
        self, parcel: Parcel[Steps], partitions: Iterable[Partition]
    ) -> AbstractContextManager[Output]:
        """Run every task to its end. The output can be read until the context closes."""


@contextmanager
def shuffle(
    parcel: Parcel[Steps], partitions: Iterable[Partition], settings: Settings
) -> Iterator[Output]:
    executor: Executor = LocalExecutor(settings)
    try:
        with executor.shuffle(parcel, partitions) as output:
            yield output
    except JobError as error:
        parcel.restore_cause(error)
        raise
