"""Count documents on every core."""

from collections.abc import Iterable, Iterator

from mapreduce.native import Groups
from mapreduce.partitions import Partition
from mapreduce.runs import Run
from mapreduce.settings import Settings
from mapreduce.shipping.parcels import Copies
from mapreduce.shuffle import shuffle
from mapreduce.tasks import Task


class _Count:
    def map(self, partition: Partition, task: Task) -> list[Run]:
        task.tally.counts["input"] += sum(len(batch.documents) for batch in partition.batches({}))
        return []

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        return iter(())


def count(partitions: Iterable[Partition], settings: Settings) -> int:
    with shuffle(Copies(_Count(), [], {}), partitions, settings) as output:
        return output.tally.counts["input"]
