"""Documents as an Arrow table, or as a data frame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from docstore.backends.seams import Selection
from docstore.client.bases import BaseCollection, ours
from docstore.execution.arguments import Spec
from docstore.execution.columns import record_batches
from mapreduce.data.partitions import documents_of
from mapreduce.errors import library
from mapreduce.executors.settings import Settings

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Documents = Iterable[Spec] | BaseCollection


def to_arrow(documents: Documents) -> "pyarrow.Table":
    """Return a table with a row for each document of a cursor, a collection or a list.

    An embedded document becomes dotted columns, and an ObjectId becomes text. A column has the
    one type that holds all of its values; if there is none, it is text.

    >>> docstore.to_arrow([{"_id": 1, "ship": {"zip": 5}}, {"_id": 2.5}]).to_pylist()
    [{'_id': 1.0, 'ship.zip': 5}, {'_id': 2.5, 'ship.zip': None}]
    """
    arrow = library("pyarrow", "formats")
    if isinstance(collection := ours(documents), BaseCollection):
        with collection._source.read(Selection(), None, Settings()) as partitions:
            schema, batches = record_batches(documents_of(partitions, None))
    else:
        schema, batches = record_batches(documents)
    return arrow.Table.from_batches(batches, schema)


def to_pandas(documents: Documents) -> "pandas.DataFrame":
    """Return what `to_arrow` does, as a pandas frame. Integers with gaps stay integers.

    >>> docstore.to_pandas(db.orders.map_reduce(by_sku, add_up))
         _id  value
    0  pears      7
    1    tea     10
    """
    frames, arrow = library("pandas"), library("pyarrow", "formats")
    table = to_arrow(documents)
    with_gaps = {arrow.int64(): frames.Int64Dtype(), arrow.bool_(): frames.BooleanDtype()}

    def series(column: Any) -> Any:
        if arrow.types.is_nested(column.type):  # Lists, rather than NumPy's arrays.
            return frames.Series(column.to_pylist(), dtype=object)
        return column.to_pandas(types_mapper=with_gaps.get if column.null_count else None)

    return frames.DataFrame(dict(zip(table.column_names, map(series, table.columns), strict=True)))


def to_polars(documents: Documents) -> "polars.DataFrame":
    """Return what `to_arrow` does, as a Polars frame.

    >>> docstore.to_polars(db.orders.find({}, ["status"])).rows()
    [(1, 'A'), (2, 'A'), (3, 'B')]
    """
    frame: polars.DataFrame = library("polars").from_arrow(to_arrow(documents))
    return frame
