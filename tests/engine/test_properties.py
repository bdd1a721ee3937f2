"""Seeded properties of the compiled core and of the engine as a whole."""

import math
import os
from collections import defaultdict
from datetime import datetime
from fractions import Fraction
from itertools import product

import bson
import pytest
from bson import (
    Binary,
    Code,
    DatetimeMS,
    DBRef,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
)
from bson.errors import InvalidBSON
from hypothesis import given, settings
from hypothesis import strategies as st

import docstore
import mapreduce
from docstore import emit
from mapreduce.native import key_bytes, plain, read_bson
from mapreduce.native.bytecode import fields_read
from tests import strategies
from tests.support import first, listed

ROUNDS = int(os.environ.get("ROUNDS", "2"))
ANY_DATE = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)


@settings(max_examples=300)
@given(strategies.documents)
def test_the_reader_agrees_with_pymongo(document):
    data = bson.encode(document)
    assert repr(plain(read_bson(data))) == repr([bson.decode(data, ANY_DATE)])


def check_accepted_only_as_pymongo_reads(data):
    try:
        ours = plain(read_bson(data))
    except InvalidBSON:
        return
    assert repr(ours) == repr(bson.decode_all(data, ANY_DATE))


@settings(max_examples=300)
@given(
    strategies.documents,
    st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_damaged_bson_is_an_error_or_what_pymongo_reads(document, damage):
    data = bytearray(bson.encode(document))
    for position, byte in damage:
        data[position % len(data)] = byte
    check_accepted_only_as_pymongo_reads(bytes(data))


@pytest.mark.parametrize(
    "value",
    [
        *(1, Int64(1), 1.5, Decimal128("1.5"), "é", "ten of ten", True, None, MinKey()),
        *(b"ab", Binary(b"ab", 2), Binary(bytes(16), 4), ObjectId("5e5b" * 6), Timestamp(1, 1)),
        *(datetime(2020, 1, 1), Regex("a", "i"), Code("a"), Code("a", {"b": 1})),
        *({"b": 1}, [1, "a"], DBRef("c", 1)),
    ],
    ids=repr,
)
def test_any_one_damaged_byte_is_an_error_or_what_pymongo_reads(value):
    data = bson.encode({"a": value})
    for at, byte in product(range(len(data)), range(256)):
        check_accepted_only_as_pymongo_reads(data[:at] + bytes([byte]) + data[at + 1 :])


@given(strategies.documents, st.integers(0))
def test_cut_bson_is_an_error(document, cut):
    data = bson.encode(document)
    with pytest.raises(InvalidBSON):
        read_bson(data[: 1 + cut % (len(data) - 1)])


def in_bson_order(value):
    """MongoDB's comparison order, spelt out as Python tuples."""
    match value:
        case bool():
            return 8, value
        case int() | float() | Decimal128():
            number = value.to_decimal() if isinstance(value, Decimal128) else value
            if number != number:
                return 2, 0, 0
            return 2, 1, number if number in (math.inf, -math.inf) else Fraction(number)
        case Code():
            return 12, str(value).encode()
        case str():
            return 3, value.encode()
        case dict():
            ordered = {name.encode(): in_bson_order(item) for name, item in value.items()}
            return 4, [(item[0], name, item) for name, item in ordered.items()]
        case list():
            return 5, [in_bson_order(item) for item in value]
        case bytes():
            return 6, len(value), getattr(value, "subtype", 0), bytes(value)
        case ObjectId():
            return 7, value.binary
        case datetime() | DatetimeMS():
            return 9, int(DatetimeMS(value) if isinstance(value, datetime) else value)
        case Timestamp():
            return 10, value.time, value.inc
        case Regex():
            return (
                11,
                value.pattern.encode(),
                [c for c in "ims" if value.flags & Regex("", c).flags],
            )
    return ({MinKey: 0, type(None): 1, MaxKey: 13}[type(value)],)


@settings(max_examples=300)
@given(st.lists(strategies.values, max_size=8) | st.lists(strategies.numbers, max_size=8))
def test_key_bytes_order_and_equate_as_bson_does(values):
    pairs = [(key_bytes(value), in_bson_order(value)) for value in values]
    for key, rank in pairs:
        for other_key, other_rank in pairs:
            assert (key < other_key, key == other_key) == (rank < other_rank, rank == other_rank)
            assert key == other_key or not other_key.startswith(key)


@given(st.lists(strategies.values, min_size=1, max_size=5))
def test_values_survive_the_shuffle(values):
    documents = [{"v": value} for value in values]
    [result] = mapreduce.map_reduce(documents, lambda this: emit(0, this.v), listed)
    assert bson.encode({"v": result["value"]}) == bson.encode({"v": values})


SELECTIVE = [
    "emit(0, this.a)",
    "emit(0, this['a'])",
    "emit(0, [this.get('a'), this.get('b', 7), 'c' in this])",
    "emit(0, this.a.b)",
    "emit(0, this.a['b'].c)",
    "emit(0, [this.a.b, this.a])",
    "emit(0, this.a.get('b', []))",
    "emit(0, this.items)",
    "emit(0, len(this.a.items()))",
    "for x in this.a: emit(0, x.b)",
    "for x in this.a: emit(0, 1)",
    "for x in this.a: emit(0, 'b' in x)",
    "for x in this.a: emit(0, [x['b'], this.a[0]])",
    "for x in this.a:\n  for y in x.b: emit(0, y.c)",
    "for x in this.a:\n  for x in x.b: emit(0, x.c)",
    "for x in this.a: pass\n emit(0, x)",
]
DOUBTFUL = [
    "emit(0, this)",
    "emit(0, list(this))",
    "emit(0, list(this.keys()))",
    "emit(0, list(this.items(*[])))",
    "emit(0, [this[name] for name in 'ab' if name in this])",
    "emit(0, (lambda: this.a)())",
    "emit(0, locals()['this'])",
    "emit(0, eval('this.b'))",
    "emit(0, this.get('a' if this.c else 'b'))",
    "emit(0, ('a' if this.c else 'b') in this)",
    "emit(0, (this if this.c else this.a) == {})",
    "other = this\n emit(0, other.b)",
    "emit(0, this.get('a.b'))",
]
fields = st.sampled_from(["a", "b", "c", "items"])
shapes = st.recursive(
    st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(fields, inner),
    max_leaves=12,
)


def compiled_map(body):
    names = {"emit": emit}
    exec(f"def map(this):\n {body}", names)
    return names["map"]


@pytest.mark.parametrize("body", SELECTIVE + DOUBTFUL)
@settings(max_examples=10 * ROUNDS)
@given(
    document=st.fixed_dictionaries(
        {"a": shapes}, optional={"b": shapes, "c": shapes, "items": shapes}
    )
)
def test_field_selection_never_changes_an_answer(body, document):
    def answer(function):
        try:
            return mapreduce.map_reduce([document], function, listed, workers=1)
        except mapreduce.JobError as error:
            return type(error.__cause__)

    function = compiled_map(body)
    assert answer(function) == answer(lambda whole: function(whole))


@pytest.mark.parametrize("body", SELECTIVE)
def test_plain_uses_select_fields(body):
    assert fields_read(compiled_map(body)) is not None


def serial_reference(documents, pairs_of, reduce):
    groups = defaultdict(list)
    for document in documents:
        for key, value in pairs_of(document):
            groups[key].append(value)
    return [{"_id": key, "value": reduce(key, groups[key])} for key in sorted(groups)]


pairs = st.lists(
    st.tuples(st.text("ab", max_size=200) | st.text("ab", max_size=2), st.floats(-1e9, 1e9)),
    max_size=8,
)
ways = st.fixed_dictionaries(
    {"workers": st.sampled_from([None, 1, 2]), "memory": st.sampled_from([1, 999, "1MB"])}
)


@settings(max_examples=60)
@given(st.lists(pairs, max_size=60), ways)
def test_any_workers_and_memory_give_the_serial_answer(rows, options):
    def pairs_of(this):
        yield from this["pairs"]

    documents = [{"pairs": row} for row in rows]
    got = docstore.scan(documents).map_reduce(pairs_of, listed, **options)
    assert got == serial_reference(documents, pairs_of, listed)


@given(
    st.lists(strategies.scalars, max_size=10),
    st.sampled_from(["$eq", "$gt", "$gte", "$lt", "$lte"]),
    st.data(),
)
def test_sifting_undecoded_documents_never_changes_a_match(values, operator, data):
    operand = data.draw(
        st.sampled_from([value for value in values if type(value) is not Regex] or [0])
    )
    scanned = docstore.scan([{"_id": n, "v": value} for n, value in enumerate(values)])
    clause = {"v": {operator: operand}}
    twice_negated = {"$nor": [{"$nor": [clause]}]}
    assert list(scanned.find(clause, ["_id"])) == list(scanned.find(twice_negated, ["_id"]))


def test_first_spelling_of_a_key_wins(how):
    documents = [{"k": key} for key in [1.0, 1, Decimal128("1"), True, "1"] * 30]
    results = mapreduce.map_reduce(documents, lambda this: emit(this.k, 0), first, **how)
    assert repr([row["_id"] for row in results]) == "[1.0, '1', True]"
