"""A refresh leaves what a fresh job would, and maps only what has changed. ROUNDS=200 is long."""

import gzip
import json
import os
import random
import shutil
import signal
import sqlite3
import statistics
import sys
import threading
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass

import bson
import pytest
from bson import Decimal128
from bson.codec_options import CodecOptions, TypeRegistry
from pymongo.errors import OperationFailure

import docstore
from docstore import emit
from tests.cli.test_cli import output
from tests.store.copies import FORMATS
from tests.support import by_key, exactly, numbers, output_of, total

pytestmark = pytest.mark.filterwarnings("ignore::docstore.MissingFieldWarning")
ROUNDS = int(os.environ.get("ROUNDS", "4"))


@dataclass
class Sale:
    price: float


def spread(this):
    for offset in range(this.n):
        emit(this.k if offset else "all", this.v)


def in_order(key, values):
    return list(values)


JOBS = [
    {"map": spread, "reduce": total, "query": {"n": {"$ne": 2}}},
    {"map": spread, "reduce": in_order, "compile": False, "workers": 2, "memory": 1},
    {"map": spread, "reduce": lambda key, all: statistics.median(all), "workers": 1},
    {
        "map": lambda this: emit({"k": this.k}, (Sale(this.v), Counter(str(this.n)))),
        "reduce": lambda key, all: [[x.price, dict(y)] for x, y in all if isinstance(x, Sale)],
        "finalize": lambda key, all: all[:5],
    },
    {"map": "function () { if (this.n) emit(this.k, this.v) }", "reduce": "(k, v) => v.join()"},
    {
        "map": "function () { for (var x of String(this.n * 11).match(/./g)) emit(x, this.v) }",
        "reduce": "(k, v) => Array.sum(v)",
    },
]


def fields(rng):
    return {"k": rng.choice([1, 1.0, 2, "a", "z", None]), "n": rng.randrange(4), "v": rng.random()}


def refreshed(source, target, **job):
    """Refresh, check the target against a fresh job, and return the response."""
    job = {"map": by_key, "reduce": total, "incremental": True, **job}
    response = source.map_reduce(out=target, full_response=True, **job)
    if isinstance(source, docstore.ServerCollection):
        job["sort"] = "_id"
    fresh = source.map_reduce(**{**job, "incremental": None})
    found = target.find(
        sort=[("_id", 1)] if isinstance(target, docstore.ServerCollection) else None
    )
    assert exactly(list(found)) == exactly(fresh)
    return response


def write_at_random(collection, rng):
    """Return the `_id`s that may have changed."""
    chosen = rng.choice([rng.randrange(40), f"id{rng.randrange(9)}"])
    match rng.randrange(5):
        case 0:
            collection.delete_one({"_id": chosen})
        case 1:
            many = {"n": rng.randrange(4), "k": "a"}
            ids = collection.distinct("_id", many)
            collection.update_many(many, {"$set": {"k": rng.choice([2, "b"])}})
            return set(ids)
        case _:
            collection.replace_one({"_id": chosen}, fields(rng), upsert=True)
    return {chosen}


@pytest.mark.parametrize("seed", range(ROUNDS * len(JOBS) // 4))
def test_an_embedded_source_through_any_history(tmp_path, seed):
    rng, job = random.Random(seed), JOBS[seed % len(JOBS)]
    paths = tmp_path / "a.db", tmp_path / ("a.db" if seed % 5 < 3 else "b.db")
    db, other = map(docstore.connect, paths)
    name, changed = "c", None
    db.c.insert_many({"_id": n, **fields(rng)} for n in range(30))
    for step in range(60):
        match rng.randrange(12):
            case 0:
                with suppress(KeyError), db.transaction():
                    write_at_random(db[name], rng)
                    raise KeyError
            case 1:
                db[name].rename(name := f"c{step}")
            case 2:
                db.close(), other.close()
                db, other = map(docstore.connect, paths)
            case 3 | 4 | 5:
                response = refreshed(db[name], other.out, **job)
                if changed is not None:
                    assert response["afresh"] is None
                    assert response["counts"]["input"] <= len(changed)
                changed = set()
            case _:
                ids = write_at_random(db[name], rng)
                changed = None if changed is None else changed | ids
    db.close(), other.close()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_a_replica_set_through_any_history(server, db, tmp_path, seed):
    rng, job = random.Random(seed), JOBS[seed % 2 * 2]
    server.c.insert_many({"_id": n, **fields(rng)} for n in reversed(range(30)))
    targets = [(db.out, True), (server.out, tmp_path / "state.db")]
    changed = None
    for _ in range(6):
        for target, state in targets:
            response = refreshed(server.c, target, **job, incremental=state)
            if changed is not None:
                assert response["afresh"] is None
                assert response["counts"]["input"] <= len(changed)
        changed = {each for _ in range(rng.randrange(8)) for each in write_at_random(server.c, rng)}
        with server.client.start_session() as session:
            session.start_transaction()
            server.c.delete_many({}, session=session)
    server.out.drop()
    assert refreshed(server.c, server.out, **job, incremental=targets[1][1])["afresh"] is None
    server.c.aggregate([{"$limit": 9}, {"$out": "c"}])
    assert "dropped or replaced" in refreshed(server.c, db.out, **job)["afresh"]


def test_a_query_is_compared_as_the_server_gets_it(server, db):
    class Level:
        value = 1

    server.c.insert_many(numbers(5))
    codec = CodecOptions(type_registry=TypeRegistry(fallback_encoder=lambda level: level.value))
    source, least = server.c.with_options(codec_options=codec), Level()
    refreshed(source, db.out, query={"v": {"$gte": least}})
    least.value = 3
    assert "query" in refreshed(source, db.out, query={"v": {"$gte": least}})["afresh"]


def as_csv(row):
    return f"x{row['k']},{row['n']},{row['v'] if row['n'] == 3 else row['n']}\n".encode()


WRITERS = {
    "jsonl": lambda row: f"{json.dumps(row)}\n".encode(),
    "json": lambda row: f"{json.dumps(row | {'o': {'p': [{}]}}, indent=1)}\n".encode(),
    "bson": bson.encode,
    "csv": as_csv,
    "jsonl.gz": lambda row: gzip.compress(f"{json.dumps(row)}\n".encode()),
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_files_through_any_history(db, tmp_path, suffix, seed):
    rng, job = random.Random(seed), JOBS[seed % 2 * 3]

    def write(path, count, mode="wb"):
        header = b"k,n,v\n" * (suffix == "csv" and mode == "wb")
        with path.open(mode) as file:
            file.write(header + b"".join(WRITERS[suffix](fields(rng)) for _ in range(count)))

    write(tmp_path / f"m.{suffix}", 20)
    source = docstore.scan(f"{tmp_path}/*.{suffix}")
    refreshed(source, db.out, **job)
    for _ in range(25):
        there = sorted(tmp_path.iterdir())
        path, other = (
            rng.choice(there),
            tmp_path / f"{rng.choice('alnz')}{rng.randrange(9)}.{suffix}",
        )
        match action := rng.randrange(6):
            case 0:
                write(other, rng.randrange(2, 30))
            case 1 if there[1:]:
                path.unlink()
            case 2:
                path.replace(other)
            case 3:
                write(path, rng.randrange(2, 30))
            case 4 | 5:
                write(path, 3, "ab")
        response = refreshed(source, db.out, **job)
        assert response["afresh"] is None
        if action >= 4 and suffix in ("jsonl", "json", "bson"):
            assert response["counts"]["input"] <= 3


def test_only_the_new_lines_of_a_log_are_mapped(db, tmp_path):
    log, mapped = tmp_path / "app.log", []
    log.write_bytes(b"")
    for text in "a\nb\n", "c\nd", "", "e\r", "\nf\n", "g\n":
        with log.open("a", newline="") as file:
            file.write(text)
        by_line = {"map": lambda this: emit(this.text, this.line), "reduce": in_order}
        mapped.append(refreshed(docstore.scan(log), db.out, **by_line)["counts"]["input"])
    assert mapped == [2, 2, 0, 1, 2, 1]


def test_a_column_that_changes_its_type_is_read_again(db, tmp_path):
    (tmp_path / "a.csv").write_text("k,v\nx,1\nx,2\n")
    source, mapped = docstore.scan(tmp_path), []
    for name, text in ("a.csv", ""), ("a.csv", "y,3\n"), ("b.csv", "k,v\nz,1.5\n"):
        with (tmp_path / name).open("a") as file:
            file.write(text)
        mapped.append(refreshed(source, db.out)["counts"]["input"])
    assert mapped == [2, 1, 4]


@pytest.mark.parametrize("job", [JOBS[0], JOBS[1] | {"memory": "2MB"}])
def test_a_large_change_with_long_rows_and_documents_handed_back(db, job):
    rng = random.Random(0)
    documents = [{"_id": n, **fields(rng)} for n in range(20_000)]
    for each in documents[::500]:
        each["k"] = Decimal128("2")
    db.c.insert_many(documents)
    db.c.delete_many({"_id": {"$mod": [97, 0]}})
    refreshed(db.c, db.out, **job)
    changed = db.c.update_many(
        {"_id": {"$mod": [3, 0]}}, {"$set": {"k": "a", "n": 1}}
    ).modified_count
    db.c.delete_many({"_id": {"$mod": [3, 1], "$gt": 15_000}})
    db.c.insert_many({**fields(rng), "n": 3} for _ in range(5000))
    assert refreshed(db.c, db.out, **job)["counts"]["input"] == changed + 5000


def test_only_touched_keys_are_reduced_and_an_empty_key_goes(db):
    db.c.insert_many(numbers(9))
    db.out.create_index("value", unique=True)
    assert "no state" in refreshed(db.c, db.out)["afresh"]
    assert set(refreshed(db.c, db.out)["counts"].values()) == {0}
    db.c.delete_many({"k": 0})
    db.c.update_many({}, [{"$set": {"k": {"$subtract": [3, "$k"]}}}])
    assert refreshed(db.c, db.out)["counts"] == {"input": 6, "emit": 6, "reduce": 2, "output": 2}
    db.c.insert_one({"k": 1, "v": 100})
    assert refreshed(db.c, db.out)["counts"] == {"input": 1, "emit": 1, "reduce": 1, "output": 1}


def emits_and_then_adds(this):
    emit(this.k, 1)
    emit(2, this.v + 1)


@pytest.mark.parametrize(
    "map", [emits_and_then_adds, "function () { emit(this.k, this.v.x.y || 1) }"]
)
@pytest.mark.filterwarnings("ignore::docstore.SkippedWarning")
def test_a_document_that_fails_changes_nothing_or_is_skipped(db, map):
    good, bad = (
        ({"k": 1, "v": {"x": {}}}, {"k": 1}) if isinstance(map, str) else ({"k": 1, "v": 1}, {})
    )
    db.c.insert_many([{"_id": 1, **good}, {"_id": 2, **good}])
    refreshed(db.c, db.out, map=map)
    db.c.insert_many([{"_id": 3, **bad}, {"_id": 4, **good}])
    with pytest.raises(docstore.JobError, match="_id 3"):
        refreshed(db.c, db.out, map=map)
    refreshed(db.c, db.skipping, map=map, on_error="skip")
    db.c.replace_one({"_id": 4}, bad)
    assert refreshed(db.c, db.skipping, map=map, on_error="skip")["skipped"]["count"] == 1
    db.c.delete_many({"_id": {"$gt": 2}})
    assert refreshed(db.c, db.out, map=map)["afresh"] is None


def defined(source):
    exec(
        compile(source, f"job{len(source)}.py", "exec"),
        names := {"emit": emit, "__name__": "__main__"},
    )
    return names["map"]


SCALED = (
    "RATE = [2]\ndef scaled(v): return v * RATE[0]\ndef map(this): emit(this.k, scaled(this.v))"
)
SCRIPT = "function () { emit(this.k, this.v * 2) }"


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (SCALED, f"# Moved.\n\nUNUSED = 5\n{SCALED}  # Why.", None),
        (SCALED, SCALED.replace("[2]", "[3]"), "values that they use"),
        (SCALED, SCALED.replace("v *", "v +"), "functions"),
        (SCRIPT, SCRIPT.replace("{", "{ // Why.\n  "), None),
        (SCRIPT, SCRIPT.replace("*", "+"), "functions"),
        ({"scope": {"a": {1, "x"}}}, {"scope": {"a": {"x", 1}}}, None),
        ({"scope": {"a": 1}}, {"scope": {"a": 1.0}}, "scope"),
        ({"query": {"k": 1}}, {"query": {"k": 2}}, "query"),
        ({}, {"finalize": lambda key, value: -value}, "functions"),
        ({}, {"workers": 1, "memory": 1}, None),
    ],
)
def test_it_starts_afresh_when_the_job_has_changed(db, before, after, reason):
    db.c.insert_many(numbers(9))
    for job in before, after:
        if isinstance(job, str):
            job = {"map": job if job.startswith("function") else defined(job)}
        response = refreshed(db.c, db.out, **job)
    assert reason in response["afresh"] if reason else response["afresh"] is None


@pytest.mark.parametrize(
    ("definitions", "value"),
    [
        ("def rule?(): pass\nRULES = [rule?]", "RULES[0].__name__"),
        ("__version__ = ?", "__version__"),
        ("class A: __tablename__ = 't?'", "A.__tablename__"),
        ("class M(type): rate = ?\nclass A(metaclass=M): pass", "A.rate"),
        ("class A:\n @functools.cached_property\n def rate(self): return ?", "A().rate"),
        ("f = functools.singledispatch(lambda x: 0)\nf.register(int, lambda x: ?)", "f(0)"),
        ("RATES = types.MappingProxyType({'a': ?})", "RATES['a']"),
        (
            "@d.dataclass\nclass A: x: int = d.field(metadata={'a': ?})",
            "d.fields(A)[0].metadata['a']",
        ),
    ],
)
def test_a_change_is_seen_wherever_the_map_reads_it(db, definitions, value):
    db.c.insert_one({})
    source = f"import functools, types, dataclasses as d\n{definitions}\n"
    source += f"def map(this): emit({value}, 1)"
    maps = [defined(source.replace("?", digit)) for digit in "112"]
    assert [bool(refreshed(db.c, db.out, map=x)["afresh"]) for x in maps] == [True, False, True]


def test_the_scope_does_not_hide_another_modules_global(db, tmp_path, monkeypatch):
    (tmp_path / "rated.py").write_text("RATE = 2\ndef rate(): return RATE")
    monkeypatch.syspath_prepend(tmp_path)
    map = defined("import rated\ndef map(this): emit(RATE, rated.rate())")
    db.c.insert_one({})
    refreshed(db.c, db.out, map=map, scope={"RATE": 7})
    sys.modules["rated"].RATE = 3
    refreshed(db.c, db.out, map=map, scope={"RATE": 7})
    assert list(db.out.find()) == [{"_id": 7, "value": 3}]


def test_an_upgrade_of_a_package_that_does_not_say_its_version(script, tmp_path):
    (about := tmp_path / "site-packages" / "rates.dist-info").mkdir(parents=True)
    (about / "top_level.txt").write_text("rates")
    source = """
        import sys; sys.path.append("site-packages"); import rates
        db, first = docstore.connect("a.db"), lambda key, values: values[0]
        db.c.update_one({}, {"$setOnInsert": {"v": 1}}, upsert=True)
        db.c.map_reduce(lambda this: emit(0, rates.rate()), first, "out", incremental=True)
        print(db.out.find_one()["value"])
    """
    for version in "1", "20":
        (about / "METADATA").write_text(f"Name: rates\nVersion: {version}\n")
        (about.parent / "rates.py").write_text(f"def rate(): return {version}")
        assert output_of(script(source)) == version


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_members_of_one_name_are_followed_apart(db, tmp_path):
    for value in 1, 10, 100:
        with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
            archive.writestr("a.jsonl", json.dumps({"k": 1, "v": value}))
        assert refreshed(docstore.scan(tmp_path / "a.zip"), db.out)["counts"]["input"] == 1


def test_a_steady_writer_to_the_target_cannot_hold_a_refresh_back(tmp_path):
    def map_while_writing(this):
        with docstore.connect(tmp_path / "a.db") as other:
            other.out.insert_one({})
            assert other.out.count_documents({}) < 5
        emit(1, 1)

    with docstore.connect(tmp_path / "a.db") as db:
        for count in 1, 2:
            db.c.insert_one({})
            db.c.map_reduce(map_while_writing, total, "out", incremental=True, workers=1)
            assert list(db.out.find()) == [{"_id": 1, "value": count}]


def test_it_starts_afresh_when_the_data_cannot_be_trusted(db, tmp_path):
    with docstore.connect(path := tmp_path / "a.db") as source:
        source.c.insert_many(numbers(9))
        source.backup(tmp_path / "old.db")
        refreshed(source.c, db.out)
        db.out.update_one({}, {"$set": {"value": 0}})
        assert "written to the target" in refreshed(source.c, db.out)["afresh"]
        source.c.aggregate([{"$limit": 5}, {"$out": "c"}])
        assert "dropped or replaced" in refreshed(source.c, db.out)["afresh"]
    shutil.copy(tmp_path / "old.db", path)
    with docstore.connect(path) as source:
        source.c.delete_one({})
        assert "dropped or replaced" in refreshed(source.c, db.out)["afresh"]
        source.c.drop()
        with pytest.raises(OperationFailure, match="missing"):
            refreshed(source.c, db.out)
    assert db.out.count_documents({}) == 3


def test_a_key_from_a_sets_order_does_not_split(script, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    source = """
        db = docstore.connect("a.db")
        db.c.insert_one({"tags": list("abcdefgh")})
        map = lambda this: emit("".join(set(this.tags)), hash("x"))
        job = db.c.map_reduce(map, lambda k, v: len(set(v)), "out", True, incremental=True)
        print(job["counts"]["input"], db.out.distinct("value"), db.out.count_documents({}))
    """
    assert {output_of(script(source)).strip() for _ in range(3)} == {"1 [1] 1"}


def replace_by_a_job(db):
    db.x.map_reduce(by_key, total, "out")


def follow_another_source(db):
    refreshed(db.x, db.out)
    db.out.drop()


def rename_over(db):
    db.x.rename("out", dropTarget=True)


def rename_and_drop(db):
    db.out.rename("old")
    db.old.drop()


@pytest.mark.parametrize("is_one_file", [True, False])
@pytest.mark.parametrize(
    "end",
    [
        lambda db: db.out.drop(),
        replace_by_a_job,
        follow_another_source,
        rename_over,
        rename_and_drop,
    ],
)
def test_the_end_of_a_target_frees_its_state_and_ends_the_log(tmp_path, is_one_file, end):
    def rows(path):
        with closing(sqlite3.connect(path)) as file:
            names = file.execute("SELECT name FROM sqlite_master WHERE name LIKE 'emitted%'")
            tables = ["jobs", "marks", "changes", *(name for (name,) in names)]
            return sum(file.execute(f"SELECT count(*) FROM {x}").fetchone()[0] for x in tables)

    paths = tmp_path / "a.db", tmp_path / ("a.db" if is_one_file else "b.db")
    with docstore.connect(paths[0]) as db, docstore.connect(paths[1]) as other:
        db.c.insert_many(numbers(9))
        refreshed(db.c, other.out)
        db.c.delete_one({})
        assert all(map(rows, paths))
        other.x.insert_many(numbers(3))
        end(other)
        db.c.delete_one({})
        assert not any(map(rows, paths))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sort": "k"}, "no sort"),
        ({"limit": 1}, "no limit"),
        ({"combine": True}, "no combine"),
        ({"query": {"$expr": {"$lt": ["$at", "$$NOW"]}}}, "NOW"),
        ({"out": {"merge": "out"}}, "cannot merge"),
        ({"out": {"reduce": "out"}}, "cannot reduce"),
        ({"out": None}, "into a collection.*as out"),
        ({"out": {"folder": "parts"}}, "not a folder"),
        ({"out": "c"}, "its own source"),
        ({"incremental": "state.db"}, "incremental=True"),
        ({"scope": {"lock": threading.Lock()}, "workers": 1}, "when its functions change"),
    ],
)
def test_what_cannot_be_incremental_is_refused(db, options, message):
    with pytest.raises(OperationFailure, match=message):
        db.c.map_reduce(by_key, total, **{"out": "out", "incremental": True, **options})
    assert db.list_collection_names() == []


def test_another_source_is_refused_by_name(db, mock):
    sources = docstore.scan([{}]), db.c.step(by_key, total), mock.c
    for source, name in zip(sources, ["an iterable", "a step", "mongomock"], strict=True):
        with pytest.raises(OperationFailure, match=name):
            source.map_reduce(by_key, total, db.out, incremental=True)


REFRESHING = """
    import random, sys
    db, other, rng = docstore.connect("a.db"), docstore.connect(sys.argv[1]), random.Random()
    map, reduce = lambda this: emit(this.k, this.v), lambda key, values: sum(values)
    for turn in range(int(sys.argv[2])):
        db.c.update_one({"_id": rng.randrange(300)}, {"$inc": {"k": 1, "v": 1}})
        reason = db.c.map_reduce(map, reduce, other.out, True, incremental=True)["afresh"]
        print(reason, flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a.db", "b.db"])
def test_kills_and_rivals_lose_and_double_nothing(script, tmp_path, target):
    rng = random.Random(0)
    with docstore.connect(tmp_path / "a.db") as db, docstore.connect(tmp_path / target) as other:
        db.c.insert_many(numbers(300))
        output_of(script(REFRESHING, target, 1))
        for _ in range(ROUNDS // 2):
            rivals = [script(REFRESHING, target, 10**6) for _ in range(3)]
            for each in rivals:
                assert each.stdout.readline() == "None\n"
            for each in rivals:
                time.sleep(rng.random() / 10)
                each.send_signal(signal.SIGKILL)
                assert set(each.communicate()[0].split()) <= {"None"}
            assert output_of(script(REFRESHING, target, 1)).strip() == "None"
            assert list(other.out.find()) == db.c.map_reduce(by_key, total)


@pytest.mark.parametrize("target", ["a.db", "b.db"])
def test_dropping_a_target_ends_the_log_of_a_killed_refresh_too(script, tmp_path, target):
    dying = """
        import os, sys
        db, other = docstore.connect("a.db"), docstore.connect(sys.argv[1])
        for map in lambda this: emit(1, 1), lambda this: os._exit(0):
            db.c.insert_one({})
            db.c.map_reduce(map, lambda k, v: sum(v), other.out, incremental=True, workers=1)
    """
    output_of(script(dying, target))
    with closing(sqlite3.connect(tmp_path / "a.db")) as file:
        assert len(file.execute("SELECT * FROM marks").fetchall()) == 2
        with docstore.connect(tmp_path / target) as other:
            other.out.drop()
        assert not file.execute("SELECT * FROM marks").fetchall()


@pytest.mark.parametrize("kind", ["db", "server"])
def test_writes_during_the_first_run_are_not_missed(request, db, kind):
    backend = request.getfixturevalue(kind)
    backend.c.insert_many(numbers(2000))
    with ThreadPoolExecutor(1) as elsewhere:
        running = elsewhere.submit(backend.c.map_reduce, by_key, total, db.out, incremental=True)
        for number in range(10**6):
            backend.c.update_one({"_id": number % 2000}, {"$inc": {"v": 1}})
            backend.c.insert_one({"k": 9, "v": 1})
            if running.done():
                break
    running.result()
    assert refreshed(backend.c, db.out)["afresh"] is None


def test_a_stored_state_is_still_read(tmp_path):
    """Another version of Python starts afresh, but must free the old state."""
    with docstore.connect(shutil.copy(FORMATS / "5.db", tmp_path)) as db:
        db.copied.update_one({}, {"$inc": {"v": 1}})
        job = {"map": "function () { emit(this.k, this.v) }", "reduce": "(k, v) => Array.sum(v)"}
        response = refreshed(db.copied, db.followed, **job)
        assert response["counts"]["input"] == 1 or "Python, docstore" in response["afresh"]


def test_the_command(tmp_path):
    sales, db = tmp_path / "sales.jsonl", str(tmp_path / "a.db")
    flags = ["--map", "emit(this.k, 1)", "--reduce", "sum(values)", "--db", db, "--out", "out"]
    for count in 1, 2:
        sales.write_text('{"k": "a"}\n' * count)
        output("mapreduce", str(sales), *flags, "--incremental")
        assert output("find", db, "-c", "out") == [{"_id": "a", "value": count}]
