"""Sort documents through the engine's shuffle: in parallel, and within `memory`."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from pymongo.errors import OperationFailure

from docstore.language.sorts import compile_sort
from docstore.language.stages.blame import Blaming
from mapreduce import Document
from mapreduce.encoding import encode_as_is
from mapreduce.fields import Fields, union
from mapreduce.native import Groups
from mapreduce.partitions import BATCH_BYTES, Partition, documents_of, joined, partition_results
from mapreduce.runs import Run
from mapreduce.settings import Settings
from mapreduce.shipping.parcels import Copies
from mapreduce.shuffle import shuffle
from mapreduce.tasks import Task


@dataclass(frozen=True)
class _Sort:
    spec: Document
    limit: int | None
    fields: Fields
    label: str

    def map(self, partition: Partition, task: Task) -> list[Run]:
        sort = compile_sort(self.spec)
        fields, pairs = union(self.fields, sort.fields), task.collector()
        try:
            for document in sort.candidates(documents_of([partition], fields), self.limit):
                pairs.add_encoded(sort.key(document), encode_as_is(document))
        except OperationFailure:  # Meet it again, and this time see at which document.
            with Blaming(self.label, documents_of([partition], fields)) as watched:
                deque(map(sort.key, watched), 0)
            raise
        return pairs.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        return joined(chain.from_iterable(values for _, values in groups), BATCH_BYTES)


@contextmanager
def sorted_partitions(
    partitions: Iterable[Partition],
    spec: Document,
    limit: int | None,
    fields: Fields,
    settings: Settings,
    label: str,
) -> Iterator[Iterable[Partition]]:
    """At least the first `limit` documents in order. Equal ones keep their input order."""
    steps = _Sort(spec, limit, union(fields, {"_id": None}), label)  # An error names the _id.
    with shuffle(Copies(steps, [], {}), partitions, settings) as output:
        yield partition_results(output.blocks)
