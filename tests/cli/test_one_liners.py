"""Getting an answer from files with no job file and no import."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pymongo.errors import OperationFailure

import docstore
from tests.cli.test_cli import HOSTILE, error, folder, output, run  # noqa: F401

TOTALS = [{"_id": "a", "value": 5}, {"_id": "b", "value": 2}]


@pytest.mark.parametrize(
    ("map", "reduce"),
    [
        ("emit(this.k, this.v)", "sum(values)"),
        ("yield this.k, this.v", "total = sum(values); return total"),
        ("for n in range(this.v): emit(this.k, 1)", "import math; int(math.fsum(values))"),
        ("lambda row: emit(row.k, row.v)", "def add(key, all):\n  return sum(all)"),
        ("function () { emit(this.k, this.v) }", "function (k, v) { return Array.sum(v) }"),
    ],
)
def test_functions_are_given_inline(map, reduce):
    flags = ["--map", map, "--reduce", reduce, "--workers", "2"]
    assert output("mapreduce", *flags, "sales.jsonl") == TOTALS


def test_inline_functions_are_compiled():
    flags = ["--map", "emit(this.k, 1)", "--reduce", "sum(values)", "--finalize", "value / 2"]
    assert "interpreted" not in run("mapreduce", *flags, "sales.jsonl", "--explain").stdout
    assert output("mapreduce", *flags, "sales.jsonl")[1] == {"_id": "b", "value": 0.5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--map", "emit(this.k,"], "--map is not Python"),
        (["--map", "this.k, 1"], "emit"),
        (["--map", "emit(1 / 0, 1)"], "sales.jsonl, line 1"),
        (["--map", "pass", "job.py"], "either job.py or --map"),
        (["--reduce", "1", "job.py"], "with --map and --reduce"),
    ],
)
def test_a_mistake_in_a_one_liner_is_named(arguments, message):
    assert message in error("mapreduce", *arguments, "sales.jsonl")


def test_find():
    flags = ["-q", "{k: 'a'}", "--sort", "{v: -1}", "--limit", "1"]
    assert output("find", "sales.jsonl", *flags, "--fields", "v") == [{"v": 4}]
    Path("bare.csv").write_text("a,1\n")
    assert output("find", "bare.csv", "--columns", "k,v", "--fields", "{v: 0}") == [{"k": "a"}]


def test_the_tree_keeps_names_and_values_as_text():
    with docstore.connect("a.db") as db:
        db.c.insert_many(
            [{"_id": 0, HOSTILE: f"{HOSTILE}\n"}, *({"_id": n} for n in range(1, 999))]
        )
    _, _, line = run("schema", "a.db", "-c", "c").stdout.splitlines()
    assert line.isprintable()
    assert "<1%  string" in line


@pytest.mark.parametrize(
    "command",
    [
        ["mapreduce", "--map", "emit(this.k, this.v)", "--reduce", "{'all': sum(values)}"],
        ["aggregate", "[{$group: {_id: '$k', v: {$sum: '$v'}}}, {$project: {value: {all: '$v'}}}]"],
    ],
)
def test_results_go_to_parquet_and_come_back(command):
    output(*command, "sales.jsonl", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"_id": ["a", "b"], "value.all": [5, 2]}
    assert output("find", "out.parquet", "-q", "{'value.all': 2}", "--fields", "value") == [
        {"_id": "b", "value": {"all": 2}}
    ]


def test_a_schema_and_an_empty_result_go_to_parquet():
    output("schema", "sales.jsonl", "-o", "schema.parquet")
    assert pq.read_table("schema.parquet")["min"].to_pylist() == ["a", "1"]
    output("find", "sales.jsonl", "-q", "{v: 0}", "-o", "none.parquet")
    assert output("find", "none.parquet") == []


def joined(name):
    lookup = {"from": name, "localField": "k", "foreignField": "k", "as": "shop"}
    return [{"$lookup": lookup}, {"$project": {"town": "$shop.town"}}]


def test_two_files_are_joined_with_no_import():
    Path("data").mkdir()
    Path("data/sales.jsonl").write_text('{"k": "a"}')
    for path in "data/shops.csv", "far.csv", "data/secret":
        Path(path).write_text("k,town\na,Oslo\n")
    sales, right = docstore.scan("data/sales.jsonl"), [{"town": ["Oslo"]}]
    for name in "shops", "shops.csv", "data/shops.csv", str(Path("data/shops.csv").absolute()):
        assert list(sales.aggregate(joined(name))) == right
    for name in "far.csv", "../far.csv", "secret", "shop":
        with pytest.raises(OperationFailure, match=r"name one of sales\.jsonl, shops\.csv"):
            sales.aggregate(joined(name))
    assert list(sales.aggregate(joined("x"), db={"x": docstore.scan("far.csv")})) == right
    assert output("aggregate", repr(joined("far.csv")), "data/sales.jsonl") == right
    overwriting = "aggregate", repr(joined("far.csv")), "data/sales.jsonl", "-o", "far.csv"
    assert "would overwrite far.csv" in error(*overwriting)


@pytest.mark.parametrize(
    "run_it",
    [
        lambda c, **how: c.aggregate([{"$group": {"_id": "$k"}}], **how),
        lambda c, **how: c.aggregate([{"$sort": {"k": 1}}, {"$limit": 9}], **how),
        lambda c, **how: c.aggregate([{"$limit": 9}], **how),
        lambda c, **how: c.map_reduce(lambda this: docstore.emit(0, 0), None, sort="k", **how),
        lambda c, **how: c.map_reduce(lambda this: docstore.emit(0, 0), None, limit=2, **how),
        lambda c, **how: c.schema(**how)[0]["examples"],
    ],
)
def test_every_way_of_reading_skips_a_bad_record_once(run_it, how):
    Path("bad.jsonl").write_text('{"k": 1}\n{oops\n{"k": 2}\n')
    with pytest.warns(docstore.SkippedWarning, match=r"skipped 1 bad document,.*\n.*line 2"):
        assert len(list(run_it(docstore.scan("bad.jsonl"), on_error="skip", **how))) == 2
    with pytest.raises(docstore.BadInput, match="line 2"):
        run_it(docstore.scan("bad.jsonl"), **how)


@pytest.mark.parametrize("body", ["total = sum(values)", "if values: sum(values)"])
def test_a_reduce_that_gives_nothing_is_refused(body):
    Path("a.jsonl").write_text("{}")
    assert "use return" in error("mapreduce", "--map", "emit(1, 1)", "--reduce", body, "a.jsonl")
