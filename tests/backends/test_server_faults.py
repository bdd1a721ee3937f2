"""Jobs on a server that breaks connections, holds commands up and loses its primary.

Fail points and elections disturb a whole server, so these tests never use MONGODB_URI.
"""

import itertools
import signal
from contextlib import contextmanager

import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from pymongo.helpers_shared import _RETRYABLE_ERROR_CODES

import docstore
from docstore import emit
from tests.commands import paused, watched
from tests.servers import await_primary, empty_database
from tests.support import as_dict, by_key, listed, numbers, total

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("disturbed server")]


@pytest.fixture(scope="module")
def own_server(own_server_uri):
    with MongoClient(own_server_uri) as client:
        yield own_server_uri, client


@pytest.fixture
def database_uri(own_server):
    with empty_database(*own_server) as uri:
        # After some errors PyMongo waits for its next heartbeat, which is otherwise 10 s away.
        yield f"{uri}?heartbeatFrequencyMS=500"


@contextmanager
def fail_point(server, name, mode="alwaysOn", **data):
    """Gives a function that waits until a command has met the fail point."""
    admin = server.client.admin
    met = admin.command("configureFailPoint", name, mode=mode, data=data)["count"]
    try:
        yield lambda: admin.command("waitForFailPoint", name, timesEntered=met + 1, maxTimeMS=60000)
    finally:
        admin.command("configureFailPoint", name, mode="off")


def failing(server, command, times=1, **failure):
    return fail_point(server, "failCommand", {"times": times}, failCommands=[command], **failure)


def all_values(source, **options):
    return source.map_reduce(lambda this: emit(0, this.v), listed, **options)[0]["value"]


def add(value, out, **options):
    """Runs a job whose results are `value` for the keys None and 1."""
    rows = [{"k": None, "v": value}, {"k": 1, "v": value}]
    return docstore.scan(rows).map_reduce(by_key, total, out, True, workers=1, **options)


@pytest.mark.parametrize("failure", [{"closeConnection": True}, {"errorCode": 43}])
def test_a_broken_range_is_read_again(server, failure):
    server.c.insert_many(numbers(5000))
    with failing(server, "getMore", 2, namespace=server.c.full_name, **failure) as met:
        assert all_values(server.c, workers=2) == list(range(5000))
        met()


@pytest.mark.parametrize("way", ["sort", "limit", "view", "wrapped"])
def test_a_lost_single_cursor_maps_each_document_once(server, own_server, way):
    _, plain_client = own_server
    server.c.insert_many(numbers(300))
    server.command("create", "view", viewOn="c", pipeline=[{"$sample": {"size": 300}}])
    source, options = {
        "sort": (server.c, {"sort": {"k": 1}}),
        "limit": (server.c, {"limit": 300}),
        "view": (server.view, {}),
        "wrapped": (docstore.connect(plain_client[server.name]).c, {}),
    }[way]
    mapped = []
    with failing(server, "getMore", 2, errorCode=43) as met:
        source.map_reduce(lambda this: emit(mapped.append(this.v), 1), total, workers=1, **options)
        met()
    assert sorted(mapped) == list(range(300))
    with failing(server, "getMore", 3, errorCode=43), pytest.raises(OperationFailure):
        source.map_reduce(by_key, total, "out", **options)
    assert "out" not in server.list_collection_names()


def test_a_read_is_retried_on_every_code_that_pymongo_retries(server):
    server.c.insert_many(numbers(110))
    for code in sorted(_RETRYABLE_ERROR_CODES):
        with failing(server, "getMore", errorCode=code) as met:
            assert all_values(server.c, sort={"v": 1}, workers=1) == list(range(110))
            met()


@pytest.mark.parametrize("command", ["listCollections", "explain", "count", "aggregate"])
def test_planning_a_read_is_retried(server, command):
    server.c.insert_many(numbers(70))
    with failing(server, command, 2, errorCode=89) as met:
        assert all_values(server.c, query={"v": {"$gte": 0}}, workers=1) == list(range(70))
        met()


@pytest.mark.parametrize(
    "options",
    [
        "readConcernLevel=majority&w=1",
        "readConcernLevel=linearizable&w=majority",
        "readConcernLevel=snapshot&journal=true",
        "readConcernLevel=available&w=0&timeoutMS=60000",
    ],
)
def test_any_read_and_write_concern_will_do(server, database_uri, options):
    with docstore.connect(f"{database_uri}&w=majority") as confirmed:
        confirmed.c.insert_many([*numbers(99), {"k": None, "v": 1}])
    with docstore.connect(f"{database_uri}&{options}") as database:
        for mode in "replace", "reduce":
            database.c.map_reduce(by_key, total, {mode: "out"}, workers=1, job_id=mode)
    assert as_dict(server.out.find()) == {None: 2, 0: 3168, 1: 3234, 2: 3300}


def nth(number, *names):
    """Picks a command by its place among those of these names, not counting the lease's updates."""
    places = itertools.count()

    def is_picked(command):
        is_counted = next(iter(command), "") in names and "lease" not in command.get("update", "")
        return is_counted and next(places) == number

    return is_picked


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_no_late_command_undoes_the_next_job(server, mode):
    add(5, server.out, job_id="first")
    for step in itertools.count():
        is_held = nth(step, "aggregate", "getMore", "update", "drop")
        with paused(lambda: add(-1, {mode: server.out}, job_id="late"), server, is_held) as resume:
            if not resume:
                break
            add(5, server.out)
        assert as_dict(server.out.find()) == {None: 5, 1: 5}
        # The target knows its finished jobs by its present UUID.
        assert len(server.docstore.jobs.distinct("uuid")) == 1
        assert add(0, server.out, job_id="first")["counts"]["input"] == 0
        server.docstore.jobs.delete_one({"_id.job": "late"})
    assert step > 6


@pytest.mark.parametrize("step", [0, 1], ids=["staging", "lease"])
def test_no_late_drop_disturbs_a_job_that_is_writing(server, step):
    with (
        paused(lambda: add(1, {"reduce": server.out}), server, nth(step, "drop")) as resume,
        watched(lambda command: "getMore" in command and resume()),
    ):
        add(10, {"reduce": server.out})
    assert as_dict(server.out.find()) == {None: 11, 1: 11}
    assert server.list_collection_names() == ["out"]


def test_a_late_delete_forgets_no_job_of_a_new_target(server):
    add(1, server.out, job_id="old")
    server.out.drop()
    with paused(lambda: add(-1, server.out), server, nth(0, "delete")) as resume:
        assert resume
        add(5, {"reduce": server.out}, job_id="new")
    add(5, {"reduce": server.out}, job_id="new")
    assert as_dict(server.out.find()) == {None: 5, 1: 5}


def test_a_dead_jobs_replace_that_an_index_now_refuses_blocks_no_job(server):
    add(5, server.out)
    with paused(
        lambda: docstore.scan([{}]).map_reduce(lambda this: emit(1, [1]), None, server.out),
        server,
        nth(0, "getMore"),
    ):
        server.out.create_index([("value", "hashed")])
        add(1, {"reduce": server.out})
    assert as_dict(server.out.find()) == {None: 6, 1: 6}


def test_staged_results_that_vanish_do_not_empty_the_target(server):
    def drop_staging(command):
        if "$out" in str(command.get("pipeline")):
            server.drop_collection(command["aggregate"])

    add(5, server.out)
    with watched(drop_staging), pytest.raises(OperationFailure, match="was dropped"):
        add(-1, server.out)
    assert as_dict(server.out.find()) == {None: 5, 1: 5}


STOPPED_JOB = """
    import sys
    uri, mode = sys.argv[1:]
    rows, out = [{"k": None}, {"k": 1}], {mode: docstore.connect(uri).out}
    docstore.scan(rows).map_reduce(lambda this: emit(this.k, -1), None, out, workers=1)
"""
HOLDS = {"replace": "outWaitBeforeTempCollectionRename", "merge": "hangDuringBatchUpdate"}


@pytest.mark.parametrize(
    ("mode", "end"),
    [
        ("replace", signal.SIGKILL),
        ("merge", signal.SIGKILL),
        ("replace", signal.SIGINT),
        ("replace", "socketTimeoutMS=2000"),
        ("merge", "timeoutMS=2000"),
    ],
)
def test_a_running_write_has_ended_before_the_next_job_writes(
    server, database_uri, script, mode, end
):
    """The server holds the write at a point where it has read all of its input."""
    add(5, server.out)
    uri = f"{database_uri}&appName=stopped&{end if isinstance(end, str) else 'w=1'}"
    running = {"appName": "stopped", "ns": {"$regex": f"^{server.name}"}}
    left_running = []

    with fail_point(
        server, HOLDS[mode], nss=server.out.full_name, shouldCheckForInterrupt=True
    ) as met:
        process = script(STOPPED_JOB, uri, mode)
        met()
        if not isinstance(end, str):
            process.send_signal(end)
        assert process.wait()
        assert end == signal.SIGKILL or "may hold some of the results" in process.stderr.read()

        def release(command):
            if "aggregate" in command:
                left_running.extend(server.client.admin.command("currentOp", **running)["inprog"])
                server.client.admin.command("configureFailPoint", HOLDS[mode], mode="off")

        with watched(release):
            add(7, server.out)
    assert (left_running, as_dict(server.out.find())) == ([], {None: 7, 1: 7})


def test_a_write_whose_connection_breaks_is_sent_again(server):
    add(5, server.out)
    with failing(server, "getMore", closeConnection=True) as met:
        add(1, {"reduce": server.out})
        met()
    assert as_dict(server.out.find()) == {None: 6, 1: 6}


def test_a_slow_write_of_the_null_key_gets_more_time(server):
    slow = {"namespace": server.out.full_name, "blockConnection": True, "blockTimeMS": 1200}
    with failing(server, "update", **slow) as met:
        add(1, {"merge": server.out})
        met()
    assert as_dict(server.out.find()) == {None: 1, 1: 1}


def test_an_inline_job_needs_no_primary(server, database_uri):
    with docstore.connect(f"{database_uri}&w=majority") as confirmed:
        confirmed.c.insert_many(numbers(100))
    admin = server.client.admin
    admin.command("replSetStepDown", 600, force=True)
    try:
        options = "replicaSet=rs0&readPreference=secondary&serverSelectionTimeoutMS=10000"
        with docstore.connect(f"{database_uri}&{options}") as secondary:
            for selection in {"query": {"v": {"$gte": 0}}}, {"sort": {"v": 1}}:
                assert all_values(secondary.c, workers=2, **selection) == list(range(100))
    finally:
        with MongoClient(database_uri, directConnection=True) as direct:
            direct.admin.command("replSetFreeze", 0)
            await_primary(direct)


def test_an_incremental_job_starts_afresh_when_the_history_is_gone(server, db):
    def refresh():
        return server.c.map_reduce(by_key, total, db.out, True, incremental=True)

    server.c.insert_many([{"k": 1, "v": 1}, {"k": 1, "v": 2}])
    refresh()
    server.c.delete_one({"v": 1})
    with failing(server, "aggregate", errorCode=286):
        assert "history" in refresh()["afresh"]
    assert as_dict(db.out.find()) == {1: 2}
