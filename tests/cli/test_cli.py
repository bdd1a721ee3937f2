"""The command, as a real process."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import bson
import pytest
from bson import Decimal128, Int64, ObjectId, Regex
from hypothesis import given, settings
from hypothesis import strategies as st
from pymongo.errors import OperationFailure

import docstore
from docstore.syntax import extended_json, loose_json
from mapreduce.native import plain
from tests import strategies
from tests.backends.test_files import TYPED
from tests.forked import command as run

COMMAND = [sys.executable, "-m", "docstore"]
JOB = (
    "def map(this):\n    emit(this.k, this.v)\n\ndef reduce(key, values):\n    return sum(values)\n"
)
HOSTILE = "[red]\x1b[2J\x9b"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("job.py").write_text(JOB)
    Path("sales.jsonl").write_text('{"k": "a", "v": 1}\n{"k": "b", "v": 2}\n{"k": "a", "v": 4}\n')


def output(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def error(*arguments):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    assert "docstore/" not in done.stderr
    return done.stderr


def on_a_terminal(*arguments, typed=""):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*COMMAND, *arguments], stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while data := os.read(ours, 4096):
            shown += data
            if typed and b">>> " in shown:
                typed = typed[os.write(ours, typed.encode()) :]
    os.close(ours)
    assert process.wait() == 0, shown
    return shown.decode()


def test_a_pipe_gets_json_lines_alone():
    Path("job.py").write_text(
        JOB + "print('loaded')\ndef finalize(k, v): print(k); return v * rate"
    )
    results = output(
        "mapreduce",
        "job.py",
        "sales.jsonl",
        "--query",
        "{v: {$lt: 4}}",
        "--scope",
        "{rate: 10}",
        "--workers",
        "2",
    )
    assert results == [{"_id": "a", "value": 10}, {"_id": "b", "value": 20}]


def test_a_terminal_gets_a_table_and_counts_and_no_codes_from_the_data():
    Path("sales.jsonl").write_text(json.dumps({"k": HOSTILE, "v": 7}))
    shown = on_a_terminal("mapreduce", "job.py", "sales.jsonl", "--plot")
    assert r"[red]\u001b[2J\u009b" in shown
    assert "███" in shown
    assert "1 document, 1 emit, 1 result in" in shown


@pytest.mark.parametrize("where", ["shop.db", "database_uri"])
def test_import_run_store_and_export(request, where):
    db = ["--db", where if "." in where else request.getfixturevalue(where)]
    output("import", "sales.jsonl", *db)
    output("import", "sales.jsonl", *db, "--drop")
    for job_id in "aab":
        output(
            "mapreduce",
            "job.py",
            *db,
            "-c",
            "sales",
            "--out",
            "sums",
            "--mode",
            "reduce",
            "--job-id",
            job_id,
        )
    assert output("export", *db, "-c", "sums", "--query", '{"_id": "a"}') == [
        {"_id": "a", "value": 10}
    ]
    code = 'db.getCollection("sales").find({"k": "a"}).sort({"v": -1}).toArray()[0].v'
    code += " + db.sales.countDocuments()"
    assert output("shell", *db, "--eval", code) == [7]
    assert "has sales, sums" in error("export", *db, "-c", "sale")


@pytest.mark.parametrize("name", ["c.jsonl", "c.json", "c.bson", "c.jsonl.gz"])
def test_an_export_imports_back_equal(name):
    document = {**TYPED, "small": Int64(1), "whole": 1.0, "nan": float("nan"), "text": HOSTILE}
    with docstore.connect("a.db") as db:
        db.c.insert_many([document, {"_id": 2}])
    output("export", "--db", "a.db", "-c", "c", "-o", name)
    output("import", name, "--db", "b.db")
    with docstore.connect("b.db") as db:
        assert list(map(bson.encode, db.c.find())) == [
            bson.encode(document),
            bson.encode({"_id": 2}),
        ]


@settings(max_examples=200)
@given(strategies.documents)
def test_any_document_survives_json(document):
    assert bson.encode(
        {"d": plain(loose_json.loads(extended_json.dumps(document, exact=True)))}
    ) == bson.encode({"d": document})


def test_a_csv_export_holds_no_formula():
    with docstore.connect("a.db") as db:
        db.c.insert_many([{"_id": -1, "=a": "=1+1", "s": {"t": "@x"}}, {"_id": 2, "n": [1]}])
    output("export", "--db", "a.db", "-c", "c", "-o", "c.csv")
    rows = list(csv.reader(Path("c.csv").read_text().splitlines()))
    assert rows == [["_id", "'=a", "s.t", "n"], ["-1", "'=1+1", "'@x", ""], ["2", "", "", "[1]"]]


@pytest.mark.parametrize("bad", ['{"k": }', '{"_id": 1}\n{"_id": 1}'])
def test_a_bad_line_imports_nothing(bad):
    output("import", "sales.jsonl", "--db", "shop.db")
    Path("bad.jsonl").write_text('{"k": "c"}\n' * 5000 + bad)
    message = error("import", "bad.jsonl", "--db", "shop.db", "-c", "sales", "--drop")
    assert f"bad.jsonl, line {5001 + bad.count(chr(10))}: " in message
    assert len(output("export", "--db", "shop.db", "-c", "sales")) == 3


def test_a_failing_job_shows_the_users_line_and_leaves_no_file():
    Path("job.py").write_text(JOB.replace("this.v", "1 / (this.v - 2)"))
    message = error("mapreduce", "job.py", "sales.jsonl", "-o", "out.json")
    for part in "sales.jsonl, line 2", 'job.py", line 2', "1 / (this.v - 2)", "{'k': 'b', 'v': 2}":
        assert part in message
    assert sorted(os.listdir()) == ["job.py", "sales.jsonl"]
    skipped = run("mapreduce", "job.py", "sales.jsonl", "--on-error", "skip")
    assert (skipped.stdout.count("\n"), "skipped 1 bad document" in skipped.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mapreduce job.py *.csv", "has job.py, sales.jsonl"),
        ("mapreduce job.py --db typo.db -c c", "has job.py, sales.jsonl"),
        ("mapreduce job.py", "name the input"),
        ("mapreduce typo.py sales.jsonl", "typo.py: No such file"),
        ("mapreduce job.py sales.jsonl --out x", "needs --db"),
        ("mapreduce job.py sales.jsonl -o x.xls", "cannot write"),
        ("mapreduce job.py sales.jsonl --query {k:a}", 'write "a"'),
        ("mapreduce job.py sales.jsonl --decimal ,", "for CSV"),
        ("shell --eval db.c.insertOnce({})", "no method insertOnce"),
        ("shell --eval (", "SyntaxError"),
        ("mapreduce job.py sales.jsonl -o sales.jsonl", "would overwrite"),
        ('aggregate {$group:{_id:"$outcome"}} sales.jsonl --db typo.db', "there is no database"),
    ],
)
def test_a_mistake_is_one_message(arguments, message):
    assert message in error(*arguments.split())
    assert sorted(os.listdir()) == ["job.py", "sales.jsonl"]


def test_results_do_not_overwrite_their_pipeline():
    Path("first.json").write_text('[{"$limit": 1}]')
    assert "would overwrite" in error("aggregate", "first.json", "sales.jsonl", "-o", "first.json")
    assert Path("first.json").read_text() == '[{"$limit": 1}]'


def test_help_and_a_bad_option_show_the_usage():
    helped, refused = run("mapreduce", "--help"), run("mapreduce", "--wrokers", "2")
    assert (helped.returncode, refused.returncode) == (0, 2)
    assert "--workers" in helped.stdout
    assert "Usage:" in refused.stderr


def test_a_closed_pipe_ends_quietly():
    Path("sales.jsonl").write_text("".join(f'{{"k": {n}, "v": 1}}\n' for n in range(20_000)))
    process = subprocess.Popen(
        [*COMMAND, "mapreduce", "job.py", "sales.jsonl"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_script_is_written_as_in_the_mongo_shell():
    Path("script.py").write_text(
        JOB
        + """
result = db.myOrders.insertMany([
    {"k": null, "v": NumberLong(2), "ok": true, "at": ISODate("2020-03-02")},
    {"k": null, "v": NumberDecimal("1.5"), "ok": false, "_id": ObjectId()},
], {"ordered": false})
assert len(result.insertedIds) == db.myOrders.countDocuments({}) == 2
assert db.myOrders.findOne({"ok": true}, {"at": 1}).at == ISODate("2020-03-02T00:00:00Z")
db.myOrders.mapReduce(map, reduce, {"query": {"k": null}, "out": {"merge": db.sums}, "workers": 2})
db.sums.find().forEach(printjson)
"""
    )
    done = run("run", "script.py")
    assert (json.loads(done.stdout), done.stderr) == (
        {"_id": None, "value": {"$numberDecimal": "3.5"}},
        "",
    )


def test_the_shell_pages_completes_and_remembers():
    typed = "r = db.c.insertMan\t[{'_id': n} for n in range(22)])\ndb.c.find()\nit\n1 / 0\nexit()\n"
    first, rest = on_a_terminal("shell", typed=typed).split('Type "it" for more')
    assert (first.count('{"_id"'), rest.count('{"_id"')) == (20, 2)
    assert "ZeroDivisionError" in rest
    assert "db.c.find()" in Path(".docstore_history").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "{status: 'A', d: {$gte: ISODate('2020-03-01')}}",
            {"status": "A", "d": {"$gte": datetime(2020, 3, 1)}},
        ),
        ('{"d": {"$date": "2020-03-01T01:00:00+01:00"}}', {"d": datetime(2020, 3, 1)}),
        (
            '{"a": {"$regex": "x", "$options": "i", "$ne": null}}',
            {"a": {"$regex": "x", "$options": "i", "$ne": None}},
        ),
        (
            r"{a.b: /[/]\d/i, 'c': 'it\'s \d', /* note */ }",
            {"a.b": Regex(r"[/]\d", "i"), "c": r"it's \d"},
        ),
        (
            f"[new ObjectId('{'65' * 12}'), NumberDecimal('1.5'), -1e3, true]",
            [ObjectId("65" * 12), Decimal128("1.5"), -1000.0, True],
        ),
    ],
)
def test_queries_may_be_typed_loosely(text, expected):
    assert loose_json.loads(text) == expected


@given(
    st.lists(
        st.sampled_from([*"{}[](),:'\"/\\-1a$ ", "ISODate", "$date", "NumberDecimal", "[" * 200])
    )
)
def test_any_text_is_read_or_refused(pieces):
    text = "".join(pieces)
    try:
        assert loose_json.loads(f"[{text}\n]") == [] or text.strip()
    except OperationFailure as refusal:
        assert "at character" in str(refusal)  # noqa: PT017


def test_piped_lines_each_print_and_a_missing_collection_is_named():
    typed = """db.c.insertMany([{"_id": 1}, {"_id": 2}]).insertedIds
db.c.findOne({}, {"_id": 1}, {"sort": {"_id": -1}})
db.cc.countDocuments()
printjson(db.c)
"""
    done = subprocess.run([*COMMAND, "shell"], input=typed, capture_output=True, text=True)
    assert done.stdout.splitlines()[:3] == ["[1, 2]", '{"_id": 2}', "0"]
    assert done.stderr == "warning: there is no collection 'cc'; test has c\n"


def test_types_take_a_name_with_a_comma():
    Path("a.csv").write_text('k,"a, b",v\nx,1,2\n')
    assert output("mapreduce", "job.py", "a.csv", "--types", "a, b:text,v:float")[0]["value"] == 2


def test_aggregate_takes_text_or_a_file_and_can_store():
    group = "{$group: {_id: '$k', v: {$sum: '$v'}}}"
    sums = [{"_id": "a", "v": 5}, {"_id": "b", "v": 2}]
    assert output("aggregate", f"[{group}]", "sales.jsonl") == sums
    Path("store.js").write_text(f"[{group}, // Keep them.\n {{$out: 'sums'}}]")
    assert output("aggregate", "store.js", "sales.jsonl", "--db", "a.db") == []
    assert output("aggregate", "[]", "--db", "a.db", "-c", "sums") == sums
    assert "stage 1 ($grup): " in error("aggregate", "[{$grup: {}}]", "sales.jsonl")
    assert "--db" in error("aggregate", "store.js", "sales.jsonl")


def test_javascript_in_a_query_needs_its_flag_or_a_javascript_job():
    query = ["sales.jsonl", "-q", "{$where: 'this.v == 2'}"]
    assert "--javascript" in run("find", *query).stderr
    assert output("find", *query, "--javascript") == [{"k": "b", "v": 2}]
    Path("job.js").write_text("function map() { emit(this.k, 1); }\nvar reduce = (k, v) => v[0];")
    assert output("mapreduce", "job.js", *query) == [{"_id": "b", "value": 1}]
