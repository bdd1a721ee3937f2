"""Kills, rival writers, backups, old formats and files that cannot be written."""

import asyncio
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

import pytest
from pymongo.errors import InvalidOperation, OperationFailure

import docstore
from docstore import emit
from tests import crashing_writer
from tests.forked import FORKS
from tests.store.copies import CHUNK, FORMATS, check_columns, contents, obey_permissions, source_of
from tests.support import as_dict, by_key, numbers, output_of, total

KILLS = int(os.environ.get("KILLS", "20"))  # 10000 makes a long run.


def entries_in(path):
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = file.execute("SELECT name FROM sqlite_master WHERE name LIKE 'entries%'").fetchall()
        return sorted(file.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names)


def check_indexes(db, folder):
    """They hold just what building them afresh gives."""
    db.backup(copy := folder / "copy.db")
    kept = entries_in(copy)
    with docstore.connect(copy) as rebuilt:
        indexes = rebuilt.c.index_information()
        rebuilt.c.drop_indexes()
        for name, index in indexes.items():
            rebuilt.c.create_index(index["key"], name=name)
    assert entries_in(copy) == kept
    assert db.c.count_documents({}) == len(list(db.c.find()))
    copy.unlink()


VISITOR = """
    import time
    while True:
        with docstore.connect("a.db") as db:
            db.c.find_one()
        time.sleep(0.02)
"""


def test_a_kill_at_any_moment_loses_and_tears_nothing(db, tmp_path, script):
    """`db` takes the same steps, but is never killed, and its jobs are never incremental."""
    path, moments, done = tmp_path / "a.db", random.Random(0), 0
    with docstore.connect(path) as victim:
        for each in db, victim:
            each.c.create_index("tags")
            each.wide.insert_many(numbers(CHUNK))
    visitor = script(VISITOR)
    for kills in range(1, KILLS + 1):
        reports, reporting = FORKS.Pipe(duplex=False)
        arguments = (path, done, reporting)
        (writer := FORKS.Process(target=crashing_writer.write_on, args=arguments)).start()
        reporting.close()
        assert reports.recv() == "ready"
        time.sleep(moments.expovariate(1 / 0.04))
        os.killpg(writer.pid, signal.SIGKILL)
        writer.join()
        assert writer.exitcode == -signal.SIGKILL
        acknowledged = done
        with reports, suppress(EOFError):
            while True:
                acknowledged = reports.recv() + 1
        for step in range(done, acknowledged):
            crashing_writer.write(db, step, incremental=False)
        with docstore.connect(path) as victim:
            done, survived = acknowledged, contents(victim)
            if survived != contents(db):  # It may have committed one more, unannounced.
                crashing_writer.write(db, done, incremental=False)
                done += 1
                assert survived == contents(db)
            check_indexes(victim, tmp_path)
            check_columns(victim.wide, ["k", "v"])
            assert source_of(victim.wide) == "columns"
        if kills % 500 == 0:
            print(f"{kills:,} kills in {done:,} steps", flush=True)
    assert visitor.poll() is None


def test_processes_take_turns_while_jobs_run(script, tmp_path):
    source = """
        counters = docstore.connect("a.db").counters
        for _ in range(500):
            counters.update_one({"_id": 1}, {"$inc": {"n": 1}}, upsert=True)
    """
    writers = [script(source) for _ in range(4)]
    with docstore.connect(tmp_path / "a.db") as db:
        db.c.insert_many(numbers(2000))
        while any(each.poll() is None for each in writers):
            db.c.map_reduce(by_key, total, "sums", workers=2)
        assert [output_of(each) for each in writers] == [""] * 4
        assert db.counters.find_one(1)["n"] == 2000


def test_threads_share_a_database(collection):
    def claim(_):
        return collection.find_one_and_update(
            {"_id": 1}, {"$inc": {"n": 1}}, None, None, True, True
        )

    with ThreadPoolExecutor(8) as threads:
        assert sorted(each["n"] for each in threads.map(claim, range(400))) == list(range(1, 401))


@pytest.mark.slow
def test_jobs_and_backups_see_a_constant_total_during_transfers(script, tmp_path, how):
    with docstore.connect(tmp_path / "a.db") as db:
        db.accounts.insert_many({"_id": n, "k": 0, "v": 100} for n in range(3000))
        transfers = script("""
            import random
            db = docstore.connect("a.db")
            while True:
                with db.transaction():
                    for change in -7, 7:
                        account = {"_id": random.randrange(3000)}
                        db.accounts.update_one(account, {"$inc": {"v": change}})
                print(flush=True)
        """)
        transfers.stdout.readline()
        for number in range(5):
            assert as_dict(db.accounts.map_reduce(by_key, total, **how)) == {0: 300_000}
            db.backup(tmp_path / f"{number}.db")
            with docstore.connect(tmp_path / f"{number}.db") as copy:
                assert sum(each["v"] for each in copy.accounts.find()) == 300_000
        assert transfers.poll() is None
        with pytest.raises(OperationFailure, match="name a new file"):
            db.backup(tmp_path / "a.db")


def test_a_transaction_that_raises_writes_nothing(db):
    db.c.insert_one({"_id": 1})

    def attempt():
        with db.transaction():
            db.c.delete_many({})
            db.d.create_index("a")
            assert db.c.find_one(1) is None
            raise KeyError

    with pytest.raises(KeyError):
        attempt()
    assert (db.list_collection_names(), db.c.find_one()) == (["c"], {"_id": 1})


@pytest.mark.parametrize("file", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_every_format_version_opens_whole(file, tmp_path):
    with docstore.connect(shutil.copy(file, tmp_path)) as db:
        assert list(db.orders.find()) == [
            {"_id": n, "k": n % 3, "tags": [f"t{n}", "all"], "at": datetime(2020, 1, 1 + n)}
            for n in range(9)
        ]
        assert len(db.orders.index_information()) == (1 if file.stem == "1" else 3)
        db.orders.create_index("tags")
        assert db.orders.find_one({"tags": "t4"})["_id"] == db.orders.find_one(4)["_id"] == 4
        db.orders.map_reduce(
            lambda this: emit(this.k, 1), total, {"reduce": "counts"}, job_id="first"
        )
        assert as_dict(db.counts.find()) == {0: 3, 1: 3, 2: 3}


@pytest.mark.parametrize("file", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_positions_and_revisions_say_what_has_changed_since(file, tmp_path):
    path = shutil.copy(file, tmp_path)
    with docstore.connect(path) as db, closing(sqlite3.connect(path)) as sql:
        query = "SELECT id, revision FROM collections WHERE name = 'orders'"
        [(number, since)] = sql.execute(query)
        db.orders.update_one({"_id": 2}, {"$set": {"k": 7}})
        db.orders.delete_one({"_id": 8})
        db.orders.insert_one({"_id": 8})
        changed = f"SELECT position FROM documents_{number} WHERE revision > ?"
        assert sql.execute(changed, [since]).fetchall() == [(3,), (10,)]
        assert sql.execute(query).fetchall() == [(number, since + 3)]


def test_a_stored_column_copy_is_still_read(tmp_path):
    with docstore.connect(shutil.copy(FORMATS / "4.db", tmp_path)) as db:
        assert source_of(db.copied) == "columns"
        assert as_dict(db.copied.map_reduce(by_key, total)) == {0: 9, 1: 111, 2: 13}


def test_many_processes_may_create_one_file_at_once(script, tmp_path):
    source = """
        for number in range(20):
            with docstore.connect(f"{number}.db") as db:
                db.c.insert_one({})
    """
    assert [output_of(each) for each in [script(source) for _ in range(4)]] == [""] * 4
    for number in range(20):
        with docstore.connect(tmp_path / f"{number}.db") as db:
            assert db.c.count_documents({}) == 4


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1", "2", "3", "4", "5"])
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o755), (0o644, 0o555)])
def test_a_read_only_file_can_be_read(tmp_path, version, file_mode, folder_mode):
    path = Path(shutil.copy(FORMATS / f"{version}.db", tmp_path))
    path.chmod(file_mode)
    tmp_path.chmod(folder_mode)
    code = "print(len(db.orders.map_reduce(lambda d: emit(d.k, 1), lambda k, v: 0, workers=2)))\n"
    command = ["-m", "docstore", "shell", "--db", path, "--eval", code + "db.orders.deleteMany({})"]
    done = subprocess.run(
        [sys.executable, *command], capture_output=True, text=True, preexec_fn=obey_permissions
    )
    tmp_path.chmod(0o755)
    assert done.stdout == "3\n"
    assert "read-only; allow writing" in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_read_only_folder_gives_the_commits_that_are_still_in_the_log(script, tmp_path):
    source = "import os; (db := docstore.connect('a.db')).c.insert_one({}); os._exit(0)"
    output_of(script(source))
    tmp_path.chmod(0o555)
    command = [sys.executable, "-m", "docstore", "export", "--db", tmp_path / "a.db", "-c", "c"]
    printed = subprocess.check_output(command, preexec_fn=obey_permissions)
    tmp_path.chmod(0o755)
    assert len(printed.splitlines()) == 1


def test_a_read_only_file_that_changes_under_a_job_fails_it(tmp_path):
    path = Path(shutil.copy(FORMATS / "3.db", tmp_path))
    path.chmod(0o444)
    job = "lambda this: os.utime(sys.argv[1]), None"  # As its owner's checkpoint would.
    code = f"import docstore, os, sys; docstore.connect(sys.argv[1]).orders.map_reduce({job})"
    done = subprocess.run(
        [sys.executable, "-c", code, path], capture_output=True, preexec_fn=obey_permissions
    )
    assert b"its owner changed it" in done.stderr


def test_the_log_shrinks_again_after_a_large_write(tmp_path):
    with docstore.connect(tmp_path / "a.db") as db:
        db.c.insert_many({"s": "x" * 2**20} for _ in range(50))
        db.c.insert_one({})
        assert (tmp_path / "a.db-wal").stat().st_size <= 32 * 2**20


def test_documents_are_read_whole_without_sqlites_join(collection, monkeypatch):
    """Before version 3.37, it stops at the first NUL."""
    monkeypatch.setattr("docstore.store.table._JOINS_BLOBS", False)
    collection.insert_many(documents := numbers(5000))
    assert list(collection.find()) == documents


def test_an_old_file_that_becomes_writable_is_brought_up_to_date(tmp_path):
    path = Path(shutil.copy(FORMATS / "2.db", tmp_path))
    path.chmod(0o444)
    code = f"""if True:
        import os, docstore, pymongo.errors
        db = docstore.connect({str(path)!r})
        for _ in range(2):
            try:
                print(db.orders.insert_one({{"k": 9}}).acknowledged)
            except pymongo.errors.OperationFailure as error:
                print("read-only" in str(error))
            os.chmod({str(path)!r}, 0o644)
        print(db.orders.count_documents({{}}))
    """
    printed = subprocess.check_output([sys.executable, "-c", code], preexec_fn=obey_permissions)
    assert printed.split() == [b"True", b"True", b"10"]


@pytest.mark.parametrize("name", ["loop", "x" * 300, "no/folder"])
def test_a_path_that_cannot_be_opened_says_so(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OperationFailure, match="cannot be opened"):
        docstore.connect(tmp_path / name)


def test_a_damaged_file_says_so(tmp_path):
    with docstore.connect(path := tmp_path / "a.db") as db:
        db.c.insert_many(numbers(5000))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + b"\xff" * (len(data) // 2))
    with docstore.connect(path) as db, pytest.raises(OperationFailure, match="damaged"):
        db.c.update_many({}, {"$inc": {"v": 1}})


@pytest.mark.parametrize("block", ["contextlib.nullcontext", "db.transaction"])
def test_writes_after_ctrl_c_are_kept(script, tmp_path, block):
    process = script(f"""
        import contextlib, signal
        db, kept = docstore.connect("a.db"), []
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for number in range(600):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + number % 97 / 1e6)
                for _ in range(1000):
                    with {block}():
                        db.c.update_one({{}}, {{"$set": {{"a": 1}}}})
            except KeyboardInterrupt as error:
                kept = [error]  # As a prompt does.
            db.after.insert_one({{}})
    """)
    output_of(process)
    with docstore.connect(tmp_path / "a.db") as db:
        assert db.after.count_documents({}) == 600


def test_only_its_own_code_joins_a_transaction(tmp_path):
    async def pausing():
        with db.transaction():
            await asyncio.sleep(0)

    async def rival():
        with pytest.raises(InvalidOperation, match="another task"):
            db.c.insert_one({})

    async def both():
        await asyncio.gather(pausing(), rival())

    with docstore.connect(tmp_path / "a.db") as db, docstore.connect(tmp_path / "a.db") as twin:
        asyncio.run(both())
        with db.transaction(), pytest.raises(InvalidOperation, match="same file"):
            twin.c.insert_one({})
        with ExitStack() as stack:
            stack.enter_context(db.transaction())
            db.c.insert_one({})
            assert twin.c.find_one() is None
        assert twin.c.count_documents({}) == 1


def test_an_inserted_generator_may_read_the_collection(collection):
    collection.create_index("a")
    wanted = [*range(500), *range(100)]
    collection.insert_many({"a": [n]} for n in wanted if not collection.count_documents({"a": n}))
    assert collection.count_documents({}) == 500
