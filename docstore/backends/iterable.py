"""Any iterable of dicts, as a source."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain, islice

from pymongo.errors import InvalidOperation

from docstore.backends.seams import EXAMPLES, Access, Place, Reading, Selection
from mapreduce.data.cutting import partition_documents
from mapreduce.data.partitions import Partition
from mapreduce.errors import brief
from mapreduce.native.fields import Fields


class IterableSource:
    name = "scan"
    place = Place(None, "an iterable")  # Nothing tells one from another until it has been read.
    is_repeatable = False

    def __init__(self, documents: Iterable[Mapping[str, object]]) -> None:
        if isinstance(documents, Mapping | str | bytes) or not isinstance(documents, Iterable):
            raise TypeError(f"scan() takes an iterable of dicts, not {brief(documents)}")
        self._documents = documents
        self._last_pass: Iterator[Mapping[str, object]] | None = None
        self._first: list[Mapping[str, object]] = []

    def exists(self) -> bool:
        """An iterator that yields nothing has most likely been read by someone else."""
        return bool(self._first) or not isinstance(self._documents, Iterator)

    def snapshot(self, selection: Selection) -> Reading:
        return nullcontext(self.walk(selection))

    def access(self, selection: Selection, fields: Fields) -> Access:
        return Access("iterable")

    def walk(self, selection: Selection) -> Iterable[Partition]:
        this_pass = iter(self._documents)
        if this_pass is self._last_pass:
            raise InvalidOperation(
                "this iterator has been read already, and would now seem empty; "
                "scan a list, or scan a new iterator each time"
            )
        self._last_pass = this_pass
        return partition_documents(self._remembering(this_pass))

    def glimpse(self) -> Iterable[Partition]:
        if self._last_pass is None and not self._first:
            ahead = iter(self._documents)
            self._first = list(islice(ahead, EXAMPLES))
            if ahead is self._documents:
                self._documents = chain(self._first, ahead)
        return partition_documents(self._first)

    def _remembering(
        self, documents: Iterator[Mapping[str, object]]
    ) -> Iterator[Mapping[str, object]]:
        self._first = []
        for document in islice(documents, EXAMPLES):
            self._first.append(document)
            yield document
        yield from documents
