"""With on_error="skip", a bad record is dropped and counted once, and no other is touched."""

import json
from decimal import Decimal

import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import docstore
from docstore import BadInput, emit
from tests.backends.test_files import saved
from tests.support import listed

pytestmark = pytest.mark.filterwarnings("ignore::docstore.SkippedWarning")

COUNT = 3000
BAD_AT = [3, 1500, 1500, 1500, 2999]


def line(n):
    return b'{"n": %d, "in": [{"s": "x"}, {"s": "}"}]}\n' % n


def indented(n):
    return b"  " + line(n)


def pretty(n):
    return json.dumps(json.loads(line(n)), indent=2).encode() + b"\n"


def shell(n):
    return b"/* %d */\n{\n  n: Long('%d'),\n  in: [\n    { s: /[/'{]/ }\n  ]\n}\n" % (n, n)


def row(n):
    return b'%d,"x\ny"\n' % n


def dumped(n):
    return bson.encode({"n": n, "s": "town"})


FILES = {
    "a bad value": ("a.jsonl", line, b'{"n": oops}\n'),
    "indented": ("a.jsonl", indented, b'  {"n": oops}\n'),
    "indented and cut": ("a.jsonl", indented, b'{"n": 1, "in": [{"s": "x\n'),
    "cut after a name": ("a.jsonl", line, b'{"n":\n'),
    "cut in an array": ("a.jsonl.gz", line, b'{"n": 1, "in": [\n'),
    "cut at once": ("a.jsonl", line, b"{\n"),
    "the start lost": ("a.jsonl", line, b'"x"}, {"s": "}"}]}\n'),
    "closed early": ("a.jsonl", line, b'{"n": 1}, "s": 2}\n'),
    "words": ("a.jsonl", indented, b"[WARN] it's {not} JSON\n"),
    "a bad byte": ("a.jsonl", line, b'{"n": 1, "s": "\xff"}\n'),
    "pretty": ("a.json", pretty, pretty(1).replace(b'"x"', b"x")),
    "pretty with no comma": ("a.json", pretty, pretty(1).replace(b"},", b"}")),
    "pretty with no quote": ("a.json", pretty, pretty(1).replace(b'"x"', b'"x')),
    "pretty and cut": ("a.json", pretty, pretty(1)[:40] + b"\n"),
    "pretty with no opening": ("a.json", pretty, pretty(1)[2:]),
    "pretty from its middle": ("a.json", pretty, pretty(1).partition(b'"s"')[2]),
    "the shell's": ("a.json", shell, b"{\n  n: ObjectId('x')\n}\n"),
    "a bad byte in CSV": ("a.csv", row, b"1,\xff\n"),
    "too many cells": ("a.csv.gz", row, b"1,2,3\n"),
    "an open quote": ("a.csv", row, b'1,"cut\n'),
    "a cell of another type": ("a.csv", row, b"one,x\n"),
    "an unknown type": ("a.bson", dumped, dumped(1).replace(b"\x02s", b"\x77s")),
    "a bad byte in BSON": ("a.bson", dumped, dumped(1).replace(b"town", b"t\xffwn")),
    "no last zero": ("a.bson.gz", dumped, dumped(1)[:-1] + b"\1"),
}


def among(good, bad):
    return [each for n in range(COUNT) for each in [bad] * BAD_AT.count(n) + [good(n)]]


def skipping(scan, map=lambda this: emit(0, this.n), **options):
    reply = scan.map_reduce(map, listed, {"inline": 1}, on_error="skip", **options)
    return reply["results"][0]["value"], reply["skipped"]


@pytest.mark.parametrize("case", FILES)
def test_only_the_bad_records_are_dropped(tmp_path, case):
    name, good, bad = FILES[case]
    header, options = (b"n,s\n", {"types": {"n": "int"}}) if good is row else (b"", {})
    records = [header, *among(good, bad)]
    scan = docstore.scan(saved(tmp_path, name, b"".join(records)), **options)
    before = [b"".join(records[:index]) for index, each in enumerate(records) if each is bad]
    lines = [each.count(b"\n") + 1 for each in before]
    places = [f"byte {len(x)}" for x in before] if good is dumped else [f"line {x}" for x in lines]
    selected = {"query": {"n": {"$gte": 0}}, "sort": {"n": 1}}
    for how in {}, selected, {"compile": False}:
        values, skipped = skipping(scan, **how)
        assert (values, skipped["count"]) == (list(range(COUNT)), len(BAD_AT))
        assert [each.split(", ")[1].split(":")[0] for each in skipped["first"]] == places
    with pytest.raises(BadInput, match=f"{places[0]}:"):
        list(scan.find())


@pytest.mark.parametrize(
    ("between", "good", "bad"),
    [
        (b",", line, b'{"n": it\'s}'),
        (b",", line, b"null"),
        (b",", line, b'{"n": 1, "s": "\xff"}'),
        (b",\n", line, b'{"n": 1, "s": "x'),
        (b",", pretty, pretty(1).replace(b'"x"', b'"x')),
    ],
)
def test_a_bad_element_of_an_array(tmp_path, between, good, bad):
    text = b"[%b]" % between.join(each.strip() for each in among(good, bad))
    values, skipped = skipping(docstore.scan(saved(tmp_path, "a.json", text)))
    assert (values, skipped["count"]) == (list(range(COUNT)), len(BAD_AT))


@pytest.mark.parametrize(
    ("name", "data", "place"),
    [
        ("a.json", b'[{"n": 1},{"n": "x},{"n": 2},{"n": "y},{"n": 3}]', "line 1"),
        ("a.bson", dumped(1) + b"\1\0\0\0" + dumped(2), "byte 24"),
    ],
)
def test_a_record_whose_end_cannot_be_told_stops_the_job(tmp_path, name, data, place):
    with pytest.raises(BadInput, match=place):
        skipping(docstore.scan(saved(tmp_path, name, data)))


def test_a_bad_byte_in_text(tmp_path, how):
    scan = docstore.scan(saved(tmp_path, "a.log", b"a\nh\xffllo\n\xfe\nb\n"))
    values, skipped = skipping(scan, lambda this: emit(0, this.line), **how)
    assert (values, skipped["count"]) == ([1, 4], 2)
    assert "line 3: byte 0xfe" in skipped["first"][1]


def test_a_row_that_bson_cannot_hold(tmp_path):
    numbers = pa.array([Decimal(1), Decimal("1" * 38), Decimal(3)])
    pq.write_table(pa.table({"n": numbers}), tmp_path / "a.parquet")
    values, skipped = skipping(docstore.scan(tmp_path / "a.parquet"), lambda x: emit(0, int(x.n)))
    assert (values, skipped["count"]) == ([1, 3], 1)
    with pytest.raises(BadInput, match=r"a\.parquet, row 2: column 'n': .*34 digits"):
        list(docstore.scan(tmp_path / "a.parquet").find())


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.jsonl", '{"n": 1}\n{"n":\n{"n": 0}\n'), ("a.csv", "n,s\n1,x\n1,2,3\n0,x\n")],
)
def test_a_failure_after_a_skipped_record_has_its_own_line(tmp_path, name, data):
    scan = docstore.scan(saved(tmp_path, name, data))
    _, skipped = skipping(scan, lambda this: emit(0, 1 / this.n))
    assert f"line {len(data.splitlines())}: ZeroDivision" in skipped["first"][1]
