"""What applications ask of PyMongo's client, answered alike by a folder and by a server."""

import copy
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from uuid import UUID

import pymongo
import pytest
from bson import Binary, CodecOptions, DBRef
from bson.codec_options import TypeRegistry
from bson.raw_bson import RawBSONDocument
from pymongo import ReadPreference, UpdateOne, WriteConcern
from pymongo.errors import (
    CollectionInvalid,
    ConfigurationError,
    DuplicateKeyError,
    ExecutionTimeout,
    InvalidName,
    InvalidOperation,
    OperationFailure,
)

import docstore
from docstore import emit

DAY, ID = datetime(2020, 1, 1, tzinfo=UTC), UUID(int=5)


@pytest.fixture(params=["folder", "server"])
def shop(request, tmp_path):
    """Opens a database through a client with some options."""
    is_a_folder, clients = request.param == "folder", []
    host = str(tmp_path) if is_a_folder else request.getfixturevalue("database_uri")

    def opened(**options):
        clients.append(docstore.MongoClient(host, **options))
        return clients[-1].get_default_database("shop")

    yield opened
    for client in clients:
        client.close()


def test_a_folder_keeps_a_file_for_each_database(tmp_path):
    with docstore.MongoClient(tmp_path / "new" / "data") as client:
        assert client.admin.command("ping") == {"ok": 1.0}
        for name in "shop", "trial":
            client[name].c.insert_one({"_id": name})
        assert client.unwritten.c.find_one() is None
        client.shop.c.map_reduce(lambda this: emit(1, 1), None, {"replace": "out", "db": "trial"})
        client.drop_database("shop")
        client.drop_database("never")
    with docstore.MongoClient(f"{tmp_path}/new/data") as client:
        assert client.list_database_names() == ["trial"]
        with pytest.raises(OperationFailure, match="differs only in case"):
            client.Trial.c.find_one()
    with docstore.connect(tmp_path / "new/data/trial.db") as db:
        assert db.client[db.name].list_collection_names() == ["c", "out"]
        assert db.c.codec_options.tz_aware is False


@pytest.mark.parametrize("name", ["", "..", "../a", "/a", "a\\b", "a.b", "a\0", "C:a", "a" * 64])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(InvalidName):
        docstore.MongoClient(tmp_path)[name]


@pytest.mark.parametrize(
    "arguments",
    [["localhost"], ["db.example.com:27017"], ["db:1/shop"], [["a", "b"]], [None, 1], ["u:p@db/x"]],
)
def test_a_bare_host_name_is_refused(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigurationError, match=r"mongodb://.*\./") as refused:
        docstore.MongoClient(*arguments)
    assert "u:p" not in str(refused.value)
    assert not list(tmp_path.iterdir())


def test_only_what_one_file_meets_is_accepted():
    client = docstore.MongoClient(w="majority", readPreference="nearest", maxPoolSize=5)
    assert client.a.b.write_concern == WriteConcern("majority")
    assert client.a.b.with_options(None, ReadPreference.PRIMARY).read_preference.name == "Primary"
    for options in {"w": 2}, {"password": "secret"}, {"colour": 1}:
        with pytest.raises(ConfigurationError):
            docstore.MongoClient(**options)


def test_a_name_that_we_lack_is_never_a_collection(db):
    ours = {
        pymongo.MongoClient: db.client,
        pymongo.database.Database: db,
        pymongo.collection.Collection: db.c,
        pymongo.cursor.Cursor: db.c.find(),
    }
    lacking = []
    for theirs, own in ours.items():
        for name in set(dir(theirs)) - set(dir(own)):
            if name[0] != "_":
                with pytest.raises(OperationFailure, match=f"does not support PyMongo's .*{name}"):
                    getattr(own, name)
                lacking.append(name)
    assert "watch" in lacking
    assert not hasattr(db.c, "watch")
    with pytest.raises(TypeError, match="removed in PyMongo 4; use delete_many"):
        db.c.remove({})


def test_codec_options_apply_to_every_call(shop):
    c = shop(tz_aware=True, uuidRepresentation="standard", document_class=OrderedDict).c
    assert c.insert_many([{"_id": ID, "at": DAY}]).inserted_ids == [ID]
    c.bulk_write([UpdateOne({"_id": ID}, {"$set": {"to": {"id": ID}}})])
    whole = OrderedDict(_id=ID, at=DAY, to=OrderedDict(id=ID))
    found = [
        c.find_one(ID),
        c.find({"to.id": {"$in": [ID]}})[0],
        c.find_one_and_update({"_id": ID}, {"$set": {"at": DAY}}),
        next(c.aggregate([{"$match": {"_id": ID}}])),
    ]
    assert [(each, type(each["to"])) for each in found] == [(whole, OrderedDict)] * 4
    assert c.distinct("at", {"_id": ID}) == [DAY]
    results = c.map_reduce(lambda this: emit(this.at, (this._id, {1})), None, query={"_id": ID})
    assert results == [{"_id": DAY, "value": (ID, {1})}]
    assert c.update_one({"_id": UUID(int=6)}, {"$set": {"n": 1}}, True).upserted_id == UUID(int=6)
    assert shop().c.find_one()["_id"] == Binary.from_uuid(ID)
    assert c.delete_one({"_id": ID}).deleted_count == 1


def test_the_users_own_types_and_raw_documents(shop):
    registry = TypeRegistry(fallback_encoder=float)
    c = shop().get_collection("c", CodecOptions(RawBSONDocument, type_registry=registry))
    c.insert_one({"_id": 1, "share": Fraction(1, 2)})
    found = c.find_one({"share": Fraction(1, 2)})
    assert (type(found), dict(found)) == (RawBSONDocument, {"_id": 1, "share": 0.5})


def test_a_transaction_takes_in_only_its_sessions_calls(shop):
    db = shop()
    db.c.insert_one({"_id": 1})
    with db.client.start_session() as session, ThreadPoolExecutor(1) as elsewhere:
        with session.start_transaction():
            db.c.insert_one({"_id": 2}, session=session)
            elsewhere.submit(db.c.insert_one, {"_id": 3}, session=session).result()
            inside, outside = db.c.find(session=session), db.c.find()
            assert [next(inside), *outside, *inside] == [{"_id": n} for n in (1, 1, 2, 3)]
        session.start_transaction()
        db.c.delete_many({}, session=session)
        session.abort_transaction()
        with pytest.raises(ZeroDivisionError):
            session.with_transaction(lambda own: db.c.delete_many({}, session=own) and 1 / 0)
        session.start_transaction()
        db.c.delete_one({"_id": 1}, session=session)
    assert db.c.distinct("_id") == [1, 2, 3]
    with pytest.raises(InvalidOperation):
        db.c.insert_one({}, session=session)


def test_a_failed_write_ends_the_transaction(shop):
    db = shop()
    db.c.insert_one({"_id": 1})
    with db.client.start_session() as session:
        session.start_transaction()
        db.c.insert_one({"_id": 2}, session=session)
        with pytest.raises(DuplicateKeyError):
            db.c.insert_one({"_id": 1}, session=session)
        with pytest.raises(OperationFailure) as failure:
            session.commit_transaction()
    assert (failure.value.code, db.c.distinct("_id")) == (251, [1])


def test_what_a_file_cannot_do_in_a_transaction_is_refused():
    client = docstore.MongoClient()
    with client.start_session() as session, session.start_transaction():
        client.a.c.insert_one({"_id": 1}, session=session)
        with pytest.raises(OperationFailure, match="holds one database"):
            client.b.c.insert_one({}, session=session)
        with pytest.raises(InvalidOperation, match="pass its session="):
            client.a.c.insert_one({})
    assert client.a.c.distinct("_id") == [1]


def test_collections_references_and_commands(shop):
    db = shop()
    assert db.create_collection("crates").name in db.list_collection_names()
    with pytest.raises(CollectionInvalid):
        db.create_collection("crates")
    db.crates.insert_many([{"_id": 1, "kg": 5}, {"_id": 2, "kg": 7}])
    assert db.dereference(DBRef("crates", 2)) == {"_id": 2, "kg": 7}
    assert db.command("count", "crates", query={"kg": 5})["n"] == 1
    assert db.command({"distinct": "crates", "key": "kg"})["values"] == [5, 7]
    statistics = db.command("collstats", "crates")
    assert [statistics[each] for each in ("count", "size", "nindexes")] == [2, 44, 1]
    assert db.command("dbStats")["objects"] == 2
    assert db.client.server_info()["versionArray"][:2] == [8, 0]
    assert db.command("nonsense", check=False)["code"] == 59


def test_a_hint_gives_its_indexs_order(shop):
    c = shop().c
    assert list(c.find(hint="none_yet")) == []
    c.insert_many([{"_id": 1, "n": 1}, {"_id": 2, "n": 3}, {"_id": 0, "n": 2}])
    c.create_index([("n", -1)])
    assert [each["n"] for each in c.find().hint([("n", -1)])] == [3, 2, 1]
    assert c.find_one(hint="_id_")["_id"] == 0
    assert c.count_documents({}, hint="n_-1", maxTimeMS=60_000) == 3
    for call in c.find_one, c.count_documents, c.delete_many:
        with pytest.raises(OperationFailure) as failure:
            call({}, hint="m_1")
        assert failure.value.code == 2


def test_a_time_limit_stops_a_search(collection):
    collection.insert_many({"_id": n, "pad": "x" * 500} for n in range(2000))
    slow = {"$expr": {"$lt": [{"$size": {"$range": [0, {"$add": ["$_id", 20_000]}]}}, 0]}}
    for call in (
        lambda: list(collection.find(slow).max_time_ms(1)),
        lambda: collection.count_documents(slow, maxTimeMS=1),
        lambda: collection.aggregate([{"$match": slow}], maxTimeMS=1),
        lambda: collection.find_one_and_delete(slow, maxTimeMS=1),
    ):
        with pytest.raises(ExecutionTimeout) as failure:
            call()
        assert failure.value.code == 50


def test_a_ttl_index_removes_only_what_has_expired(tmp_path):
    now = datetime.now(UTC)
    old, kept = now - timedelta(hours=2), [now, None, "2000-01-01", 0, [now]]
    with docstore.connect(tmp_path / "a.db") as db:
        db.c.insert_many({"at": at, "mortal": True} for at in [old, [now, old], *kept])
        db.c.insert_one({"at": old})
        db.c.create_index("at", expireAfterSeconds=3600, partialFilterExpression={"mortal": True})
        assert db.c.estimated_document_count() == len(kept) + 1
        db.c.insert_one({"_id": 1, "at": old, "mortal": True})
        with pytest.raises(OperationFailure, match="another expireAfterSeconds"):
            db.c.create_index("at", expireAfterSeconds=1, partialFilterExpression={"mortal": True})
        with pytest.raises(OperationFailure, match="one field"):
            db.c.create_index(["a", "b"], expireAfterSeconds=1)
    with docstore.connect(tmp_path / "a.db") as db:
        assert db.c.find_one(1) is None
        assert db.c.index_information()["at_1"]["expireAfterSeconds"] == 3600


def test_the_plugin_gives_fixtures_and_costs_nothing_unused(tmp_path):
    (tmp_path / "test_app.py").write_text("""
import sys

def test_unused():
    assert "pymongo" not in sys.modules

def test_one(docstore_db, docstore_client):
    docstore_db.c.insert_one({})
    assert docstore_client.list_database_names() == ["test"]

def test_another(docstore_db):
    assert docstore_db.c.find_one() is None
""")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "docstore"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout + done.stderr


def test_projections_follow_the_codec(shop):
    parts = shop(uuidRepresentation="standard").parts
    parts.insert_one({"_id": 1, "of": [{"id": UUID(int=1)}, {"id": ID}]})
    only, expected = {"of": {"$elemMatch": {"id": ID}}}, {"_id": 1, "of": [{"id": ID}]}
    assert parts.find_one({}, only) == expected
    assert parts.find_one_and_update({}, {"$set": {"n": 1}}, only) == expected


def test_results_have_no_counts_without_acknowledgement(shop):
    parts = shop(w=0).parts
    assert parts.insert_one({"_id": 1}).inserted_id == 1
    results = [
        parts.insert_many([{}]),
        parts.update_one({}, {"$set": {"n": 1}}),
        parts.bulk_write([UpdateOne({}, {"$set": {"n": 2}})]),
        parts.delete_many({}),
    ]
    assert not any(each.acknowledged for each in results)
    assert not results[1].raw_result


def test_background_is_reported_but_tells_no_indexes_apart(shop):
    parts = shop().parts
    for options in {"background": False}, {"background": True}, {}:
        parts.create_index("n", **options)
    assert parts.index_information()["n_1"] == {"v": 2, "key": [("n", 1)], "background": False}
    with pytest.raises(OperationFailure, match="'unique' is not valid for an _id index"):
        parts.create_index("_id", unique=True)


def test_a_hashed_index_finds_values_and_takes_no_arrays(shop):
    parts = shop().parts
    parts.insert_many([{"_id": 1, "n": 5}, {"_id": 2, "n": 4}])
    name = parts.create_index([("n", "hashed")])
    assert parts.index_information()[name]["key"] == [("n", "hashed")]
    assert parts.find({"n": 4}).hint(name).to_list() == [{"_id": 2, "n": 4}]
    with pytest.raises(OperationFailure) as caught:
        parts.insert_one({"n": [1]})
    assert caught.value.code == 16766
    with pytest.raises(OperationFailure, match="unique"):
        parts.create_index([("m", "hashed")], unique=True)


def test_natural_order_is_that_of_insertion(shop):
    parts = shop().parts
    parts.insert_many([{"_id": 2}, {"_id": 1}])
    assert parts.find().sort("$natural").to_list() == [{"_id": 2}, {"_id": 1}]


def test_a_cursor_is_copied_and_checked_as_pymongos_is(shop):
    parts = shop().parts
    parts.insert_one({"_id": 1})
    assert copy.deepcopy(parts.find()).to_list() == [{"_id": 1}]
    with pytest.raises(ValueError, match="batch_size"):
        parts.find().batch_size(-1)


def test_threads_take_turns_in_one_transaction():
    with docstore.MongoClient() as client, client.start_session() as session:
        parts = client.shop.parts
        with session.start_transaction(), ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: parts.insert_one({"_id": n}, session=session), range(200)))
            assert parts.count_documents({}) == 0
        assert parts.count_documents({}) == 200


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forked_child_shares_a_temporary_clients_new_databases():
    script = """if True:
        import os, docstore
        client = docstore.MongoClient()
        if not os.fork():
            client.shop.parts.insert_one({})
            client.close()
            os._exit(0)
        os.wait()
        print(client.shop.parts.count_documents({}))
        session = client.start_session()
        session.start_transaction()
        client.shop.parts.insert_one({}, session=session)
        client.close()
        session.end_session()
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_command_takes_concerns(shop):
    db = shop()
    db.command("create", "parts", writeConcern={"w": 1})
    assert db.command("count", "parts", readConcern={"level": "local"})["n"] == 0
    with pytest.raises(OperationFailure, match="scale"):
        db.command("collStats", "parts", scale=0)


def test_what_a_folder_cannot_do_is_not_ignored(tmp_path):
    with pytest.raises(ConfigurationError, match="event_listeners"):
        docstore.MongoClient(event_listeners=[pymongo.monitoring.CommandListener()])
    with docstore.MongoClient(tmp_path, timeoutMS=1) as client:
        with pytest.raises(OperationFailure, match="session_id"):
            _ = client.start_session().session_id
        with client.shop.transaction(), ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(Context().run, client.shop.parts.insert_one, {})
            assert isinstance(waiting.exception(), ExecutionTimeout)


@pytest.mark.parametrize(
    ("kind", "place"), [("2d", [1, 2]), ("2dsphere", {"type": "Point", "coordinates": [1, 2]})]
)
def test_a_place_can_be_indexed_and_saved_but_not_searched_around(kind, place):
    with docstore.MongoClient() as client:
        shops = client.town.shops
        name = shops.create_index([("at", kind)])
        shops.insert_many([{"_id": 1, "at": place}, {"_id": 2}])
        assert shops.index_information()[name]["key"] == [("at", kind)]
        assert shops.find({"at": place}).distinct("_id") == [1]
        with pytest.raises(OperationFailure, match="near"):
            shops.find_one({"at": {"$near": place}})
        with pytest.raises(OperationFailure, match="leaves documents out"):
            shops.find_one(hint=name)
