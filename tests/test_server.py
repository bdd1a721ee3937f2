"""A real MongoDB as source and target."""

import itertools
import logging
import os
import signal
import traceback
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

import gridfs
import psutil
import pytest
from bson import DatetimeMS, MaxKey, MinKey, ObjectId
from pymongo import MongoClient
from pymongo.errors import ConfigurationError, OperationFailure, PyMongoError

import docstore
from docstore import emit
from tests.servers import free_port, started, unavailable
from tests.support import as_dict, by_key, listed, numbers, total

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
    server.create_collection("out", clusteredIndex={"key": {"_id": 1}, "unique": True})
    assert (inputs("reduce", "a"), server.out.count_documents({})) == (3, 3)


@contextmanager
def failing(client, times, **failure):
    try:
        client.admin.command(
            "configureFailPoint",
            "failCommand",
            mode={"times": times},
            data={"failCommands": ["getMore"], **failure},
        )
    except OperationFailure:
        unavailable("the server needs --setParameter enableTestCommands=1")
    try:
        yield
    finally:
        client.admin.command("configureFailPoint", "failCommand", mode="off")


@pytest.mark.xdist_group("fail point")  # A server has only one.
@pytest.mark.parametrize("failure", [{"closeConnection": True}, {"errorCode": 43}])
def test_a_broken_range_is_read_again_and_a_single_cursor_fails(server, client, failure):
    server.c.insert_many(numbers(5000))
    server.out.insert_many(OLD)
    only_c = {"namespace": server.c.full_name, **failure}
    with failing(client, 1, **only_c), pytest.raises(PyMongoError, match="lost the cursor"):
        server.c.map_reduce(by_key, total, "out", sort={"v": 1})
    assert list(server.out.find()) == OLD
    with failing(client, 2, **only_c):
        response = server.c.map_reduce(
            lambda this: emit(0, this.v), listed, {"inline": 1}, workers=2
        )
    assert response["results"][0]["value"] == list(range(5000))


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
    import os, sys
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
    server, database_uri, script, mode, job_id, expected
):
    server.c.insert_many([{"k": None, "v": 5}, {"k": 1, "v": 7}])
    for step in itertools.count(1):
        server.out.delete_many({})
        server.out.insert_many(OLD)
        named = job_id and f"{job_id}{step}"
        status = script(KILLED_JOB, database_uri, mode, named, step).wait()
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
            assert secret not in text_of(caught) + repr(
                [database, database.c, database.c.as_source]
            )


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


def test_the_read_write_role_is_enough_and_its_password_stays_hidden(caplog):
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
            children = psutil.Process().children(recursive=True)
            commands = [each.as_dict(["cmdline"]) for each in children]  # None, for a zombie.
        with (
            docstore.connect(f"mongodb://me:{secret}x@{host}/shop") as shop,
            pytest.raises(OperationFailure, match="refused the login") as caught,
        ):
            shop.c.map_reduce(by_key, total, "out")
    assert secret not in f"{text_of(caught)} {caplog.text} {commands}"
