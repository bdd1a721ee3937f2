"""Random BSON values, as PyMongo spells them."""

from datetime import datetime

from bson import (
    Binary,
    Code,
    DatetimeMS,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
)
from hypothesis import strategies as st

texts = st.text(max_size=20) | st.sampled_from(["", "a", "a\0", "ab", "é", "😀"])
names = st.text(
    st.characters(exclude_characters="\0$", codec="utf-8"), max_size=10
) | st.sampled_from("abc")
int64s = st.integers(-(2**63), 2**63 - 1) | st.integers(2**53 - 2, 2**53 + 2) | st.integers(-2, 2)
decimals = st.builds(
    "{}E{}".format,
    st.integers(-(10**33), 10**33) | int64s,
    st.integers(-400, 400) | st.integers(-2, 2),
)
numbers = st.one_of(
    int64s,
    int64s.map(Int64),
    int64s.map(float),
    st.floats(),
    (decimals | st.sampled_from(["NaN", "Infinity", "-Infinity", "-0", "0.5"])).map(Decimal128),
)
dates = st.datetimes().map(lambda at: at.replace(microsecond=at.microsecond // 1000 * 1000))
scalars = st.one_of(
    numbers,
    texts,
    dates,
    st.booleans(),
    st.binary(max_size=5),
    st.builds(Binary, st.binary(max_size=5), st.sampled_from([1, 5, 128])),
    st.binary(min_size=12, max_size=12).map(ObjectId),
    st.builds(Timestamp, st.integers(1, 2**32 - 1), st.integers(0, 3)),
    st.builds(Regex, names, st.sampled_from(["", "i", "im", "s"])),
    st.builds(Code, texts),
    st.sampled_from(
        [None, MinKey(), MaxKey(), DatetimeMS(2**60), DatetimeMS(-(2**60)), datetime.min]
    ),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)
documents = st.dictionaries(names, values, max_size=5)
