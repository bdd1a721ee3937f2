"""JavaScript functions, beyond the recorded cases."""

import signal
import subprocess
import sys
import time
from datetime import datetime

import mongomock
import pymongo.collection
import pytest
from bson import Code, Decimal128, Int64
from hypothesis import given
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, emit
from mapreduce.functions.javascript import runtime
from mapreduce.native import key_bytes
from tests import strategies
from tests.support import as_dict, by_key, numbers, output_of, total

MAP = "function () { emit(this.k, this.v); }"
SUM = "function (key, values) { return Array.sum(values); }"
FIRST = "(key, values) => values[0]"


def passed_through(value):
    [result] = docstore.scan([{"k": 1, "v": value}]).map_reduce(MAP, FIRST, workers=1)
    return result["value"]


@given(strategies.scalars)
def test_every_type_survives_the_round_trip(value):
    [after] = passed_through({"in": [value]})["in"]
    assert key_bytes(after) == key_bytes(value)
    if isinstance(value, Int64 | Decimal128):
        assert (type(after), str(after)) == (type(value), str(value))


def test_documents_stay_data():
    value = {
        "__proto__": {"polluted": 1},
        "constructor": "x",
        "toJSON": 1,
        "tags": [{"$date": 1}, ["date", 5], "'); throw 1; ('", "a\0b"],
        "code": Code("throw 1"),
    }
    assert passed_through(value) == value


@pytest.mark.parametrize("map", [MAP, by_key])
@pytest.mark.parametrize("reduce", [SUM, total])
@pytest.mark.parametrize("finalize", [Code("(k, v) => v * rate", {"rate": 2}), lambda k, v: v * 2])
def test_the_languages_mix(map, reduce, finalize, how):
    results = docstore.scan(numbers(90)).map_reduce(
        map, reduce, finalize=finalize, combine=SUM, **how
    )
    assert as_dict(results) == {0: 2610, 1: 2670, 2: 2730}


def test_a_job_runs_on_a_cluster(cluster):
    assert as_dict(docstore.scan(numbers(3)).map_reduce(MAP, SUM, executor=cluster.client))[2] == 2


@pytest.mark.parametrize(
    "read",
    [
        "this.a.b",
        "this['a'].b",
        "this\n.a.b",
        "(this).a?.b",
        "this.a.hasOwnProperty ('b') + 1",
        "this.hasOwnProperty/**/('z') + 1",
        "this.list.length",
        "this.list[1].n",
        "eval('th' + 'is').a.b",
        "(() => this.a.b)()",
        "Object.keys(this).length - 1",
    ],
)
def test_a_map_sees_every_field_that_it_reads(read):
    documents = docstore.scan([{"a": {"b": 2}, "list": [1, {"n": 2}], "z": 0}])
    assert as_dict(documents.map_reduce(f"function () {{ emit(0, {read}) }}", FIRST)) == {0: 2}


def test_dates_are_utc_in_any_zone(script, monkeypatch):
    monkeypatch.setenv("TZ", "XYZ+5")
    process = script("""
        map = '''function () {
            var at = new Date(2020, 0, 2, 3);
            emit(at, [at.getHours(), new Date("2020-01-02T03:00") - at, `${at}`,
                      Date.parse("Jan 2, 2020 03:00") - at]);
        }'''
        print(docstore.scan([{}]).map_reduce(map, "(k, v) => v[0]"))
    """)
    value = [3, 0, "Thu Jan 02 2020 03:00:00 GMT+0000 (UTC)", 0]
    assert output_of(process) == str([{"_id": datetime(2020, 1, 2, 3), "value": value}])


def test_a_syntax_error_comes_before_any_reading():
    documents = iter(numbers(3))
    with pytest.raises(OperationFailure, match=r"(?s)of reduce is faulty: SyntaxError.*line 2"):
        docstore.scan(documents).map_reduce(MAP, "function (k, v) {\n return v +; }")
    assert len(list(documents)) == 3


def test_a_throw_gives_its_stack_and_its_document(how):
    map = "function () {\n emit(0, 1);\n if (this.v == 7) this.a.b; }"
    with pytest.raises(JobError, match=r"(?s)_id 7: TypeError.*line 3") as raised:
        docstore.scan(numbers(20)).map_reduce(map, SUM, **how)
    assert raised.value.document["v"] == 7
    with pytest.warns(UserWarning, match="skipped 1|no input document"):
        results = docstore.scan(numbers(20)).map_reduce(map, SUM, on_error="skip", **how)
    assert as_dict(results) == {0: 19}
    with pytest.raises(JobError, match='reduce failed on key 1: threw "no"'):
        docstore.scan(numbers(20)).map_reduce(MAP, "function (k) { if (k) throw 'no' }", **how)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for (;;) try { for (;;); } catch (e) {}", "does a loop never end"),
        ("for (var all = []; ; ) all.push(new Array(1e5).fill(0))", "out of its 64 MB"),
        ("(function again() { again() })()", "call stack"),
        ("var self = {}; self.self = self; emit(1, self)", "holds itself"),
        ("seen.push(1)", "changed seen"),
        ("if (typeof n == 'undefined') n = 0; n++", "changed n"),
    ],
)
def test_a_runaway_ends_in_a_clear_error(body, message, monkeypatch):
    monkeypatch.setattr(runtime, "SECONDS", 1 if "try" in body else runtime.SECONDS)
    with pytest.raises(JobError, match=message):
        docstore.scan([{}]).map_reduce(
            f"function () {{ {body} }}", SUM, memory=1, scope={"seen": []}
        )


def test_ctrl_c_stops_an_endless_loop(script):
    process = script("""
        print("ready", flush=True)
        docstore.scan([{}]).map_reduce("function () { for (;;); }", "(k, v) => 0")
    """)
    process.stdout.readline()
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=10)[1]


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "quickjs", None)
    with pytest.raises(OperationFailure, match=r"pip install 'docstore\[js\]'"):
        docstore.scan([{}]).map_reduce(MAP, SUM)


def test_the_command_gives_a_servers_reply(backend):
    backend.c.insert_many(numbers(2))
    inline = backend.command({"mapReduce": "c", "map": MAP, "reduce": SUM, "out": {"inline": 1}})
    assert inline == {"results": [{"_id": 0, "value": 0}, {"_id": 1, "value": 1}], "ok": 1.0}
    assert backend.command("mapReduce", "c", map=MAP, reduce=SUM, out="t") == {
        "result": "t",
        "ok": 1,
    }


@pytest.mark.parametrize("kind", ["pymongo", "mongomock"])
def test_install_gives_the_methods_back(kind, request, monkeypatch):
    assert "map_reduce" not in vars(pymongo.collection.Collection)
    for package in pymongo, mongomock:
        for name in "map_reduce", "inline_map_reduce":
            monkeypatch.setattr(package.collection.Collection, name, None, raising=False)
    docstore.install()
    db = (
        mongomock.MongoClient().shop
        if kind == "mongomock"
        else request.getfixturevalue("server").c._adapted.database
    )
    db.c.insert_many(numbers(6))
    stored = db.c.map_reduce(Code(MAP), Code(SUM), "t", query={"v": {"$gt": 0}})
    assert type(stored) is type(db.c)
    assert list(stored.find()) == db.c.inline_map_reduce(lambda this: emit(this.k, this.v), SUM)
    assert db.c.inline_map_reduce(MAP, SUM, out={"inline": 1}) == db.c.inline_map_reduce(MAP, SUM)


def test_the_command_line_runs_a_file(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"v": 2}\n{"v": 3}\n')
    (tmp_path / "job.js").write_text(
        "const twice = (n) => 2 * n;\nfunction map() { emit('all', twice(this.v)); }\n"
        f"var reduce = {SUM};\nlet finalize = (key, sum) => sum + bonus;"
    )
    command = [
        sys.executable,
        "-m",
        "docstore",
        "mapreduce",
        "job.js",
        "a.jsonl",
        "--scope",
        "{bonus: 1}",
    ]
    assert subprocess.check_output(command, cwd=tmp_path) == b'{"_id": "all", "value": 11}\n'
