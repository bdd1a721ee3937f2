"""A real MongoDB as source and target."""

import functools
import hashlib
import itertools
import logging
import os
import signal
import textwrap
import traceback
from datetime import datetime, timedelta
from uuid import UUID

import gridfs
import psutil
import pytest
from bson import DatetimeMS, MaxKey, MinKey, ObjectId
from pymongo import MongoClient
from pymongo.errors import ConfigurationError, OperationFailure, PyMongoError
from pymongo.server_api import ServerApi

import docstore
from docstore import emit
from tests import forked
from tests.commands import paused, watched
from tests.servers import free_port, started
from tests.support import as_dict, by_key, numbers, total

OLD = [{"_id": 1, "value": 100}, {"_id": "old", "value": 1}]


def each_id(this):
    emit(this._id, 1)


def test_everything_else_is_pymongos(server):
    server.c.insert_many(numbers(3))
    server.c.create_index("k")
    assert next(server.c.aggregate([{"$count": "n"}])) == {"n": 3}
    assert len(server.get_collection("c").with_options().map_reduce(by_key, total)) == 3
    files = gridfs.GridFS(server)
    assert files.get(files.put(b"text")).read() == b"text"
    server.drop_collection(server.c)
    assert "c" not in server.list_collection_names()


def test_the_callers_client_stays_open(server, client):
    with docstore.connect(client[server.name]) as database:
        database.c.insert_many(numbers(3))
        database.c.map_reduce(by_key, total, client[server.name].out, workers=2)
    assert client[server.name].out.count_documents({}) == 3


def test_ids_of_mixed_types_are_each_mapped_once(server, client):
    spellings = [int, lambda n: n + 0.5, str, lambda n: ObjectId(f"{n:024}"), lambda n: {"n": n}]
    spellings += [lambda n: datetime(2020, 1, 1) + timedelta(n), lambda n: DatetimeMS(2**60 + n)]
    ids = [spell(n) for n in range(200) for spell in spellings] + [None, True, MinKey(), MaxKey()]
    server.c.insert_many([{"_id": each, "v": 1} for each in ids])
    for database in server, docstore.connect(client[server.name]):
        results = database.c.map_reduce(each_id, total, query={"v": 1}, workers=2)
        assert [row["value"] for row in results] == [1] * len(ids)


def test_the_query_and_the_fields_run_on_the_server(server):
    server.c.insert_many([{**row, "unread": "x"} for row in numbers(200)])
    server.command("profile", 2)
    server.c.map_reduce(by_key, total, query={"k": 1}, workers=2)
    server.command("profile", 0)
    finds = list(server.system.profile.find({"command.find": "c"}))
    assert len(finds) > 2
    assert sum(each["nreturned"] for each in finds) == 67
    assert {tuple(each["command"]["projection"]) for each in finds} == {("_id", "k", "v")}


def test_views_time_series_and_indexes_are_read_once(server):
    server.c.insert_many(numbers(300))
    server.c.create_index("k")
    server.command("create", "view", viewOn="c", pipeline=[{"$project": {"_id": 0}}])
    server.create_collection("series", timeseries={"timeField": "at"})
    server.series.insert_many([{**row, "at": datetime(2020, 1, 1)} for row in numbers(300)])
    for name in "c", "view", "series":
        results = server[name].map_reduce(by_key, total, query={"k": 0}, workers=2)
        assert as_dict(results) == {0: sum(range(0, 300, 3))}
    with pytest.raises(OperationFailure, match="is view"):
        server.c.map_reduce(by_key, total, "view")


CASELESS = {"locale": "en", "strength": 2}
CLUSTERED = {"key": {"_id": 1}, "unique": True}


def test_collation_passes_to_the_query(server):
    server.c.insert_many([{"k": "a", "v": 1}, {"k": "A", "v": 2}, {"k": "b", "v": 3}])
    results = server.c.map_reduce(by_key, total, query={"k": "a"}, collation=CASELESS)
    assert as_dict(results) == {"A": 2, "a": 1}


def test_a_collections_own_collation_loses_nothing(server):
    server.create_collection("c", collation=CASELESS)
    server.c.insert_many([{"_id": f"{'aBcD'[n % 4]}{n}"} for n in range(300)])
    assert [row["value"] for row in server.c.map_reduce(each_id, total)] == [1] * 300
    server.c.replace_one({"_id": "a0"}, {"value": 5})
    docstore.scan([{"k": "A0", "v": 1}]).map_reduce(by_key, total, {"reduce": server.c})
    assert server.c.find_one({"_id": "a0"}) == {"_id": "a0", "value": 6}
    docstore.scan([{"k": "A0", "v": 1}]).map_reduce(by_key, total, {"merge": server.c})
    assert server.c.find_one({"_id": "a0"}) == {"_id": "a0", "value": 1}


def test_a_query_takes_the_clients_uuids(database_uri):
    joiner = "&" if "?" in database_uri else "?"
    with docstore.connect(f"{database_uri}{joiner}uuidRepresentation=standard") as database:
        database.c.insert_many([{"k": 0, "v": n, "u": UUID(int=n % 2)} for n in range(100)])
        results = database.c.map_reduce(by_key, total, query={"u": UUID(int=1)}, workers=2)
    assert results == [{"_id": 0, "value": 2500}]


def test_a_target_keeps_its_finished_jobs_through_a_replace_but_not_a_drop(server):
    def inputs(mode, job_id):
        scanned = docstore.scan(numbers(3))
        return scanned.map_reduce(by_key, total, {mode: server.out}, True, job_id=job_id)["counts"][
            "input"
        ]

    assert [inputs("reduce", "a"), inputs("replace", "b"), inputs("reduce", "a")] == [3, 3, 0]
    server.out.drop()
    server.create_collection("out", clusteredIndex=CLUSTERED)
    assert (inputs("reduce", "a"), server.out.count_documents({})) == (3, 3)


def take_away(raw, way):
    match way:
        case "dropped":
            raw.c.drop()
        case "renamed":
            raw.c.rename("elsewhere")
        case "replaced":
            raw.c.aggregate([{"$out": "c"}])
        case "redefined":
            raw.command("collMod", "view", viewOn="c", pipeline=[{"$limit": 1}])
        case "series made anew":
            raw.series.drop()
            raw.create_collection("series", timeseries={"timeField": "at"})


@pytest.mark.parametrize(
    ("name", "options", "way"),
    [
        ("c", {}, "dropped"),
        ("c", {}, "renamed"),
        ("c", {}, "replaced"),
        ("c", {"sort": {"v": 1}}, "replaced"),
        ("view", {}, "replaced"),
        ("view", {}, "redefined"),
        ("union", {}, "dropped"),
        ("series", {}, "series made anew"),
    ],
)
def test_a_source_that_goes_midway_fails_the_job(server, client, name, options, way):
    raw = client[server.name]
    raw.c.insert_many(numbers(200))
    raw.out.insert_many(OLD)
    raw.command("create", "view", viewOn="c", pipeline=[])
    raw.command("create", "union", viewOn="out", pipeline=[{"$unionWith": "view"}])
    if name == "series":
        raw.create_collection("series", timeseries={"timeField": "at"})
        raw.series.insert_one({"k": 1, "v": 100, "at": datetime(2020, 1, 1)})

    def map(this):
        if this.v == 100:
            take_away(raw, way)
        emit(this.k, 1)

    with pytest.raises(OperationFailure, match="dropped, renamed or replaced"):
        server[name].map_reduce(map, total, "out", workers=1, **options)
    assert list(raw.out.find()) == OLD


def test_a_source_that_is_away_for_one_range_fails_the_job(server, database_uri):
    server.c.insert_many(numbers(200))
    finds = itertools.count()

    def swap(command):
        number = next(finds) if command.get("find") == "c" else None
        if number in (2, 3):
            server[["c", "away"][number - 2]].rename(["away", "c"][number - 2])

    with (
        watched(swap),
        docstore.connect(database_uri) as database,
        pytest.raises(OperationFailure, match="renamed"),
    ):
        database.c.map_reduce(by_key, total, workers=1)


def test_documents_with_no_id_are_read(server):
    server.command("profile", 2)
    for _ in range(70):
        server.c.find_one()
    server.command("profile", 0)
    results = server.system.profile.map_reduce(lambda this: emit(0, 1), total)
    assert as_dict(results) == {0: server.system.profile.count_documents({})}


def test_capped_and_clustered_sources_are_each_mapped_once(server):
    server.create_collection("capped", capped=True, size=10**6)
    server.create_collection("clustered", clusteredIndex=CLUSTERED)
    for source in server.capped, server.clustered:
        source.insert_many({"_id": spell(n)} for n in range(100) for spell in (int, str))
        assert [row["value"] for row in source.map_reduce(each_id, total)] == [1] * 200


def test_a_query_may_search_text(server):
    server.c.insert_many({**row, "text": "pear" if row["k"] else "tea"} for row in numbers(99))
    server.c.create_index([("text", "text")])
    results = server.c.map_reduce(by_key, total, query={"$text": {"$search": "tea"}})
    assert as_dict(results) == {0: sum(range(0, 99, 3))}


def write(values, out, **options):
    rows = [{"k": key, "v": value} for key, value in values.items()]
    return docstore.scan(rows).map_reduce(by_key, lambda key, values: values[-1], out, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "keys", "options", "good", "bad"),
    [
        ("merge", [("value", "2dsphere")], {}, [10, 10], [999, 999]),
        ("replace", [("value", "2dsphere")], {}, [10, 10], [999, 999]),
        ("reduce", [("value", "2d")], {"max": 20}, [10, 10], [30, 30]),
        ("merge", [("value", "hashed")], {}, 1, [1, 2]),
        ("merge", [("value.t", "text")], {}, {"t": "a"}, {"t": "a", "language": "elvish"}),
        ("merge", [("value.a", 1), ("value.b", 1)], {}, {"a": [1]}, {"a": [1], "b": [1]}),
        ("merge", [("value", 1)], {"unique": True, "sparse": True, "hidden": True}, 1, 1),
    ],
)
def test_what_an_index_refuses_changes_nothing(server, mode, keys, options, good, bad):
    server.out.create_index(keys, **options)
    with pytest.raises(OperationFailure, match="cannot take key 2"):
        write({1: good, 2: bad}, {mode: server.out})
    assert (list(server.out.find()), server.list_collection_names()) == ([], ["out"])
    assert as_dict(write({1: good}, {mode: server.out}).find()) == {1: good}


def test_an_index_that_is_becoming_unique_refuses_only_new_duplicates(server):
    server.out.insert_many([{"_id": "a", "value": 1}, {"_id": "b", "value": 1}])
    server.out.create_index("value")
    server.command("collMod", "out", index={"name": "value_1", "prepareUnique": True})
    with pytest.raises(OperationFailure, match="collide"):
        write({1: 5, 2: 1}, {"merge": server.out})
    assert as_dict(write({3: 3}, {"merge": server.out}).find()) == {"a": 1, "b": 1, 3: 3}


@pytest.mark.parametrize(
    ("options", "index"),
    [
        ({"clusteredIndex": {**CLUSTERED, "name": "mine"}}, {}),
        ({"collation": CASELESS}, {"collation": {"locale": "simple"}}),
        ({}, {"expireAfterSeconds": 0}),
    ],
)
def test_unusual_targets_take_results(server, options, index):
    server.create_collection("out", **options).create_index("value", unique=True, **index)
    write({1: "a", 2: "A"}, server.out)
    write({None: "b", 3: "B"}, {"merge": server.out})
    assert as_dict(server.out.find()) == {1: "a", 2: "A", None: "b", 3: "B"}


def test_keys_that_a_targets_collation_cannot_tell_apart_are_refused(server):
    server.create_collection("out", collation=CASELESS)
    with pytest.raises(OperationFailure, match="cannot take key 'a'"):
        write({"A": 1, "a": 2}, {"merge": server.out})
    assert list(server.out.find()) == []


def test_a_capped_target_is_refused(server):
    with pytest.raises(OperationFailure, match="is capped"):
        write({1: 1}, server.create_collection("out", capped=True, size=4096))


def test_a_result_that_is_too_large_or_too_deep_changes_nothing(server):
    server.out.insert_many(OLD)
    for value in "x" * 2**24, functools.reduce(lambda inner, _: [inner], range(185), 0):
        with pytest.raises(PyMongoError):
            docstore.scan([{}]).map_reduce(
                lambda this, value=value: [(1, 1), (2, value)], None, {"merge": server.out}
            )
        assert list(server.out.find()) == OLD


@pytest.mark.parametrize("option", ["bypassDocumentValidation", "bypass_document_validation"])
def test_validation_is_bypassed_only_on_request(server, option):
    server.create_collection("out", validator={"value": {"$gt": 5}})
    server.out.create_index("value", unique=True)
    write({1: 1}, server.out, **{option: True})
    write({None: 2, 3: 3}, {"merge": server.out}, **{option: True})
    write({4: 9}, {"merge": server.out})
    for value, message in (False, "cannot take key 5"), ("no", "True or False"):
        with pytest.raises(OperationFailure, match=message):
            write({5: 5}, {"merge": server.out}, **{option: value})
    assert as_dict(server.out.find()) == {1: 1, None: 2, 3: 3, 4: 9}


def test_a_strict_stable_api_client_runs_jobs(server, database_uri):
    server.c.insert_many(numbers(9))
    server.out.create_index("value", unique=True, sparse=True)
    server.out.create_index([("note", "text")])
    with MongoClient(database_uri, server_api=ServerApi("1", True, True)) as strict:
        database = docstore.connect(strict[server.name])
        for mode in "replace", "merge", "reduce":
            database.c.map_reduce(by_key, total, {mode: "out"}, job_id=mode)
        write({None: 1}, {"merge": database.out})
        with pytest.raises(OperationFailure, match="collide"):
            write({5: 5, 6: 1}, {"merge": database.out})
    assert as_dict(server.out.find()) == {0: 18, 1: 24, 2: 30, None: 1}


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_commit_that_version_0_1_left_is_honoured(server, is_applied):
    server.out.insert_one({"_id": 1, "value": 7 if is_applied else 2})
    uuid = next(server.list_collections(filter={"name": "out"}))["info"]["uuid"]
    prefix = f"docstore.{hashlib.sha256(b'out').hexdigest()[:16]}"
    if not is_applied:
        server[f"{prefix}.staging.dead"].insert_one({"_id": 1, "value": 7})
    pending = {"mode": "merge", "job_id": "monday", "results": "digest", "uuid": uuid}
    holder = {"_id": "lease", "owner": "dead", "machine": "other", "process": None, "beats": 3}
    server[f"{prefix}.lease"].insert_one(
        {**holder, "pending": {**pending, "staging": f"{prefix}.staging.dead"}}
    )
    for day in ["sunday", "monday"][: 1 + is_applied]:
        server.docstore.jobs.insert_one({"_id": {"target": "out", "job": day}, "uuid": uuid})
    for day in "tuesday", "monday", "sunday":
        docstore.scan([{"k": 1, "v": 10}]).map_reduce(
            by_key, total, {"reduce": server.out}, job_id=day
        )
    assert as_dict(server.out.find()) == {1: 17}
    assert sorted(server.list_collection_names()) == ["docstore.jobs", "out"]


def test_replace_keeps_indexes_and_the_validator(server):
    server.c.insert_many(numbers(10))
    server.create_collection("out", validator={"value": {"$gt": 0}})
    server.out.create_index("value")
    server.c.map_reduce(by_key, total, "out")
    assert "value_1" in server.out.index_information()
    with pytest.raises(OperationFailure, match="key 0"):
        server.c.map_reduce(by_key, lambda key, values: key, "out")
    assert as_dict(server.out.find()) == {0: 18, 1: 12, 2: 15}


@pytest.mark.parametrize("mode", ["merge", "reduce"])
def test_a_collision_in_a_unique_index_applies_nothing(server, mode):
    server.c.insert_many(numbers(10))
    server.out.insert_one({"_id": "old", "value": 15})
    server.out.create_index("value", unique=True)
    with pytest.raises(OperationFailure) as caught:
        server.c.map_reduce(by_key, total, {mode: "out"})
    assert (caught.value.code, as_dict(server.out.find())) == (11000, {"old": 15})
    assert sorted(server.list_collection_names()) == ["c", "out"]


def test_out_may_name_another_database(server, client):
    server.c.insert_many(numbers(3))
    other = client[f"{server.name}_2"]
    try:
        server.c.map_reduce(by_key, total, {"merge": "out", "db": other.name})
        assert other.out.count_documents({}) == 3
    finally:
        client.drop_database(other)


KILLED_JOB = """
    import docstore, os, sys
    from docstore import emit
    from pymongo import monitoring
    uri, mode, job_id, step = sys.argv[1:]

    class Killer(monitoring.CommandListener):
        writes = 0
        def started(self, event):
            if event.command_name in ("insert", "update", "create", "aggregate", "drop"):
                self.writes += 1
                if self.writes == int(step):
                    os.kill(os.getpid(), 9)
        succeeded = failed = lambda self, event: None

    monitoring.register(Killer())
    db = docstore.connect(uri)
    job = lambda this: emit(this.k, this.v), lambda key, values: sum(values)
    db.c.map_reduce(*job, {mode: "out"}, job_id=job_id or None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "job_id", "expected"),
    [
        ("replace", "", {None: 5, 1: 7}),
        ("merge", "", {None: 5, 1: 7, "old": 1}),
        ("reduce", "", {None: 5, 1: 107, "old": 1}),
        ("reduce", "monday", {None: 5, 1: 107, "old": 1}),
    ],
)
def test_a_job_killed_at_any_step_is_finished_by_the_next_run(
    server, database_uri, tmp_path, mode, job_id, expected
):
    (program := tmp_path / "job.py").write_text(textwrap.dedent(KILLED_JOB))
    server.c.insert_many([{"k": None, "v": 5}, {"k": 1, "v": 7}])
    for step in itertools.count(1):
        server.out.delete_many({})
        server.out.insert_many(OLD)
        named = job_id and f"{job_id}{step}"
        status = forked.run(program, database_uri, mode, named, step).returncode
        if status:
            assert status == -signal.SIGKILL
            with pytest.raises(OperationFailure):  # A rerun that fails must not forget the crash.
                server.c.map_reduce(by_key, lambda k, v: 1 / (len(v) - 2), {"reduce": "out"})
            server.c.map_reduce(by_key, total, {mode: "out"}, job_id=named or None)
        assert as_dict(server.out.find()) == expected
        assert set(server.list_collection_names()) - {"docstore.jobs"} == {"c", "out"}
        if not status:
            break
    assert step > 8


def text_of(caught):
    return "".join(traceback.format_exception(caught.value))


def test_an_unreachable_server_is_one_clear_error():
    secret = "hunter" + "2"
    uri = f"mongodb://me:{secret}@127.0.0.1:{free_port()}/shop?serverSelectionTimeoutMS=50"
    with docstore.connect(uri) as database:
        for source, out in (database.c, None), (docstore.scan([{}]), database.out):
            with pytest.raises(PyMongoError, match="cannot reach MongoDB") as caught:
                source.map_reduce(by_key, total, out)
            assert secret not in text_of(caught) + repr([database, database.c, database.c._source])


@pytest.mark.parametrize(
    ("uri", "mend"),
    [
        ("mongodb://me:{}@127.0.0.1:1", "names no database"),
        ("mongodb:/me:{}@127.0.0.1:1/shop", "must start with"),
        ("mongo://me:{}@127.0.0.1:1/shop", "must start with"),
        ("mongodb://me:a/{}@127.0.0.1:1/shop", "quote_plus"),
        ("mongodb://me:1/{}@127.0.0.1:1/shop", "quote_plus"),
        ("mongodb://me:1?{}=@127.0.0.1:1/shop", "quote_plus"),
        ("mongodb://me:a@{}@127.0.0.1:1/shop", "quote_plus"),
    ],
)
def test_a_bad_uri_is_explained_without_its_password(uri, mend):
    secret = "hunter" + "2"
    with pytest.raises(ConfigurationError, match=mend) as caught:
        docstore.connect(uri.format(secret))
    assert secret not in text_of(caught)


@pytest.mark.slow
def test_on_a_standalone_the_read_write_role_is_enough_and_its_password_stays_hidden(caplog):
    secret = os.urandom(8).hex()
    caplog.set_level(logging.DEBUG)
    with started("--auth") as uri:
        host = uri.removeprefix("mongodb://")
        with MongoClient(uri) as anyone:
            anyone.admin.command("createUser", "root", pwd="root", roles=["root"])
        with MongoClient(uri, username="root", password="root") as root:
            root.shop.command("createUser", "me", pwd=secret, roles=["readWrite"])
        with docstore.connect(f"mongodb://me:{secret}@{host}/shop") as shop:
            shop.c.insert_many(numbers(300))
            for mode in "replace", "merge", "reduce":
                shop.c.map_reduce(
                    by_key, total, {mode: "out"}, query={"k": 0}, workers=2, job_id=mode
                )
            assert as_dict(shop.out.find()) == {0: 2 * sum(range(0, 300, 3))}
            with paused(lambda: write({1: 1}, shop.out), shop, lambda sent: "getMore" in sent):
                write({None: 3}, {"merge": shop.out})
            with pytest.raises(OperationFailure, match="not authorized"):
                write({2: 2}, {"merge": shop.out}, bypassDocumentValidation=True)
            assert as_dict(write({}, {"merge": shop.out}).find()) == {1: 1, None: 3}
            children = psutil.Process().children(recursive=True)
            commands = [each.as_dict(["cmdline"]) for each in children]  # None, for a zombie.
        with (
            docstore.connect(f"mongodb://me:{secret}x@{host}/shop") as shop,
            pytest.raises(OperationFailure, match="refused the login") as caught,
        ):
            shop.c.map_reduce(by_key, total, "out")
    assert secret not in f"{text_of(caught)} {caplog.text} {commands}"


def test_a_pipeline_may_bypass_a_servers_validator(server):
    server.create_collection("out", validator={"v": {"$gt": 5}})
    with pytest.raises(OperationFailure, match="validation"):
        docstore.scan(numbers(1)).aggregate([{"$out": "out"}], db=server)
    docstore.scan(numbers(1)).aggregate([{"$out": "out"}], db=server, bypassDocumentValidation=True)
    assert list(server.out.find()) == numbers(1)


def test_a_target_may_have_an_index_of_version_1(server):
    server.command("createIndexes", "out", indexes=[{"name": "old", "key": {"value": 1}, "v": 1}])
    docstore.scan(numbers(3)).map_reduce(by_key, total, {"merge": server.out})
    assert server.out.count_documents({}) == 3


@pytest.mark.parametrize("mode", ["replace", "reduce"])
def test_dropping_a_target_gives_up_a_dead_jobs_results(server, database_uri, script, mode):
    as_it_announces = "'cursor' in str(event.command.get('updates'))"
    killed = KILLED_JOB.replace("self.writes == int(step)", as_it_announces)
    server.c.insert_many(numbers(3))
    assert script(killed, database_uri, mode, "", 0).wait() == -signal.SIGKILL
    server.out.drop()
    docstore.scan([{"k": 1, "v": 5}]).map_reduce(by_key, total, {"reduce": server.out})
    assert as_dict(server.out.find()) == {1: 5}
