"""Random writes and queries give one answer with indexes, without them, and on a real server."""

import os

import pytest
from pymongo import DeleteMany, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.errors import BulkWriteError, DuplicateKeyError, OperationFailure, WriteError

from docstore import emit
from docstore.backends.mongodb.dialects import EXACT
from tests.conformance import same
from tests.generator import PATHS, Generator
from tests.store.copies import CHUNK, check_columns, source_of
from tests.support import listed, numbers

ROUNDS = int(os.environ.get("ROUNDS", "2"))


class Machine(Generator):
    def update(self):
        path = self.choice([*PATHS, "v.0", "v.$[]", "r.1.x", "r.$[].y", "v.$"])
        operands = {
            "$set": self.value(),
            "$unset": 1,
            "$inc": self.value("number"),
            "$mul": self.value("int"),
            "$min": self.value(),
            "$push": {"$each": self.value("array"), "$slice": -3},
            "$addToSet": self.value("int"),
            "$pop": self.choice([1, -1]),
            "$pull": self.choice([1, {"$gt": 1}, {"x": 1}]),
            "$rename": self.choice(PATHS),
        }
        name = self.choice([*operands, "$set", "$set"])
        return {name: {path: operands[name]}}

    def query(self):
        return self.filter() | (self.filter(0) if self.random() < 0.4 else {})

    def step(self):
        query, update, number = self.query(), self.update(), self.randrange(60)
        document, order = self.documents(1)[0] | {"_id": number}, list(self.order().items())
        limit = self.randrange(4)
        # A server counts arithmetic that leaves NaN as a change.
        count = "matched_count" if update.keys() & {"$inc", "$mul"} else "modified_count"
        steps = {
            "insert": lambda c: c.insert_one(document).inserted_id,
            "update_one": lambda c: upsert(c, query, number, update),
            "update_many": lambda c: getattr(c.update_many(query, update), count),
            "replace": lambda c: c.replace_one({"_id": number}, document, True).modified_count,
            "delete": lambda c: c.delete_many(query | {"_id": {"$gt": number + 30}}).deleted_count,
            "claim": lambda c: c.find_one_and_update(
                query, update, sort=order, return_document=True
            ),
            "find": lambda c: list(c.find(query)),
            "find_one": lambda c: c.find_one(query),
            "top": lambda c: list(c.find(query, sort=order, limit=limit)),
            "ties": lambda c: list(c.find(query, sort=order[:1], limit=limit)),
            "count": lambda c: c.count_documents(query),
        }
        name = self.choice(list(steps))
        return (name, query, update, order, number), steps[name]

    def index(self):
        """Only the first field may be an array, since no index takes two."""
        keys = [(self.choice(PATHS), self.choice([1, -1])), ("_id", 1)][: self.choice([1, 1, 2])]
        partial = {"partialFilterExpression": {"i": {"$gte": 1}}}
        return keys[:: self.choice([1, 1, -1])], self.choice([{}, {}, {"sparse": True}, partial])


def upsert(collection, query, number, update):
    result = collection.update_one(query | {"_id": number}, update, upsert=True)
    if result.upserted_id is not None and (len(query) > 1 or "$and" in query):
        # A server copies a filter's fields in an order that changes each time that it starts.
        inserted = collection.find_one({"_id": number})
        collection.replace_one({"_id": number}, dict(sorted(inserted.items())))
    return result.raw_result["n"]


def outcome(step, collection):
    try:
        return step(collection)
    except OperationFailure as error:
        return f"failed with the code {error.code}"


def run_both(seed, left, right, is_comparable, before_each=lambda machine: None):
    machine = Machine(seed)
    documents = machine.documents(40)
    for collection in left, right:
        collection.insert_many(documents)
    for _ in range(200):
        before_each(machine)
        what, step = machine.step()
        if is_comparable(what[0]):
            got, want = outcome(step, left), outcome(step, right)
            assert same(got, want, typed=True), (what, got, want)
            assert same(list(left.find()), list(right.find()), typed=True), what


@pytest.mark.parametrize("seed", range(ROUNDS * 2))
def test_an_index_never_changes_an_answer(db, seed):
    def change_indexes(machine):
        if machine.random() < 0.01:
            db.indexed.drop_indexes()
        if machine.random() < 0.2:
            keys, options = machine.index()
            db.indexed.create_index(keys, name=repr((keys, options)), **options)

    run_both(seed, db.plain, db.indexed, lambda name: True, change_indexes)


@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_columns_never_change_an_answer(db, seed):
    # With these positions used up, the documents lie on both sides of a chunk's end.
    db.copied.insert_many(numbers(CHUNK - 30))
    db.copied.delete_many({})

    def compare(machine):
        check_columns(db.copied, {path.split(".")[0] for path in machine.sample(PATHS, 3)})

    run_both(seed, db.plain, db.copied, lambda name: True, compare)
    assert source_of(db.copied) == "columns"


@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_writes_do_what_a_server_does(db, server, seed):
    # A server may break a sort's ties in any way.
    run_both(seed, db.c, server.c.with_options(EXACT), lambda name: name != "ties")


def plan_of(cursor):
    plan = cursor.explain()["queryPlanner"]["winningPlan"]
    return plan.get("inputStage", {}).get("indexName", plan["stage"])


def test_an_index_is_used_where_it_is_quicker(collection):
    collection.insert_many(numbers(10_000))
    collection.create_index([("k", 1), ("v", -1)])
    collection.create_index("v", partialFilterExpression={"v": {"$gt": 100}})
    assert plan_of(collection.find({"_id": {"$in": [1, 2]}})) == "_id_"
    assert plan_of(collection.find({"k": 1, "v": {"$lt": 50}})) == "k_1_v_-1"
    assert plan_of(collection.find({"k": 1}).sort("v", -1).limit(3)) == "k_1_v_-1"
    assert plan_of(collection.find({"v": 500})) == "v_1"
    assert plan_of(collection.find({"v": 50})) == "COLLSCAN"
    assert plan_of(collection.find({"k": 1})) == "COLLSCAN"


def test_an_index_keeps_a_jobs_order_and_its_partitions(collection, how):
    collection.insert_many({"_id": n, "v": n * 7919 % 5000} for n in range(5000))

    def job():
        options = {"query": {"v": {"$lt": 150}}, "combine": listed, **how}
        return collection.map_reduce(lambda this: emit(0, this._id), listed, **options)

    scanned = job()
    collection.create_index("v")
    assert job() == scanned


@pytest.fixture(params=["db", "server"])
def either(request):
    return request.getfixturevalue(request.param)


def test_managing_indexes(either):
    c = either.c
    c.insert_many([{"_id": 1, "a": 1, "b": 1}, {"_id": 2, "a": 1.0, "b": 2}])
    with pytest.raises(DuplicateKeyError, match=r"dup key: \{ a: 1"):
        c.create_index("a", unique=True)
    for _ in range(2):
        assert c.create_index([("a", 1), ("b", -1)], unique=True) == "a_1_b_-1"
    assert c.index_information() == {
        "_id_": {"v": 2, "key": [("_id", 1)]},
        "a_1_b_-1": {"v": 2, "key": [("a", 1), ("b", -1)], "unique": True},
    }
    with pytest.raises(DuplicateKeyError) as raised:
        c.update_one({"_id": 2}, {"$set": {"b": 1, "c": 1}})
    assert raised.value.details["keyValue"] == {"a": 1, "b": 1}
    with pytest.raises(WriteError, match="parallel arrays"):
        c.insert_one({"a": [1], "b": [2]})
    assert c.count_documents({"c": {"$exists": False}}) == c.estimated_document_count() == 2
    c.rename("d")
    either.d.drop_index([("a", 1), ("b", -1)])
    assert [each["name"] for each in either.d.list_indexes()] == ["_id_"]
    with pytest.raises(OperationFailure, match="index not found"):
        either.d.drop_index("a_1")


@pytest.mark.parametrize("ordered", [True, False])
def test_a_bulk_write_gives_a_servers_account(db, server, ordered):
    def account(collection):
        requests = [
            InsertOne({"_id": 1, "a": 1}),
            UpdateOne({"_id": 2}, {"$set": {"a": "x"}}, upsert=True),
            InsertOne({"_id": 1}),
            UpdateMany({"_id": 2}, {"$inc": {"a": 1}}),
            ReplaceOne({"_id": 1}, {"b": 1}),
            DeleteMany({"a": "x"}),
        ]
        with pytest.raises(BulkWriteError) as raised:
            collection.bulk_write(requests, ordered=ordered)
        details = raised.value.details
        errors = [(each["index"], each["code"], each["op"]) for each in details["writeErrors"]]
        return details | {"writeErrors": errors}, list(collection.find())

    assert account(db.c) == account(server.c)


def test_a_write_that_matches_nothing_creates_no_collection(db):
    db.c.update_many({}, {"$set": {"a": 1}})
    db.c.delete_many({})
    assert db.list_collection_names() == []


@pytest.mark.parametrize("query", [{}, {"v": {"$gte": 4900}}])
def test_a_cursor_meets_each_document_once_while_it_changes(collection, query):
    collection.insert_many({"_id": n, "v": n, "pad": "x" * 2000} for n in range(5000))
    collection.create_index("v")
    expected, seen = collection.distinct("_id", query), []
    for document in collection.find(query, ["v"]):
        seen.append(document["_id"])
        if len(seen) % 20 == 0:
            collection.update_one({"_id": document["_id"]}, {"$inc": {"v": 10_000}})
            collection.insert_one({"v": 10**6})
            collection.delete_one({"_id": seen[-2]})
    assert seen == expected


@pytest.mark.parametrize("name", ["sqlite_master", "a'; DROP TABLE x; --", 'a"b', "a.b", "Ünï 名"])
def test_any_name_is_only_a_name(db, name):
    field = name.replace(".", " ")
    db[name].create_index(field, name=name, unique=True)
    db[name].update_one({field: 1}, {"$set": {"_id": 1}}, upsert=True)
    db[name.upper() + "2"].insert_one({})
    db[name].rename(name.upper())
    assert db[name.upper()].find_one({field: 1}) == {"_id": 1, field: 1}
