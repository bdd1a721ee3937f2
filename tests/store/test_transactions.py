"""Who joins a transaction, who waits for one, and what a fork or a reader sees meanwhile."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from contextvars import copy_context

import pytest
from pymongo.errors import ExecutionTimeout, InvalidOperation, OperationFailure

import docstore
from tests.crashing_writer import begun_in_a_helper
from tests.support import by_key, numbers, output_of, total


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.db"


@pytest.fixture
def db(path):
    with docstore.connect(path) as database:
        yield database


def ids(collection):
    return [each["_id"] for each in collection.find()]


@pytest.mark.parametrize(("error", "kept"), [(ValueError(), []), (None, [1])])
@pytest.mark.parametrize("elsewhere", [False, True], ids=["ended here", "ended in another thread"])
def test_a_transaction_may_begin_in_a_helper(db, error, kept, elsewhere):
    transaction = begun_in_a_helper(db)
    db.c.insert_one({"_id": 1})
    ending = (transaction.__exit__, error and type(error), error, None)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(*ending).result() if elsewhere else ending[0](*ending[1:])
    db.c.insert_one({"_id": 2})
    assert ids(db.c) == [*kept, 2]


def test_an_inner_transaction_can_be_undone_by_itself(db):
    with db.transaction():
        db.c.insert_one({"_id": 1})
        with suppress(StopIteration), db.transaction():
            db.c.insert_one({"_id": 2})
            next(db.nothing.find())
        db.c.insert_one({"_id": 3})
    assert ids(db.c) == [1, 3]


def test_transactions_that_end_out_of_order_commit_nothing(db):
    outer, inner = begun_in_a_helper(db), begun_in_a_helper(db)
    db.c.insert_one({"_id": 1})
    for each in outer, inner:
        with pytest.raises(InvalidOperation, match="another order"):
            each.__exit__(None, None, None)
    db.c.insert_one({"_id": 2})
    assert ids(db.c) == [2]


@asynccontextmanager
async def wrapped(db):
    with db.transaction():
        yield


@pytest.mark.parametrize("is_started_inside", [False, True])
def test_a_task_keeps_its_transaction_across_an_await_and_no_other_joins(db, is_started_inside):
    async def other():
        if is_started_inside:  # It may have been meant to see the transaction's writes.
            with pytest.raises(InvalidOperation, match="another task"):
                db.c.find_one()
        else:
            assert ids(db.c) == []
        with pytest.raises(InvalidOperation, match="another task"):
            db.c.insert_one({"_id": "other"})

    async def main():
        task = None if is_started_inside else asyncio.create_task(other())
        async with wrapped(db):
            db.c.insert_one({"_id": 1})
            await (task or asyncio.create_task(other()))
            db.c.insert_one({"_id": 2})

    asyncio.run(main())
    assert ids(db.c) == [1, 2]


def test_an_event_loop_that_runs_within_a_transaction_is_part_of_it(db):
    async def insert():
        db.c.insert_one({})

    with suppress(KeyError), db.transaction():
        asyncio.run(insert())
        assert db.c.count_documents({}) == 1
        raise KeyError
    assert ids(db.c) == []


def test_a_write_handed_to_a_thread_from_within_a_transaction_fails_at_once(db):
    async def main():
        with db.transaction():
            db.a.insert_one({})
            context = copy_context()
            with pytest.raises(InvalidOperation, match="another thread"):
                await asyncio.to_thread(db.b.insert_one, {"_id": "during"})
        await asyncio.to_thread(context.run, db.b.insert_one, {"_id": "after"})

    asyncio.run(main())
    assert (db.a.count_documents({}), ids(db.b)) == (1, ["after"])


@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_a_function_that_writes_within_its_jobs_transaction_fails_at_once(db, path, how, phase):
    def write(*arguments):
        docstore.connect(path).log.insert_one({})

    job = (write, total) if phase == "map" else (by_key, write)
    with db.transaction(), pytest.raises(docstore.JobError, match="code that began"):
        docstore.scan(numbers(100)).map_reduce(*job, **how)
    docstore.scan(numbers(1)).map_reduce(*job, **how)
    assert db.log.count_documents({}) == 1


def test_a_job_in_a_transaction_never_reads_its_own_functions_writes(db):
    db.c.insert_many(numbers(100))
    with db.transaction(), pytest.raises(InvalidOperation, match="same transaction read it"):
        db.c.map_reduce(lambda this: db.c.delete_one({"_id": 99}) and None, None, workers=1)


def test_a_reduce_cannot_write_to_the_collection_that_it_is_folded_into(db):
    def meddling(key, values):
        if len(values) == 2:
            db.out.update_one({}, {"$set": {"value": 50}})
        return sum(values)

    db.out.insert_one({"_id": 0, "value": 7})
    with pytest.raises(docstore.JobError, match="middle of another write"):
        docstore.scan(numbers(1)).map_reduce(by_key, meddling, {"reduce": db.out}, workers=1)
    assert db.out.find_one() == {"_id": 0, "value": 7}


def test_a_generators_own_writes_outlive_the_insert_that_it_feeds(db):
    def documents():
        yield {"_id": 1}
        db.log.insert_one({"_id": "drawn"})
        raise KeyError

    with pytest.raises(KeyError):
        db.c.insert_many(documents())
    assert (ids(db.c), ids(db.log)) == ([], ["drawn"])


def test_an_insert_stays_whole_when_its_generator_reads_the_collection(db):
    def documents():
        yield {"_id": 1}
        assert ids(db.c) == [1]
        raise KeyError

    with pytest.raises(KeyError):
        db.c.insert_many(documents())
    assert ids(db.c) == []


def test_a_generator_may_yield_from_within_a_transaction(db):
    def unseen():
        with db.transaction():
            yield from ({"_id": each} for each in "aabb" if not db.c.find_one(each))

    def regretted():
        with suppress(KeyError), db.transaction():
            yield {"_id": "c"}
            db.c.find_one()
            raise KeyError

    assert db.c.insert_many(unseen()).inserted_ids == ids(db.c) == ["a", "b"]
    with pytest.raises(InvalidOperation, match="undid a transaction"):
        db.c.insert_many(regretted())
    abandoned = unseen()
    db.c.drop()
    db.c.insert_one(next(abandoned))
    with pytest.warns(RuntimeWarning, match="was undone"):
        abandoned.close()


def test_a_signal_handlers_write_is_kept_or_refused(script):
    process = script("""
        import contextlib, signal, pymongo.errors
        db, acknowledged = docstore.connect("a.db", timeout=10), 0

        def leave_a_note(*_):
            global acknowledged
            with contextlib.suppress(pymongo.errors.InvalidOperation):
                acknowledged += db.notes.insert_one({}).acknowledged
            raise SystemExit

        signal.signal(signal.SIGALRM, leave_a_note)
        for number in range(300):
            with contextlib.suppress(SystemExit):
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + number / 1e5)
                while True:
                    db.c.insert_many({} for _ in range(20))
        print(acknowledged - db.notes.count_documents({}), db.c.count_documents({}) % 20)
    """)
    assert output_of(process) == "0 0"


HOLDER = """
    import time
    with docstore.connect("a.db").transaction():
        print("holding", flush=True)
        time.sleep(60)
"""


def test_a_timeout_names_the_process_that_holds_the_file(db, path, script):
    holder = script(HOLDER)
    holder.stdout.readline()
    with docstore.connect(path, timeout=0.2) as impatient:
        assert impatient.c.find_one() is None
        with pytest.raises(ExecutionTimeout, match=rf"process {holder.pid} \('script_0.py'\)"):
            impatient.c.insert_one({})
        holder.kill()
        holder.wait()
        impatient.c.insert_one({})


def test_a_timeout_also_covers_a_thread_and_another_program(path):
    with docstore.connect(path, timeout=0) as db, ThreadPoolExecutor(1) as threads:
        with db.transaction(), pytest.raises(ExecutionTimeout, match="thread 'MainThread'"):
            threads.submit(db.c.insert_one, {}).result()
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(ExecutionTimeout, match="another program"):
                db.c.insert_one({})
        db.c.insert_one({})


@pytest.mark.parametrize("timeout", [-1, "5", True, float("nan")])
def test_a_timeout_is_a_number_of_seconds(timeout):
    with pytest.raises(OperationFailure, match="number of seconds"):
        docstore.connect(timeout=timeout)


def test_a_long_wait_says_who_holds_the_file_and_goes_on(db, script):
    with db.transaction():
        waiter = script("""
            from docstore.store import sqlite_file
            sqlite_file._LONG_SECONDS /= 20
            docstore.connect("a.db").c.insert_one({})
        """)
        assert "script_0.py:6: LongWaitWarning: still waiting" in waiter.stderr.readline()
    assert (waiter.wait(), db.c.count_documents({})) == (0, 1)


def test_a_writer_that_never_pauses_lets_another_in(path, script):
    busy = script("""
        import time
        db = docstore.connect("a.db")
        while True:
            with db.transaction():
                print(flush=True)
                time.sleep(0.1)
    """)
    busy.stdout.readline()
    with docstore.connect(path, timeout=10) as db:
        for _ in range(10):
            db.c.insert_one({})
    assert busy.poll() is None


@pytest.mark.parametrize("handle", ["db", "docstore.connect('a.db')"])
@pytest.mark.parametrize("beside", ["None", "threading.Thread(target=write_on).start()"])
def test_a_forked_child_keeps_its_writes_once_its_parent_has_closed(script, handle, beside):
    process = script(f"""
        import contextlib, multiprocessing, threading, pymongo.errors
        forking = multiprocessing.get_context("fork")
        has_written, has_closed = forking.Event(), forking.Event()

        def write_on():
            with contextlib.suppress(pymongo.errors.InvalidOperation):
                while True:
                    db.other.insert_one({{}})

        def child():
            own = {handle}
            own.c.insert_one({{}})
            has_written.set()
            has_closed.wait()
            own.c.insert_many({{}} for _ in range(100))

        with docstore.connect("a.db") as db:
            db.c.insert_one({{}})
            cursor = db.c.find()
            next(cursor)
            {beside}
            (process := forking.Process(target=child)).start()
            assert has_written.wait(20)
        has_closed.set()
        process.join()
        print(docstore.connect("a.db").c.count_documents({{}}))
    """)
    assert output_of(process) == "102"


def test_a_daemon_may_close_the_descriptors_that_it_inherited(script):
    process = script("""
        import os
        db = docstore.connect("a.db")
        db.c.insert_one({})
        if os.fork() == 0:
            os.closerange(3, 100)
            db.c.find_one()
            db.c.insert_one({})
            os._exit(0)
        os.wait()
        db.close()
        print(docstore.connect("a.db").c.count_documents({}))
    """)
    assert output_of(process) == "2"


def test_an_inserted_generator_may_fork_readers(script):
    process = script("""
        import multiprocessing
        db = docstore.connect("a.db")
        db.names.insert_many({"_id": n} for n in range(4))

        def look_up(n):
            return docstore.connect("a.db").names.find_one(n)

        def documents():
            with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
                yield from pool.imap(look_up, range(4))

        print(db.c.insert_many(documents()).inserted_ids)
    """)
    assert output_of(process) == "[0, 1, 2, 3]"


def test_a_child_forked_within_a_transaction_is_refused_and_harms_nothing(script):
    process = script("""
        import os, sys, pymongo.errors
        db = docstore.connect("a.db")
        with db.transaction():
            db.c.insert_many({"pad": "x" * 10_000} for _ in range(3000))  # More than is cached.
            if os.fork() == 0:
                for use in db.c.find_one, lambda: docstore.connect("a.db"):
                    try:
                        use()
                    except pymongo.errors.InvalidOperation as error:
                        print("spawn" in str(error))
                docstore.connect("b.db").c.insert_one({})
                sys.exit()
            assert os.wait()[1] == 0
        db.close()
        print(len(list(docstore.connect("a.db").c.find())))
    """)
    assert output_of(process).split() == ["True", "True", "3000"]


@pytest.mark.parametrize("action", ["unlink", "replace"])
def test_a_write_to_a_file_that_has_lost_its_name_is_not_acknowledged(db, path, tmp_path, action):
    db.c.insert_one({})
    db.backup(tmp_path / "copy.db")
    path.unlink() if action == "unlink" else (tmp_path / "copy.db").replace(path)
    with pytest.raises(OperationFailure, match="deleted, moved or replaced"):
        db.c.insert_one({})


def padded(order):
    return ({"_id": n, "pad": "x" * 500} for n in order)


def test_a_cursor_never_meets_a_document_twice(db):
    db.c.insert_many(padded(range(2000)))
    cursor = db.c.find()
    seen = [next(cursor)["_id"]]
    db.c.delete_many({})
    db.c.insert_many(padded(reversed(range(2000))))
    seen += [each["_id"] for each in cursor]
    assert seen == list(range(len(seen)))


def test_a_cursor_ends_with_the_transaction_whose_rollback_took_its_documents(db):
    db.c.create_index("a")
    with suppress(KeyError), db.transaction():
        db.c.insert_many(padded(range(2000)))
        next(cursor := db.c.find())
        raise KeyError
    db.c.insert_many(padded(reversed(range(2000))))
    with pytest.raises(OperationFailure, match="rolled back"):
        list(cursor)


@contextmanager
def repeated_meanwhile(action):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            action()

    with ThreadPoolExecutor(1) as threads, ExitStack() as ending:
        ending.callback(threads.submit(repeat).result)
        ending.callback(stop.set)
        yield


ADD_B = {"$set": {"v": {"$add": ["$v", {"$sum": "$b.v"}]}}}
BY_ID = {"from": "b", "localField": "_id", "foreignField": "_id", "as": "b"}
GRAPH = {"from": "b", "startWith": "$_id", "connectFromField": "x", "connectToField": "_id"}
JOINS = {
    "$unionWith": [{"$unionWith": "b"}],
    "$lookup": [{"$lookup": BY_ID}, ADD_B],
    "$graphLookup": [{"$graphLookup": {**GRAPH, "as": "b"}}, ADD_B],
    "after a sort": [{"$sort": {"_id": 1}}, {"$limit": 999}, {"$unionWith": "b"}],
    "nested": [
        {"$facet": {"all": [{"$unionWith": {"coll": "none", "pipeline": [{"$unionWith": "b"}]}}]}},
        {"$unwind": "$all"},
        {"$replaceWith": "$all"},
    ],
}


@pytest.fixture
def transfers(db):
    def transfer():
        with db.transaction():
            db.a.update_one({"_id": 0}, {"$inc": {"v": -1}})
            db.b.update_one({}, {"$inc": {"v": 1}})

    db.a.insert_many({"_id": n, "k": 0, "v": 1} for n in range(300))
    db.b.insert_one({"_id": 0, "k": 0, "v": 0})
    with repeated_meanwhile(transfer):
        yield


@pytest.mark.parametrize("join", JOINS)
def test_a_pipeline_reads_every_collection_at_one_moment(db, transfers, join):
    pipeline = [*JOINS[join], {"$group": {"_id": 0, "total": {"$sum": "$v"}}}]
    assert {next(db.a.aggregate(pipeline))["total"] for _ in range(8)} == {300}


def test_a_job_reads_one_moment_through_two_handles_on_a_file(db, path, transfers):
    with docstore.connect(path) as twin:
        inputs = [(db.a, by_key), (twin.b, by_key)]
        assert {docstore.map_reduce(inputs, total)[0]["value"] for _ in range(30)} == {300}


def test_distinct_reads_one_moment(db):
    def advance():
        db.c.update_many({"_id": {"$in": [0, 1999]}}, {"$inc": {"round": 1}})

    db.c.insert_many(padded(range(2000)))
    advance()
    with repeated_meanwhile(advance):
        assert {len(db.c.distinct("round")) for _ in range(20)} == {1}


def test_an_export_is_one_moment(db, path):
    db.a.insert_many({"_id": n, "v": 1, "pad": "x" * 300} for n in range(5000))
    command = [sys.executable, "-m", "docstore", "export", "--db", path, "-c", "a"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        first = export.stdout.readline()
        with db.transaction():
            db.a.update_one({"_id": 0}, {"$inc": {"v": -100}})
            db.a.update_one({"_id": 4999}, {"$inc": {"v": 100}})
        assert sum(json.loads(line)["v"] for line in [first, *export.stdout]) == 5000
