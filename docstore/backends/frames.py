"""A data frame, or anything else that offers Arrow's C stream, as an iterable of documents."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Final, Protocol, runtime_checkable

from docstore.syntax.cells import nesting
from mapreduce.errors import library

_BATCH_ROWS: Final = 1000


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


@dataclass(frozen=True)
class _Rows:
    frame: Frame

    def __iter__(self) -> Iterator[Mapping[str, object]]:
        arrow = library("pyarrow", "formats")
        from docstore.backends.arrow import documents_of_batch  # This needs pyarrow.

        with arrow.RecordBatchReader.from_stream(self.frame) as stream:
            # This is pandas' name for an index that has none, as is left by a filter.
            names = [x for x in stream.schema.names if not x.startswith("__index_level_")]
            nested = nesting(names)
            for batch in (each.select(names) for each in stream):
                for start in range(0, len(batch), _BATCH_ROWS):
                    yield from map(nested, documents_of_batch(batch.slice(start, _BATCH_ROWS)))


def rows_of(frame: Frame) -> Iterable[Mapping[str, object]]:
    """What has no length is a stream, which can be read only once."""
    return _Rows(frame) if isinstance(frame, Sized) else iter(_Rows(frame))
