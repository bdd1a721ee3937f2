"""A job's results, held for the next job."""

from collections.abc import Iterable
from contextlib import nullcontext

from docstore.backends.job_ids import JobId, Place
from docstore.backends.seams import Commit, MergeRule, Reading, Selection
from docstore.client.readable import ReadableCollection
from mapreduce.data.partitions import Partition, partition_results
from mapreduce.data.spool import Spool
from mapreduce.errors import refusal


class _Held:
    """First a target, and then a source."""

    name = "step"
    place = Place(None, name)
    is_repeatable = True
    _blocks: Iterable[bytes] = ()

    def check(self, rule: MergeRule | None = None) -> None:
        """A new step can take anything."""

    def is_empty(self) -> bool:
        return True

    def has_finished(self, job_id: JobId) -> bool:
        raise refusal("a step remembers no job_id; leave it out")

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        self._blocks = Spool(blocks)

    def exists(self) -> bool:
        return True

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.glimpse())

    def walk(self, selection: Selection) -> Iterable[Partition]:
        return self.glimpse()

    def glimpse(self) -> Iterable[Partition]:
        return partition_results(self._blocks)


class Step(ReadableCollection):
    """A read-only collection of `{"_id": key, "value": value}`, with its job's counts."""

    counts: dict[str, int]
    counters: dict[str, int]

    def __init__(self) -> None:
        self.held = _Held()
        super().__init__(self.held)
