"""A data frame, or anything else that offers Arrow's C stream, as an iterable of documents."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Final, Protocol, runtime_checkable

from docstore.syntax.cells import nesting
from mapreduce.errors import BadInput, library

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

        try:
            stream = arrow.RecordBatchReader.from_stream(_with_labels(self.frame))
        except (arrow.ArrowException, ValueError, OverflowError) as error:
            raise BadInput(
                "the frame",
                f"it is no table that Arrow can hold ({'; '.join(map(str, error.args))}); "
                "scan its rows as dicts, such as pandas' frame.to_dict('records')",
            ) from None
        with stream:
            # A table that was made from pandas has this name for an index that had none.
            names = [x for x in stream.schema.names if not x.startswith("__index_level_")]
            nested = nesting(names)
            for batch in (each.select(names) for each in stream):
                for start in range(0, len(batch), _BATCH_ROWS):
                    yield from map(nested, documents_of_batch(batch.slice(start, _BATCH_ROWS)))


def _with_labels(frame: Any) -> Any:
    """pandas' own stream leaves out an index of evenly spaced keys, and gives periods as counts."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        return frame
    labels = [
        level
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns
        and (name is not None or frame.index.get_level_values(level).dtype.kind != "i")
    ]
    frame = frame.reset_index(labels).reset_index(drop=True)
    paths = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    frame.columns = [".".join(filter(None, map(str, path))) for path in paths]
    periods = [name for name, kind in frame.dtypes.items() if isinstance(kind, pandas.PeriodDtype)]
    return frame.astype(dict.fromkeys(periods, "string"))


def rows_of(frame: Frame) -> Iterable[Mapping[str, object]]:
    """What has no length is a stream, which can be read only once."""
    return _Rows(frame) if isinstance(frame, Sized) else iter(_Rows(frame))
