"""Turn documents into Arrow's columns, each with one type that is settled over all of its rows."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import accumulate, chain, islice
from typing import Any, Final
from uuid import UUID

from bson import Binary, Int64, ObjectId

from docstore.language.values import INT64, Array, Doc
from docstore.syntax.cells import text_of
from mapreduce.data.spool import Spool
from mapreduce.errors import brief, library, refusal
from mapreduce.native.scalars import as_bson_scalar

_BATCH_ROWS: Final = 2000
_MOST_COLUMNS: Final = 20_000
_EXACT_IN_A_FLOAT: Final = 2**53
_MOST_DIGITS: Final = 38
_NULL: Final = type(None)
_USUAL: Final = {_NULL, bool, int, float, Decimal, str, bytes, datetime, timedelta, dict, list}
_NOTHING: Final[Doc] = {}


def _usual(value: Any) -> Any:
    """The same value, as one of the few types that a column is settled by."""
    if type(value) in _USUAL:
        return value
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, Int64 | ObjectId):
        return int(value) if isinstance(value, Int64) else str(value)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    if isinstance(value, Binary):
        return str(value.as_uuid()) if value.subtype == 4 and len(value) == 16 else bytes(value)
    if isinstance(value, UUID):
        return str(value)
    try:
        scalar = as_bson_scalar(value)
    except TypeError:
        raise refusal(f"a column cannot hold {brief(value)}; change it in finalize") from None
    return scalar if type(scalar) in _USUAL else text_of(scalar)


def _all_usual(values: Array) -> Array:
    return values if _USUAL.issuperset(map(type, values)) else list(map(_usual, values))


def _gaps(arrow: Any, values: Array) -> Any:
    return arrow.array([each is None for each in values], arrow.bool_())


class _Column:
    """What one path holds."""

    def __init__(self) -> None:
        self.types: set[type] = set()
        self.fields: dict[str, _Column] = {}
        self.elements: _Column | None = None
        self.largest = self.places = 0
        """Of its integers and decimals: the largest whole part, and the most decimal places."""

    def add(self, values: Array) -> None:
        values = _all_usual(values)
        types = set(map(type, values))
        self.types |= types - {_NULL}
        if int in types:
            self.largest = max(self.largest, *(abs(x) for x in values if type(x) is int))
        if Decimal in types:
            self._add_decimals(each for each in values if type(each) is Decimal)
        if list in types:
            self.elements = self.elements or _Column()
            self.elements.add([item for each in values if type(each) is list for item in each])
        if dict in types:
            self._add_fields([each for each in values if type(each) is dict])

    def _add_decimals(self, numbers: Iterable[Decimal]) -> None:
        for number in numbers:
            if number.is_finite() and number.adjusted() < _MOST_DIGITS:
                self.largest = max(self.largest, abs(int(number)))
                self.places = max(self.places, -int(number.as_tuple().exponent))
            else:  # No column of decimals can hold this one.
                self.largest = max(self.largest, 10**_MOST_DIGITS)

    def _add_fields(self, documents: list[Doc]) -> None:
        names = dict.fromkeys(chain.from_iterable(documents))
        if len(self.fields.keys() | names) > _MOST_COLUMNS:
            raise refusal(
                f"names such as {brief(next(reversed(names)))} would make over "
                f"{_MOST_COLUMNS:,} columns; leave that object out, or use $objectToArray"
            )
        for name in names:
            self.fields.setdefault(name, _Column()).add([each.get(name) for each in documents])

    def array(self, arrow: Any, values: Array, types: set[type]) -> Any:
        """Build an array of the type that holds all of `types`."""
        values = _all_usual(values)
        if types == {list} and self.elements:
            items = [item for each in values for item in each or ()]
            offsets = arrow.array(accumulate((len(x or ()) for x in values), initial=0), "int32")
            elements = self.elements.array(arrow, items, self.elements.types)
            return arrow.ListArray.from_arrays(offsets, elements, mask=_gaps(arrow, values))
        if types == {dict} and self.fields:
            arrays = [
                column.array(arrow, [(x or _NOTHING).get(name) for x in values], column.types)
                for name, column in self.fields.items()
            ]
            names = list(map(str, self.fields))
            return arrow.StructArray.from_arrays(arrays, names, mask=_gaps(arrow, values))
        kind, convert = self._scalar_type(arrow, types)
        if convert:
            values = [None if each is None else convert(each) for each in values]
        return arrow.array(values, kind)

    def _scalar_type(self, arrow: Any, types: set[type]) -> tuple[Any, Callable[[Any], Any] | None]:
        alone = {
            _NULL: arrow.null(),
            bool: arrow.bool_(),
            float: arrow.float64(),
            str: arrow.string(),
            bytes: arrow.binary(),
            datetime: arrow.timestamp("us"),
            timedelta: arrow.duration("us"),
        }
        if len(types) < 2 and (kind := alone.get(next(iter(types), _NULL))) is not None:
            return kind, None
        if types == {int} and self.largest in INT64:
            return arrow.int64(), None
        if types <= {int, Decimal} and self.largest < 10 ** (_MOST_DIGITS - self.places):
            return arrow.decimal128(_MOST_DIGITS, self.places), Decimal
        if float in types and types <= {int, float, Decimal} and self.largest <= _EXACT_IN_A_FLOAT:
            return arrow.float64(), float
        return arrow.string(), text_of

    def flattened(self, arrow: Any, values: Array, prefix: str) -> Iterator[tuple[str, Any]]:
        """The columns of the documents among `values`. Other values stay under the bare name."""
        documents = [each if type(each) is dict else _NOTHING for each in values]
        for name, column in self.fields.items():
            own, types = _all_usual([each.get(name) for each in documents]), column.types
            if not column.fields:
                yield f"{prefix}{name}", column.array(arrow, own, types)
                continue
            if types != {dict}:
                others = [None if type(each) is dict else each for each in own]
                yield f"{prefix}{name}", column.array(arrow, others, types - {dict})
            yield from column.flattened(arrow, own, f"{prefix}{name}.")


def record_batches(documents: object) -> tuple[Any, Iterator[Any]]:
    """Return Arrow's schema and batches. The rows wait in a spool until every type is known."""
    arrow, top = library("pyarrow", "formats"), _Column()

    def batch(rows: Array) -> Any:
        columns = list(top.flattened(arrow, _all_usual(rows), ""))
        return arrow.RecordBatch.from_arrays([x for _, x in columns], [name for name, _ in columns])

    def noted(rows: Array) -> bytes:
        top.add(rows)
        return pickle.dumps(rows)

    spool = Spool(map(noted, _checked_rows(documents)))
    schema = batch([]).schema
    if twice := [name for name in schema.names if schema.get_field_index(name) < 0]:
        raise refusal(f"two fields would both be the column {twice[0]!r}; rename one")
    return schema, (batch(pickle.loads(rows)) for rows in spool)


def _checked_rows(documents: object) -> Iterator[Array]:
    if isinstance(documents, Mapping | str | bytes) or not isinstance(documents, Iterable):
        raise TypeError(f"pass a cursor, a collection or a list of dicts, not {brief(documents)}")
    rest = iter(documents)
    while rows := list(islice(rest, _BATCH_ROWS)):
        if odd := [each for each in rows if not isinstance(each, dict | Mapping)]:
            raise TypeError(f"each row must be a dict, not {brief(odd[0])}")
        yield rows
