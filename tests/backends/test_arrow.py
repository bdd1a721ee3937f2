"""Arrow's types as documents."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from bson import Binary, DatetimeMS

from docstore import BadInput
from docstore.backends.arrow import documents_of_batch

NANOS = 1_700_000_000_123_456_789
MOMENT = datetime(2023, 11, 14, 22, 13, 20, 123000)
VALUES = [
    (pa.timestamp("ns"), NANOS, MOMENT),
    (pa.timestamp("ns", "Asia/Tokyo"), NANOS, MOMENT),
    (pa.timestamp("us"), -1, datetime(1969, 12, 31, 23, 59, 59, 999000)),
    (pa.timestamp("s"), 10**12, DatetimeMS(10**15)),
    (pa.date32(), date(2020, 1, 2), datetime(2020, 1, 2)),
    (pa.date64(), date(2020, 1, 2), datetime(2020, 1, 2)),
    (pa.time64("ns"), 3_723_000_004_005, "01:02:03.000004"),
    (pa.time32("s"), 3723, "01:02:03"),
    (pa.duration("ns"), 1_500_999_999, 1500),
    (pa.duration("s"), -2, -2000),
    (pa.uint64(), 2**64 - 1, Decimal(2**64 - 1)),
    (pa.uint8(), 7, 7),
    (pa.float32(), 1.5, 1.5),
    (pa.decimal128(38, 2), Decimal("1.10"), Decimal("1.10")),
    (pa.string_view(), "a", "a"),
    (pa.binary(), b"a", b"a"),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.map_(pa.string(), pa.timestamp("ns")), [("a", NANOS)], {"a": MOMENT}),
    (pa.map_(pa.int32(), pa.string()), [(1, "a"), (2, None)], {"1": "a", "2": None}),
    (pa.map_(pa.date32(), pa.bool_()), [(0, True)], {"1970-01-01T00:00:00": True}),
    (pa.list_(pa.int8(), 2), [1, None], [1, None]),
    (pa.large_list(pa.int8()), [], []),
]


def column(array):
    return [each["v"] for each in documents_of_batch(pa.record_batch({"v": array}))]


@pytest.mark.parametrize(("kind", "value", "expected"), VALUES, ids=str)
def test_a_type_is_read_at_any_depth_and_from_any_offset(kind, value, expected):
    assert repr(column(pa.array([value, None, value], kind)[1:])) == repr([None, expected])
    nested = pa.array(
        [[{"x": value}], None, [None, {"x": value}]], pa.list_(pa.struct({"x": kind}))
    )
    assert column(nested[1:]) == [None, [None, {"x": expected}]]


def test_a_uuid_is_binary():
    identity = UUID(int=5)
    assert column(pa.array([identity.bytes, None], pa.uuid())) == [Binary.from_uuid(identity), None]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array([Decimal("1" * 38)]), "34 digits"),
        (pa.array([[(1, 1), (1, 2)]], pa.map_(pa.int8(), pa.int8())), "one key twice"),
    ],
)
def test_nothing_is_lost_quietly(array, message):
    with pytest.raises(BadInput, match=f"column 'v': .*{message}"):
        column(array)
