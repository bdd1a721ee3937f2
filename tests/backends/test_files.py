"""Scanning files of each format."""

import gzip
import json
import math
import sys
from datetime import date, datetime
from decimal import Decimal

import bson
import fastavro
import pyarrow
import pyarrow.parquet
import pytest
from bson import Binary, Decimal128, Int64, ObjectId, Regex, Timestamp, json_util
from pymongo.errors import OperationFailure

import docstore
from docstore import BadInput, JobError, MissingFieldWarning, SkippedWarning, emit
from tests.support import as_dict, by_key, listed, numbers, output_of, total

TYPED = {
    "_id": ObjectId("65" * 12),
    "at": datetime(1950, 3, 1, 1, 2, 3, 4000),
    "long": Int64(2**60),
    "price": Decimal128("1.10"),
    "rare": [Binary(b"x", 5), b"y", Regex("a", "i"), Timestamp(1, 2), None, {"é": '}\n{"'}],
}
ROWS = [{**row, "pad": ['"]},{', {"x": "\\"}]} for row in numbers(3000)]

JSON_LAYOUTS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "windows": lambda rows: "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)),
    "pretty": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "one line": lambda rows: "".join(map(json.dumps, rows)),
    "array": json.dumps,
    "pretty array": lambda rows: "\n" + json.dumps(rows, indent=1) + "\n",
}


def saved(folder, name, data):
    data = data.encode() if isinstance(data, str) else data
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


@pytest.mark.parametrize("name", ["a.json", "A.JSONL.gz"])
@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_json_in_any_layout(tmp_path, layout, name):
    scanned = docstore.scan(saved(tmp_path, name, JSON_LAYOUTS[layout](ROWS)))
    assert list(scanned.find()) == ROWS
    results = scanned.map_reduce(by_key, listed, query={"k": 1}, workers=2)
    assert as_dict(results) == {1: list(range(1, 3000, 3))}


@pytest.mark.parametrize("mode", ["CANONICAL", "RELAXED", "LEGACY"])
def test_extended_json_keeps_its_types(tmp_path, mode):
    text = json_util.dumps(TYPED, json_options=getattr(json_util, f"{mode}_JSON_OPTIONS"))
    assert bson.encode(docstore.scan(saved(tmp_path, "a.json", text)).find_one()) == bson.encode(
        TYPED
    )


def test_odd_but_common_json(tmp_path):
    scanned = docstore.scan(saved(tmp_path, "a.json", '{"v": NaN}\n{"a\\"b": 1, "\\u00e9": 2}'))
    assert math.isnan(scanned.find_one()["v"])
    scanned = docstore.scan(
        saved(tmp_path, "b.json", '{"a\\"b": 1, "\\u00e9": 2, "\\u0063\\/": 3}')
    )
    assert [scanned.distinct(name) for name in ('a"b', "é", "c/")] == [[1], [2], [3]]
    assert docstore.scan(saved(tmp_path, "c.json", " [ ] ")).count_documents({}) == 0


@pytest.mark.parametrize("name", ["a.bson", "a.bson.gz"])
def test_a_dump(tmp_path, name, how):
    saved(tmp_path, "a.metadata.json", "{}")
    saved(tmp_path, name, b"".join(map(bson.encode, [*ROWS, TYPED])))
    assert list(docstore.scan(tmp_path).find()) == [*ROWS, TYPED]
    assert as_dict(docstore.scan(tmp_path).map_reduce(by_key, total, query={"k": 0}, **how)) == {
        0: 1498500
    }


def test_text_has_a_document_for_each_line(tmp_path):
    lines = [f"línea\f{n}" if n % 7 else "" for n in range(1, 5000)]
    path = saved(tmp_path, "book.txt.gz", "\ufeff" + "\r\n".join(lines))
    expected = [{"file": str(path), "line": n, "text": text} for n, text in enumerate(lines, 1)]
    assert list(docstore.scan(path).find()) == expected


def test_sparks_timestamps_reach_the_year_9999(tmp_path):
    rows = [{"until": datetime(9999, 12, 31)}]
    table, path = pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet"
    pyarrow.parquet.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert list(docstore.scan(path).find()) == rows


def test_parquet_and_avro(tmp_path, how):
    rows = [
        {"k": n % 3, "v": n, "on": date(2020, 1, 2), "in": {"p": Decimal("1.5")}}
        for n in range(3000)
    ]
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=700
    )
    price = {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1}
    inner = {"type": "record", "name": "Inner", "fields": [{"name": "p", "type": price}]}
    types = {"k": "int", "v": "long", "on": {"type": "int", "logicalType": "date"}, "in": inner}
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": k, "type": v} for k, v in types.items()],
    }
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, schema, rows, codec="deflate", sync_interval=500)
    for name in "a.parquet", "a.avro":
        scanned = docstore.scan(tmp_path / name)
        assert scanned.count_documents({}) == 3000
        assert scanned.find_one({"v": 4}) == {
            "k": 1,
            "v": 4,
            "on": datetime(2020, 1, 2),
            "in": {"p": Decimal128("1.5")},
        }
        assert as_dict(scanned.map_reduce(by_key, listed, **how))[2] == list(range(2, 3000, 3))
        with pytest.raises(BadInput, match=name):
            docstore.scan(
                saved(tmp_path, f"cut-{name}", (tmp_path / name).read_bytes()[:-30])
            ).count_documents({})


def test_nanoseconds_need_no_pandas(script, tmp_path):
    moments = pyarrow.array([1700000000123456789], pyarrow.timestamp("ns"))
    pyarrow.parquet.write_table(pyarrow.table({"at": moments}), tmp_path / "a.parquet")
    process = script("""
        import sys
        sys.modules["pandas"] = None
        print(docstore.scan("a.parquet").find_one()["at"])
    """)
    assert output_of(process).strip() == "2023-11-14 22:13:20.123000"


@pytest.mark.parametrize("codec", ["snappy", "zstandard", "xz", "bzip2"])
def test_avros_codecs_and_types(tmp_path, codec):
    types = {
        "at": {"type": "long", "logicalType": "timestamp-nanos"},
        "n": {"type": "bytes", "logicalType": "decimal", "precision": 38},
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    rows = [{"at": 1_500_999_999, "n": Decimal("1" * digits)} for digits in (1, 38)]
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows, codec=codec)
    scan = docstore.scan(tmp_path / "a.avro")
    assert scan.distinct("at") == [datetime(1970, 1, 1, 0, 0, 1, 500000)]
    with pytest.raises(BadInput, match="34 digits"):
        list(scan.find())


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.parquet", "pyarrow.parquet"), ("a.avro", "fastavro"), ("a.xlsx", "python_calamine")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OperationFailure, match=f"needs {module}; install the formats extra"):
        docstore.scan(saved(tmp_path, name, "x")).find_one()


def test_folders_and_globs_are_read_in_order_and_once(tmp_path):
    (tmp_path / "sub").mkdir()
    for number, name in enumerate(["a.json", "b[1].json", "sub/c.json", ".hidden.json"]):
        saved(tmp_path, name, json.dumps({"n": number}))
    assert [row["n"] for row in docstore.scan(tmp_path).find()] == [0, 1, 2]
    assert [
        row["n"] for row in docstore.scan(tmp_path / "b[1].json", f"{tmp_path}/*.json").find()
    ] == [1, 0]
    with pytest.raises(OperationFailure, match=r"no file matches .*a\.json, b\[1\]\.json, sub"):
        docstore.scan(tmp_path / "*.csv")


GOOD = '{"k": 0, "v": 1}\n' * 999


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", GOOD + '{"k": 0, "v": }\n' + GOOD, r"a\.json, line 1000: bad JSON"),
        ("a.json.gz", GOOD + '{"k": 0\n' + GOOD, "line 1000: bad JSON"),
        ("a.json", GOOD + "7\n", "line 1000: 7 is not a document"),
        ("a.json", GOOD + '{"k": {"$oid": "x"}}', "line 1000: .*not Extended JSON"),
        ("a.json", GOOD + '{"k":' + "[" * 5000 + "]" * 5000 + "}", "line 1000: .*100 levels"),
        ("a.json", GOOD + '{"k": "' + "x" * 2**24 + "x" * 99 + '"}', "line 1000: .*16 MiB"),
        ("a.json", GOOD.encode() + b'{"k": "\xe9"}', "line 1000: .*--encoding"),
        ("a.json", GOOD.encode("utf-16"), "line 1: .*--encoding"),
        ("a.json", '[{"k": 0, "v": 1},\n{"k": 0, "v": 1}', "never closed"),
        ("a.json", '[{"k": 0, "v": 1}]\n[{"k": 0, "v": 1}]', "more after the array"),
        ("a.json", "[\n1]", "line 2: 1 is not a document"),
        ("a.bson", bson.encode({"k": 0, "v": 1}) * 2 + b"\x20\0\0\0", "byte 38: damaged"),
        ("a.txt", b"a\n\xff", "line 2: .*--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_record_is_located(tmp_path, name, data, message, copied):
    with pytest.raises(BadInput, match=message):
        docstore.scan(saved(tmp_path, name, data)).map_reduce(by_key, listed, **copied)


def test_another_encoding_may_be_named(tmp_path):
    path = saved(tmp_path, "a.json", ('{"k": "é"}\n' * 999).encode("utf-16"))
    assert docstore.scan(path, encoding="utf-16").count_documents({"k": "é"}) == 999


def test_a_failing_map_names_the_file_and_line(tmp_path, how):
    path = saved(tmp_path, "a.json", GOOD + '\n{"k": 1, "v": 0, "note": "why"}\n' + GOOD)
    with pytest.raises(JobError, match=r"(?s)a\.json, line 1001: ZeroDivision.*'note': 'why'"):
        docstore.scan(path).map_reduce(
            lambda this: emit(0, 1 / this.v), total, query={"k": 1}, **how
        )


def test_skipping_counts_bad_documents_and_drops_their_emits(tmp_path, how):
    def map(this):
        emit("seen", 1)
        emit("sum", 1 // this.v)

    path = saved(tmp_path, "a.json", GOOD + '{"v": 0}\n' * 7 + '{"v"\n' + GOOD)
    with pytest.warns(SkippedWarning, match="skipped 8 bad documents"):
        response = docstore.scan(path).map_reduce(map, total, {"inline": 1}, on_error="skip", **how)
    assert as_dict(response["results"]) == {"seen": 1998, "sum": 1998}
    assert (response["skipped"]["count"], len(response["skipped"]["first"])) == (8, 5)
    with pytest.raises(JobError, match="every document"):
        docstore.scan(numbers(3)).map_reduce(lambda this: 1 / 0, total, on_error="skip")


def test_a_misspelt_field_gets_the_nearest_name(backend):
    def map(this):
        emit(this.prise, this.at.year)
        for item in this.items:
            emit(item.qyt, this.rare)

    order = {"price": 1, "at": datetime.min, "items": [{"qty": 1}]}
    backend.c.insert_many([order.copy(), {**order, "rare": 1}])
    with pytest.warns(MissingFieldWarning) as caught:
        backend.c.map_reduce(map, listed)
    assert [str(each.message) for each in caught] == [
        "map reads 'prise', which no input document has: did you mean 'price'?",
        "map reads 'items.qyt', which no input document has: did you mean 'qty'?",
    ]
    with pytest.raises(JobError, match="no field 'prise': did you mean 'price'"):
        docstore.scan(iter([order])).map_reduce(lambda this: emit(0, this.prise * 2), total)
