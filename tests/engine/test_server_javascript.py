"""What a server gives a job's JavaScript. The answers that are written out are MongoDB 8.0's."""

import hashlib

import bson
import pytest
from bson import Binary, DBRef, Decimal128, Int64, MinKey, ObjectId, Timestamp

import docstore
from docstore import JobError
from tests.support import as_dict

FIRST = "function (key, values) { return values[0]; }"
COUNT = "function (key, values) { return values.length; }"
DOCUMENT = {
    "_id": ObjectId("650000000000000000000abc"),
    "long": Int64(7),
    "data": Binary(b"xy"),
    "decimal": Decimal128("1.5"),
    "stamp": Timestamp(1, 2),
    "least": MinKey(),
    "owner": DBRef("people", 1, "db", x=2),
    "inner": {"n": 1, "whole": 2.0, "list": [1, "é", None, True]},
}


def value_of(expression, document=DOCUMENT):
    map = f"function () {{ emit(0, {expression}); }}"
    return as_dict(docstore.scan([document]).map_reduce(map, FIRST, workers=1))[0]


@pytest.mark.parametrize(
    ("field", "name"),
    [
        ("_id", "ObjectId"),
        ("long", "NumberLong"),
        ("data", "BinData"),
        ("decimal", "NumberDecimal"),
        ("least", "MinKey"),
    ],
)
def test_a_scalar_has_its_class_and_no_fields(field, name):
    assert value_of(f"Object.prototype.toString.call(this.{field})") == f"[object {name}]"
    assert value_of(f"Object.keys(this.{field})") == []


@pytest.mark.parametrize(
    ("expression", "right"),
    [
        (
            "JSON.stringify([this.stamp, this.least])",
            '[{"$timestamp":{"t":1,"i":2}},{"$minKey":1}]',
        ),
        ("[this.owner instanceof DBRef, this.owner.getId()]", [True, 1]),
        ("tojson(this.owner)", 'DBRef("people", 1, "db")'),
        ("Object.keys(this.owner)", ["$ref", "$id", "$db", "x"]),
        ("Object.bsonsize({a: 1, b: NumberInt(1), c: [1, 'é'], d: undefined, e: /a/i})", 62),
        ("Object.bsonsize(this)", len(bson.encode(DOCUMENT))),
        ("Object.bsonsize(this.inner)", len(bson.encode(DOCUMENT["inner"]))),
        ("Object.bsonsize(null)", 0),
        ("[bsonWoCompare({a: 1}, {a: 5}), bsonWoCompare([1], [2])]", [-1, -1]),
        ("bsonWoCompare({z: 1}, {a: 'x'}) < 0 && bsonWoCompare({a: 1}, {a: 1, b: 1}) < 0", True),
        ("bsonBinaryEqual({a: 1}, {a: 1})", True),
        ("new Date('x').toLocaleDateString() + new Date('x').toLocaleString()", "InvalidDate" * 2),
        ("tojson(new Date('x'))", 'ISODate("0NaN-NaN-NaNTNaN:NaN:NaNZ")'),
        ("new Date('2021-06-09').toLocaleDateString('de-DE')", "06/09/2021"),
        ("UUID().hex().length", 32),
    ],
)
def test_the_helpers(expression, right):
    assert value_of(expression) == right


def test_hex_md5():
    texts = ["é😀", *("x" * length for length in (0, 55, 56, 64, 200))]
    right = [hashlib.md5(each.encode()).hexdigest() for each in texts]
    assert value_of("this.texts.map(hex_md5)", {"texts": texts}) == right


@pytest.mark.parametrize(
    ("expression", "right"),
    [
        ("Math.max.apply(null, this.v)", 70_002),
        ("Math.min(9, ...this.v.map((n) => Math.max(...[n])))", 3),
        ("(all => [all.push(...this.v), all[69999]])([])", [70_000, 70_002]),
        ("new (class extends Array { add(v) { return super.push(...v); } })().add(this.v)", 70_000),
        ("(all => [all.unshift.apply(all, this.v), all[0]])([])", [70_000, 3]),
        ("[].concat.apply([0], this.v).length", 70_001),
        ("String.fromCharCode.apply(null, this.v).length", 70_000),
        ("'Math.max(...v)'", "Math.max(...v)"),
    ],
)
def test_70000_values_can_be_arguments(expression, right):
    assert value_of(expression, {"v": list(range(3, 70_003))}) == right


def test_one_document_emits_more_than_memory():
    map = "function () { for (var n = 0; n < 70000; n++) emit(n % 2, n + 'z'.repeat(1000)); }"
    results = docstore.scan([{}]).map_reduce(map, lambda _, values: len(values), memory="64MB")
    assert as_dict(results) == {0: 35_000, 1: 35_000}


def test_many_emits_keep_their_order_and_go_with_a_skipped_document():
    map = "function () { for (var n = 0; n < this.n; n++) emit(0, n); if (this.bad) throw 1; }"
    documents = docstore.scan([{"n": 2}, {"n": 5000}, {"n": 5000, "bad": 1}, {"n": 3}])
    with pytest.warns(UserWarning, match="skipped 1"):
        results = documents.map_reduce(map, "(key, values) => values", on_error="skip")
    assert as_dict(results) == {0: [0, 1, *range(5000), 0, 1, 2]}
    with pytest.raises(JobError, match="threw 1"):
        documents.map_reduce(map, COUNT)


def test_a_keys_values_need_to_fit_only_in_javascript():
    map = "function () { for (var n = 0; n < this.n; n++) emit(this.k, n + 'z'.repeat(1000)); }"
    reduce = "(key, values) => [values.length, parseInt(values.pop())]"
    documents = docstore.scan({"k": k, "n": n} for k, n in enumerate([1, 10_000, 10_001, 2]))
    results = documents.map_reduce(map, reduce, memory="16MB", compile=False)
    assert as_dict(results) == {0: [1, 0], 1: [10_000, 9999], 2: [10_001, 10_000], 3: [2, 1]}
    with pytest.raises(JobError, match=r"key 0.*out of its 64 MB"):
        docstore.scan([{"k": 0, "n": 70_000}]).map_reduce(map, reduce, memory="64MB")
