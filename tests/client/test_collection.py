"""The embedded database: its file, inserts and cursors."""

import copy
import pickle
import sqlite3
from contextlib import closing

import bson
import pytest
from bson.errors import InvalidBSON, InvalidDocument
from bson.raw_bson import RawBSONDocument
from pymongo.errors import (
    BulkWriteError,
    DocumentTooLarge,
    DuplicateKeyError,
    InvalidName,
    InvalidOperation,
    OperationFailure,
    WriteError,
)

import docstore
from docstore import emit
from tests.support import by_key, numbers, total


def run_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement, parameters)


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


def test_documents_outlive_the_connection(tmp_path):
    path = tmp_path / "my shop?#%.db"
    with docstore.connect(path) as db:
        db.b.insert_many(numbers(3))
        inserted = db.a.insert_one({"x": 1}).inserted_id
    assert [each.name for each in tmp_path.iterdir()] == [path.name]
    with docstore.connect(str(path)) as db:
        assert db.list_collection_names() == ["a", "b"]
        assert db.a.find_one(inserted) == {"_id": inserted, "x": 1}
        assert type(db.b.find_one()) is dict
        db.b.drop()
        assert (db.list_collection_names(), db.b.count_documents({})) == (["a"], 0)


def test_a_temporary_database_is_gone_once_closed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with docstore.connect() as db:
        db.c.insert_one({})
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    with pytest.raises(InvalidOperation, match="closed"):
        db.c.find_one()


def newer_format(path):
    docstore.connect(path).close()
    run_sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("name,price\n" * 99), "not a docstore database.*scan"),
        (lambda path: path.write_text("x"), "not a docstore database"),
        (lambda path: run_sql(path, "CREATE TABLE t (a)"), "not a docstore database"),
        (newer_format, "upgrade docstore"),
    ],
)
def test_a_foreign_file_is_refused_and_untouched(tmp_path, make, message):
    path = tmp_path / "file"
    make(path)
    before = path.read_bytes()
    with pytest.raises(OperationFailure, match=message):
        docstore.connect(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_an_export_that_was_parsed_as_plain_json_is_pointed_to_scan(db):
    with pytest.raises(WriteError, match=r"Extended JSON with docstore\.scan"):
        db.c.insert_one({"_id": {"$oid": "50b59cd75bed76f46522c34e"}})


def test_damaged_bson_is_an_error(tmp_path, how):
    with docstore.connect(tmp_path / "db") as db:
        db.c.insert_many(numbers(3))
        run_sql(tmp_path / "db", "UPDATE documents_1 SET body = ?", b"\xff\0\0\0\x10k\0\0")
        with pytest.raises(InvalidBSON, match="damaged"):
            db.c.map_reduce(by_key, total, **how)


@pytest.mark.parametrize(
    ("document", "error"),
    [
        pytest.param({"s": "x" * 2**24}, DocumentTooLarge, id="over 16 MiB"),
        pytest.param(nested(101), InvalidDocument, id="101 levels"),
        pytest.param({"s": {1}}, InvalidDocument, id="a set"),
        pytest.param(RawBSONDocument(b"\x08\0\0\0\x02a\0\0"), InvalidBSON, id="damaged"),
        pytest.param([1], TypeError, id="not a dict"),
    ],
)
def test_a_bad_document_inserts_nothing(collection, document, error):
    with pytest.raises(error):
        collection.insert_many([{"_id": 1}, document])
    assert collection.count_documents({}) == 0


def test_documents_at_the_limits_work(collection, how):
    large = [{"_id": n, "s": "x" * (2**24 - 22)} for n in range(2)]
    assert len(bson.encode(large[0])) == 2**24
    collection.insert_many([*large, nested(100), *({} for _ in range(4000))])
    results = collection.map_reduce(lambda this: emit(0, len(this.s or "")), total, **how)
    assert results[0]["value"] == 2 * (2**24 - 22)
    assert collection.find_one({"a": {"$exists": True}}, {"_id": 0}) == nested(100)


def test_a_taken_or_illegal_id_is_refused(collection):
    collection.insert_one({"_id": 1})
    with pytest.raises(DuplicateKeyError):
        collection.insert_one({"_id": 1.0})
    with pytest.raises(WriteError, match="array"):
        collection.insert_one({"_id": [1]})


@pytest.mark.parametrize(("ordered", "kept"), [(True, [1]), (False, [1, 2])])
def test_insert_many_keeps_what_a_server_would(collection, ordered, kept):
    with pytest.raises(BulkWriteError) as caught:
        collection.insert_many(({"_id": n} for n in [1, 1, 2]), ordered=ordered)
    assert [error["index"] for error in caught.value.details["writeErrors"]] == [1]
    assert collection.distinct("_id") == kept


def test_insert_many_may_stream_from_its_own_collection(collection):
    collection.insert_many(numbers(5000))
    collection.insert_many(collection.find({}, {"_id": 0}))
    assert (
        collection.count_documents({}) == collection.count_documents({"v": {"$gte": 0}}) == 10_000
    )


def test_insert_many_keeps_its_order_past_what_it_holds_in_memory(collection):
    large = ({"_id": n % 69, "s": "x" * 2**20} for n in range(71))
    with pytest.raises(BulkWriteError) as caught:
        collection.insert_many(large, ordered=False)
    assert [each["index"] for each in caught.value.details["writeErrors"]] == [69, 70]
    assert [each["_id"] for each in collection.find({}, ["_id"])] == list(range(69))


def test_names(db):
    for name in "", "a..b", "a$":
        with pytest.raises(InvalidName):
            db[name]
    assert db.a["b"] == db["a.b"]


def test_a_cursor_behaves_as_pymongos(collection):
    collection.insert_many(numbers(10))
    cursor = collection.find({}, ["v"]).sort([("k", -1), "v"]).skip(1).limit(3)
    assert cursor[1] == {"_id": 8, "v": 8}
    assert next(cursor)["v"] == 5
    with pytest.raises(InvalidOperation):
        cursor.limit(1)
    assert [row["v"] for row in cursor.clone()] == [5, 8, 1]
    assert (len(cursor.to_list()), cursor.alive, list(cursor)) == (2, False, [])
    assert len(list(cursor.rewind())) == 3
    assert [row["v"] for row in collection.find()[2:4]] == [2, 3]
    assert list(collection.find()[2:2]) == []
    with pytest.raises(IndexError):
        collection.find()[10]
    with pytest.raises(OperationFailure, match="did you mean projection"):
        collection.find(projecton={})


def test_a_large_sort_is_stable(collection):
    collection.insert_many({**row, "pad": "x" * 99} for row in numbers(30_000))
    expected = sorted(range(30_000), key=lambda n: -(n % 3))
    assert [row["v"] for row in collection.find().sort("k", -1)] == expected
    assert [row["v"] for row in collection.find().sort("k", -1).limit(5)] == expected[:5]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_cursor_keeps_its_filter_and_its_variables(copied):
    documents = docstore.scan([{"g": 1}, {"g": 2}, {"g": 3}])
    assert list(copied(documents.find({"g": 1}))) == [{"g": 1}]
    cursor = documents.find({"$expr": {"$gt": ["$g", "$$least"]}}, let={"least": 1})
    assert copied(cursor).distinct("g") == [2, 3]


@pytest.mark.parametrize("read", [list, lambda cursor: cursor.to_list(5)], ids=["loop", "to_list"])
def test_a_cursor_that_was_read_to_its_end_is_not_alive(read):
    documents = docstore.scan([{"g": 1}])
    for cursor in documents.find(), documents.aggregate([]):
        assert (cursor.alive, read(cursor), cursor.alive) == (True, [{"g": 1}], False)


@pytest.mark.parametrize("hint", ["comment", "batch_size", "allow_disk_use"])
def test_a_scan_refuses_a_servers_hints(tmp_path, hint):
    (tmp_path / "a.csv").write_text("sku\n# checked\ntea\n")
    with pytest.raises(OperationFailure, match=f"scan has no option '{hint}'"):
        docstore.scan(tmp_path / "a.csv", **{hint: "#"})


def test_a_cursor_never_mixes_a_collection_with_its_replacement(collection):
    collection.insert_many(numbers(20_000))
    cursor = collection.find()
    next(cursor)
    collection.map_reduce(by_key, total, collection)
    with pytest.raises(OperationFailure, match="replaced"):
        list(cursor)
