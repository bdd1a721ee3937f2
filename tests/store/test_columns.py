"""The column copy never changes an answer, whatever is written, and however it is damaged."""

import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing, suppress

import bson
import pytest
from pymongo.errors import BulkWriteError, WriteError

import docstore
from docstore import JobError, emit
from tests.store.copies import CHUNK, FORMATS, check_columns, obey_permissions, projected, source_of
from tests.support import as_dict, by_key, numbers, output_of, total

pytestmark = pytest.mark.filterwarnings("ignore::docstore.MissingFieldWarning")

COUNT = 2 * CHUNK + 100


def varied(count=COUNT):
    """Fields come and go, and change their order and their type."""
    for n in range(count):
        values = [n, str(n), None, [n, {"x": 1}], {"x": n}, n / 2, bson.MinKey(), bson.Regex("a")]
        fields = [("k", n % 5), ("v", n), ("a", values[n % 8]), ("b", n % 2 == 0), ("pad", "x")]
        fields += [("rare", n)] * (n % 1000 == 0)
        yield {"_id": n, **dict(fields[:: -1 if n % 7 == 0 else 1][: 6 - n % 3])}


def answers(collection, **how):
    def job(this):
        emit(this.get("k"), this.get("v", 0))

    return [
        collection.map_reduce(job, total, **how),
        collection.map_reduce(job, total, query={"b": True}, compile=False),
        list(collection.aggregate([{"$group": {"_id": "$k", "last": {"$last": "$a"}}}])),
        collection.count_documents({"a.x": {"$gte": 1}}),
        collection.count_documents({"nowhere": None}),
        collection.distinct("rare"),
    ]


def check(collection, **how):
    """A list has no columns, and `find` reads the rows."""
    assert source_of(collection) == "columns"
    check_columns(collection, ["v", "a", "k", "rare"])
    assert answers(collection, **how) == answers(docstore.scan(list(collection.find())))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with docstore.connect(path := tmp_path_factory.mktemp("columns") / "a.db") as db:
        db.c.insert_many(varied())
        db.c.update_many({"_id": {"$in": [3, 4, 5, CHUNK + 3]}}, {"$set": {"v": -1}})
        db.c.delete_one({"_id": 6})
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path)


@pytest.fixture
def db(path):
    with docstore.connect(path) as database:
        yield database


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as file:
        file.create_function("flipped", 1, lambda data: data[:-9] + b"\xa5" + data[-8:])
        file.executescript(script)


def stored(path, expression):
    with closing(sqlite3.connect(path)) as file:
        return file.execute(f"SELECT {expression}").fetchone()[0]


def test_every_way_to_run_reads_the_same(collection, how):
    check(collection, **how)


def every(step):
    return {"_id": {"$mod": [step, 0]}}


def change_twice(c):
    for _ in range(2):
        c.update_many(every(100), {"$inc": {"v": 1}})
    c.delete_many(every(300))


def change_one_at_a_time(c):
    for n in range(300):
        c.update_one({"_id": n}, {"$inc": {"v": 1}})


def roll_back(c):
    with suppress(KeyError), c.database.transaction():
        c.update_many(every(3), {"$set": {"v": 0}})
        c.insert_many({"v": 1} for _ in range(CHUNK))
        check(c)
        raise KeyError
    c.insert_many({"v": 2} for _ in range(CHUNK))


def roll_back_a_savepoint(c):
    with c.database.transaction():
        c.update_many(every(100), {"$set": {"v": 0}})
        with suppress(KeyError), c.database.transaction():
            c.update_many(every(70), {"$set": {"v": 1}})
            c.delete_many({"_id": {"$lt": 500}})
            raise KeyError
        c.update_many(every(90), {"$set": {"v": 2}})


def fail_halfway(c):
    with pytest.raises(WriteError):
        c.update_many({"_id": {"$gte": 16}}, {"$inc": {"a": 1}})
    with pytest.raises(BulkWriteError):
        c.insert_many({"_id": -n, "v": 1} for n in [*range(1, CHUNK), 1, CHUNK])


def rename_over_it(c):
    c.database.d.insert_many(numbers(CHUNK))
    c.database.d.rename("c", dropTarget=True)


def drop_and_fill(c):
    c.drop()
    c.insert_many(numbers(CHUNK))


WRITES = {
    "insert": lambda c: c.insert_many({"v": n, "k": 9} for n in range(CHUNK)),
    "update a few": lambda c: c.update_many(every(100), {"$set": {"rare": 1}, "$unset": {"k": 1}}),
    "update many": lambda c: c.update_many(every(3), {"$rename": {"a": "rare"}}),
    "grow": lambda c: c.update_many(every(1000), {"$set": {"a": "x" * 5000}}),
    "replace": lambda c: c.replace_one({"_id": CHUNK - 1}, {"a": 1, "v": 2, "k": 3}),
    "delete a few": lambda c: c.delete_many(every(100)),
    "delete a chunk": lambda c: c.delete_many({"_id": {"$lt": CHUNK + 9}}),
    "replaced output": lambda c: c.aggregate([{"$set": {"v": 1}}, {"$out": "c"}]),
    "merged output": lambda c: c.aggregate(
        [{"$match": every(50)}, {"$project": {"v": "$_id", "rare": "new"}}, {"$merge": "c"}]
    ),
}
STEPS = change_twice, change_one_at_a_time, roll_back, roll_back_a_savepoint, fail_halfway
WRITES |= {each.__name__: each for each in (*STEPS, rename_over_it, drop_and_fill)}


@pytest.mark.parametrize("write", WRITES)
def test_columns_follow_a_write(collection, write):
    WRITES[write](collection)
    check(collection)


@pytest.mark.parametrize("empty", [lambda c: c.drop(), lambda c: c.delete_many({})])
def test_the_copy_goes_with_its_documents(collection, path, empty):
    empty(collection)
    assert stored(path, "(SELECT count(*) FROM chunks) + (SELECT count(*) FROM columns)") == 0


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("number", [5, 7, CHUNK + 9])
def test_an_error_names_the_whole_document(collection, number, compile):
    def job(this):
        emit(1, 1 // (this._id - number))

    with pytest.raises(JobError) as raised:
        collection.map_reduce(job, total, query={"_id": {"$gt": 1}}, compile=compile)
    assert raised.value.document == collection.find_one(number)


@pytest.mark.parametrize(
    "job",
    [
        lambda this: emit(len(this), 1),
        lambda this: emit(" ".join(name for name in this), 1),
        lambda this: [emit(name, 1) for name in this],
        lambda this: emit("rare" in this, 1),
        lambda this: emit(1, 1),
    ],
)
def test_a_job_on_the_names_of_fields_sees_them_all(collection, job):
    rows = docstore.scan(list(collection.find()))
    assert collection.map_reduce(job, total) == rows.map_reduce(job, total)


DAMAGE = [
    "UPDATE {table} SET {blob} = flipped({blob})",
    "UPDATE {table} SET {blob} = substr({blob}, 1, length({blob}) - 5)",
    "UPDATE {table} SET {blob} = NULL",
    "UPDATE {table} SET {blob} = 7",
    "UPDATE {table} SET {blob} = CAST({blob} AS TEXT)",
    "UPDATE {table} SET {blob} = (SELECT {blob} FROM {table} AS other"
    " WHERE other.rowid > {table}.rowid ORDER BY other.rowid)",
    "DELETE FROM {table}",
]
PARTS = {
    "columns": ("columns", "data", "name != 'k'"),
    "chunks": ("chunks", "contents", "id % 256 = 255"),
    "a log": ("chunks", "contents", "id % 256 = 1"),
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_what_is_damaged_is_read_from_the_rows(path, damage, part):
    table, blob, which = PARTS[part]
    assert stored(path, f"count(*) FROM {table} WHERE {which}")
    run_sql(path, f"{damage.format(table=table, blob=blob)} WHERE {which}")
    with docstore.connect(path) as db:
        check_columns(db.c, ["v", "k"])
        db.c.update_one({"_id": 9}, {"$set": {"v": -9}})
        check_columns(db.c, ["v", "k"])


def test_a_chunk_that_takes_anothers_id_is_not_believed(path):
    run_sql(
        path,
        """UPDATE chunks SET id = -id; UPDATE chunks SET id = (-id | 256) - (-id & 256);
        UPDATE columns SET chunk = -chunk;
        UPDATE columns SET chunk = (-chunk | 256) - (-chunk & 256)""",
    )
    with docstore.connect(path) as db:
        check_columns(db.c, ["v", "k"])


def test_a_scan_of_columns_reads_no_rows(path):
    """Not even those that have changed. It also shows that `check_columns` reads the copy."""
    with docstore.connect(path) as db:
        expected = db.c.distinct("v"), projected(db.c, {"v": 1})
        run_sql(path, f"UPDATE documents_1 SET body = x'00' WHERE position <= {2 * CHUNK}")
        assert (db.c.distinct("v"), projected(db.c, {"v": 1})) == expected


@pytest.fixture(params=[1, 2, 3])
def old_file(request, tmp_path):
    """A file of an earlier format, whose `counts` has been filled as its release would."""
    path = tmp_path / "old.db"
    shutil.copy(FORMATS / f"{request.param}.db", path)
    rows = [(b"%d" % each["_id"], bson.encode(each)) for each in numbers(COUNT)]
    with closing(sqlite3.connect(path)) as file, file:
        [(number,)] = file.execute("SELECT id FROM collections WHERE name = 'counts'")
        file.execute(f"DELETE FROM documents_{number}")
        file.executemany(f"INSERT INTO documents_{number} (key, body) VALUES (?, ?)", rows)
        totals = f"count = {COUNT}, size = {sum(len(body) for _, body in rows)}"
        totals += f", last_position = {COUNT}" * (request.param >= 3)
        file.execute(f"UPDATE collections SET {totals} WHERE id = {number}")
    return path


SUMS = {key: sum(range(key, COUNT, 3)) for key in range(3)}


def test_an_old_file_gains_the_copy_as_it_opens(old_file):
    with docstore.connect(old_file) as db:
        assert source_of(db.counts) == "columns"
        assert as_dict(db.counts.map_reduce(by_key, total)) == SUMS


def test_a_read_only_old_file_gives_the_same_answers(old_file):
    old_file.chmod(0o444)
    code = f"""if True:
        import docstore
        from tests.support import as_dict, by_key, total
        print(as_dict(docstore.connect({str(old_file)!r}).counts.map_reduce(by_key, total)))
    """
    command, root = [sys.executable, "-c", code], FORMATS.parents[1]
    printed = subprocess.check_output(command, text=True, cwd=root, preexec_fn=obey_permissions)
    assert printed == f"{SUMS}\n"
    assert stored(old_file, "* FROM pragma_user_version") < 4


def test_opening_does_not_wait_for_a_writer_and_later_writes_make_the_copy(old_file):
    with closing(sqlite3.connect(old_file)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        db = docstore.connect(old_file, timeout=5)
        assert source_of(db.counts) == "rows"
        assert as_dict(db.counts.map_reduce(by_key, total)) == SUMS
    with db:
        db.counts.insert_one({"k": 0, "v": 0})
        db.counts.insert_one({"k": 0, "v": 0})
        assert source_of(db.counts) == "columns"
        assert as_dict(db.counts.map_reduce(by_key, total)) == SUMS


def test_a_file_opens_when_there_is_no_room_for_the_copy(old_file, script):
    process = script(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        print(docstore.connect({str(old_file)!r}).counts.count_documents({{"k": {{"$gte": 0}}}}))
    """)
    assert output_of(process) == str(COUNT)
    assert stored(old_file, "count(*) FROM columns") == 0


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param(lambda n: {f"f{n}_{m}": 1 for m in range(25)}, id="names that never repeat"),
        pytest.param(lambda n: {f"f{m}": 1 for m in range(100_000 * (n == 0))}, id="a wide one"),
        pytest.param(lambda n: {"f0": "x" * 15_000_000 * (n == 0)}, id="a large field"),
        pytest.param(lambda n: {"f" * 1000: n}, id="a long name"),
    ],
)
def test_odd_documents_keep_the_copy_small(tmp_path, fields):
    documents = [each | fields(each["_id"]) for each in numbers(CHUNK)]
    with docstore.connect(path := tmp_path / "odd.db") as db:
        db.c.insert_many(documents)
        assert stored(path, "total(length(data)) FROM columns") < 100_000
        assert stored(path, "total(length(contents)) FROM chunks") < 10_000
        tracemalloc.start()
        assert as_dict(db.c.map_reduce(by_key, total)).keys() == {0, 1, 2}
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert source_of(db.c) == "columns"
        assert peak < 10_000_000
        last = [*documents[0]][-1]
        having = db.c.count_documents({last: {"$exists": True}})
        assert having == sum(last in each for each in documents)


def test_the_first_job_after_an_import_reads_columns(tmp_path):
    (dump := tmp_path / "c.bson").write_bytes(b"".join(map(bson.encode, numbers(COUNT))))
    command = ["-m", "docstore", "import", "--db", path := tmp_path / "new.db", dump]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    assert stored(path, "count(*) FROM chunks") == 2
    with docstore.connect(path) as db:
        assert source_of(db.c) == "columns"


@pytest.mark.parametrize("ids", [["", "a", "é\0𝄞", "long" * 9], ["a", 1, None, {"a": "b"}]])
def test_each_stored_result_is_found_by_its_id(db, ids):
    db.d.insert_many({"k": each, "v": 1} for each in ids)
    db.d.map_reduce(by_key, total, "sums")
    assert [db.sums.find_one({"_id": each})["_id"] for each in ids] == ids
