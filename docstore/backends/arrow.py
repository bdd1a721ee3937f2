"""From Arrow's columns to documents. Importing this needs pyarrow.

Each column is converted by its type. Arrow's own `to_pylist` needs pandas for nanoseconds, and
fails on a date outside Python's years.
"""

from collections.abc import Callable
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from docstore.backends.foreign_values import as_read, document_of
from mapreduce.errors import BadInput
from mapreduce.native import Document
from mapreduce.native.scalars import EPOCH, datetime_at

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY_MILLIS = 86_400_000


def documents_of_batch(batch: pa.RecordBatch) -> list[Document]:
    """A document for each row, with None for null. Raises BadInput if BSON cannot hold a value."""
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if batch.schema.names.count(name) > 1:
            raise BadInput(f"column {name!r}", "two columns have this name; rename one")
        try:
            columns.append(_values(column))
        except (ValueError, TypeError) as error:
            raise BadInput(f"column {name!r}", str(error)) from None
    return _documents(batch.schema.names, columns, batch.num_rows)


def _documents(names: list[str], columns: list[list[Any]], count: int) -> list[Document]:
    rows = zip(*columns, strict=True) if columns else [()] * count
    return [Document(zip(names, row, strict=True)) for row in rows]


def _values(array: pa.Array) -> list[Any]:
    convert = next((convert for suits, convert in _CONVERSIONS if suits(array.type)), _others)
    return convert(array)


def _each(convert: Callable[[Any], object], values: list[Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def _is_plain(kind: pa.DataType) -> bool:
    tests = types.is_signed_integer, types.is_boolean, types.is_string, types.is_large_string
    return any(test(kind) for test in tests)


def _is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    return isinstance(kind, (*lists, pa.ListViewType, pa.LargeListViewType))


def _others(array: pa.Array) -> list[Any]:
    return _each(as_read, array.to_pylist())


def _ticks(array: pa.Array) -> list[Any]:
    ticks: list[Any] = array.view(f"int{array.type.bit_width}").to_pylist()
    return ticks


def _moments(array: pa.Array) -> list[Any]:
    unit = _NANOSECONDS[array.type.unit]
    return _each(lambda ticks: datetime_at(ticks * unit // 10**6), _ticks(array))


def _dates(array: pa.Array) -> list[Any]:
    unit = _DAY_MILLIS if types.is_date32(array.type) else 1
    return _each(lambda ticks: datetime_at(ticks * unit), _ticks(array))


def _durations(array: pa.Array) -> list[Any]:
    unit = _NANOSECONDS[array.type.unit]
    return _each(lambda ticks: as_read(ticks * unit // 10**6), _ticks(array))


def _intervals(array: pa.Array) -> list[Any]:
    def milliseconds(interval: pa.MonthDayNano) -> object:
        if interval.months:
            raise ValueError("an interval of months has no fixed length; give it in days")
        return as_read(interval.days * _DAY_MILLIS + interval.nanoseconds // 10**6)

    return _each(milliseconds, array.to_pylist())


def _times(array: pa.Array) -> list[Any]:
    unit = _NANOSECONDS[array.type.unit]
    return _each(
        lambda ticks: as_read((EPOCH + timedelta(microseconds=ticks * unit // 1000)).time()),
        _ticks(array),
    )


def _structs(array: pa.Array) -> list[Any]:
    names = [field.name for field in array.type]
    documents = _documents(names, list(map(_values, array.flatten())), len(array))
    are_null = array.is_null().to_pylist()
    return [None if is_null else each for each, is_null in zip(documents, are_null, strict=True)]


def _lists(array: pa.Array) -> list[Any]:
    items = iter(_values(array.flatten()))
    return _each(lambda length: list(islice(items, length)), array.value_lengths().to_pylist())


def _maps(array: pa.Array) -> list[Any]:
    entries = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    return _each(lambda pairs: document_of([each.values() for each in pairs]), _lists(entries))


def _categories(array: pa.Array) -> list[Any]:
    # Arrow cannot take from a column of string views, which is what polars has as categories.
    is_view = types.is_string_view(array.type.value_type)
    known = array.dictionary.cast(pa.large_string()) if is_view else array.dictionary
    return _values(known.take(array.indices))


def _extensions(array: pa.Array) -> list[Any]:
    stored = _values(array.storage)
    if isinstance(array.type, pa.UuidType):
        return _each(lambda data: as_read(UUID(bytes=data)), stored)
    return _each(bool, stored) if isinstance(array.type, pa.Bool8Type) else stored


_CONVERSIONS: list[tuple[Callable[[pa.DataType], bool], Callable[[pa.Array], list[Any]]]] = [
    (_is_plain, lambda array: array.to_pylist()),
    (types.is_floating, lambda array: array.cast(pa.float64()).to_pylist()),
    (types.is_timestamp, _moments),
    (types.is_date, _dates),
    (types.is_duration, _durations),
    (types.is_interval, _intervals),
    (types.is_time, _times),
    (types.is_struct, _structs),
    (types.is_map, _maps),
    (_is_list, _lists),
    (types.is_dictionary, _categories),
    (lambda kind: isinstance(kind, pa.BaseExtensionType), _extensions),
]
