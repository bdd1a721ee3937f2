"""A likely mistake is never quiet, and what is right is never doubted."""

import json
import random
import shutil
import sqlite3
import statistics
import uuid
from collections import Counter
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import mongomock
import pytest
from bson import ObjectId
from bson.binary import UuidRepresentation
from bson.codec_options import CodecOptions
from pymongo.collection import Collection
from pymongo.errors import DuplicateKeyError, OperationFailure

import docstore
from docstore import JobError, MissingFieldWarning, counter, emit
from docstore.cli.spellings import spelt
from docstore.syntax.extended_json import dumps
from tests.support import as_dict, by_key, first, numbers, total

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OWNER = ObjectId("5e0000000000000000000001")
LAST = {
    "_id": 300,
    "status": "A",
    "at": datetime(2020, 5, 1),
    "qty": 0,
    "zip": "02134",
    "owner": OWNER,
    "ship": {"city": "Oslo"},
    "items": [{"sku": "tea", "price": 2.5}],
}
ORDERS = [*({"_id": n, "pad": "x" * 300} for n in range(300)), LAST]


def count(this):
    emit("n", 1)


@pytest.fixture(params=["db", "mock", "file", "list", "iterator"])
def orders(request, tmp_path):
    """Only the last document has any field of interest."""
    if request.param in ("db", "mock"):
        database = request.getfixturevalue(request.param)
        database.orders.insert_many(ORDERS)
        return lambda: database.orders
    (path := tmp_path / "orders.jsonl").write_text("\n".join(map(dumps, ORDERS)))
    sources = {"file": lambda: path, "list": lambda: ORDERS, "iterator": lambda: iter(ORDERS)}
    return lambda: docstore.scan(sources[request.param]())


@pytest.fixture
def report(db):
    db.report.insert_one({"_id": "old", "value": 1})
    return db.report


MISTAKEN = [
    ({"staus": "A"}, "'staus'.*'status'"),
    ({"ship.ctiy": "Oslo"}, "'ship.ctiy'.*'city'"),
    ({"$or": [{"qty": 9}, {"$and": [{"shp.city": "Oslo"}]}]}, "'shp'.*'ship'"),
    ({"items": {"$elemMatch": {"skuu": "tea"}}}, "'items.skuu'.*'sku'"),
    ({"items.0.skuu": "tea"}, "'sku'"),
    ({"$expr": {"$eq": ["$staus", "A"]}}, "'status'"),
    ({"at": {"$gte": "2020-01-01"}}, "'at'.*dates"),
    ({"qty": {"$in": ["0", "1"]}}, "'qty'.*numbers"),
    ({"items": {"$elemMatch": {"price": "2.5"}}}, "'items.price'.*numbers"),
    ({"$expr": {"$eq": ["$qty", "0"]}}, "numbers"),
    ({"owner": str(OWNER)}, "ObjectId"),
]
HONEST = [
    {"status": "Z"},
    {"zip": "99999"},
    {"qty": "N/A"},
    {"qty": {"$in": [7, "7"]}},
    {"at": {"$gte": datetime(2021, 1, 1)}},
    {"items.3.sku": "tea"},
    {"status": "Z", "statuses": {"$exists": False}, "$nor": [{"shipped": True}]},
]


def test_a_mistaken_query_warns_and_empties_nothing(orders, report):
    for query, message in MISTAKEN:
        if "$expr" in query and isinstance(orders(), mongomock.Collection):
            continue  # mongomock's own $expr raises at a missing field.
        with pytest.warns(UserWarning, match=message):
            assert orders().map_reduce(count, total, query=query) == []
        with pytest.warns(UserWarning, match=rf"stage 1 \(\$match\).*{message}"):
            assert list(orders().aggregate([{"$match": query}])) == []
        with pytest.raises(OperationFailure, match=f"{message}.*\n.*'report'"):
            orders().map_reduce(count, total, report, query=query)
    assert as_dict(report.find()) == {"old": 1}


def test_an_honest_empty_match_empties_the_target(orders, db):
    for query in HONEST:
        db.report.insert_one({})
        assert orders().map_reduce(count, total, db.report, query=query).find_one() is None


def test_a_query_that_matches_is_not_doubted(orders):
    query = {"$or": [{"staus": "A"}, {"status": "A"}]}
    assert as_dict(orders().map_reduce(count, total, query=query)) == {"n": 1}


def test_with_no_near_name_or_nothing_to_lose_it_only_warns(db, report):
    db.orders.insert_one(LAST)
    for query, out in ({"staus": "A"}, {"merge": "report"}), ({"staus": "A"}, "new"):
        with pytest.warns(MissingFieldWarning, match="'status'"):
            db.orders.map_reduce(count, total, out, query=query)
    with pytest.warns(MissingFieldWarning, match="'refunded', which no document has$"):
        db.orders.map_reduce(count, total, report, query={"refunded": True})
    assert report.find_one() is None


def test_out_is_guarded_on_every_backend(backend):
    backend.orders.insert_one(LAST)
    backend.report.insert_one({"_id": 1})
    with pytest.raises(OperationFailure, match="'status'"):
        backend.orders.aggregate([{"$match": {"staus": "A"}}, {"$out": "report"}])
    with pytest.raises(OperationFailure, match="dates"):
        backend.orders.map_reduce(count, total, "report", query={"at": "2020-05-01"})
    with pytest.warns(MissingFieldWarning, match="'status'"):
        backend.orders.aggregate([{"$match": {"staus": "A"}}])
    assert list(backend.orders.aggregate([{"$match": {"status": "A"}}])) == [LAST]
    assert list(backend.report.find()) == [{"_id": 1}]


def test_steps_several_inputs_and_folders_are_guarded(db, report, tmp_path):
    db.orders.insert_one(LAST)
    with pytest.raises(OperationFailure, match="'value'"):
        db.orders.step(count, total).map_reduce(count, total, report, query={"vaule": 1})
    with pytest.raises(OperationFailure, match=r"on 'orders'.*'status'"):
        docstore.map_reduce([(db.orders, count), (db.orders, count, {"staus": 1})], total, report)
    out = {"folder": tmp_path / "parts", "overwrite": True}
    db.orders.map_reduce(count, total, out)
    with pytest.raises(OperationFailure, match="'status'"):
        db.orders.map_reduce(count, total, out, query={"staus": "A"})
    assert (tmp_path / "parts" / "part-r-00000").read_text() == "n\t1\n"


@pytest.fixture
def shop(db):
    db.orders.insert_many(ORDERS)
    db.customers.insert_one({"_id": OWNER, "name": "Ann"})
    return db


def join(**changes):
    given = {"from": "customers", "localField": "owner", "foreignField": "_id", "as": "who"}
    return {"$lookup": given | changes}


GROUP = {"$group": {"_id": {"city": "$ship.city"}, "total": {"$sum": "$qty"}}}


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"$group": {"_id": "$staus"}}], r"stage 1 \(\$group\) reads 'staus'.*'status'"),
        ([{"$project": {"ship.ctiy": 1}}], "'city'"),
        ([{"$sort": {"qtty": 1}}, {"$limit": 1}], "'qty'"),
        ([{"$unwind": "$items"}, {"$replaceWith": "$items"}, {"$sortByCount": "$skuu"}], "'sku'"),
        ([{"$limit": 5}, {"$match": {"at": "2020-05-01"}}], "stage 2.*dates"),
        ([GROUP, {"$sort": {"totl": 1}}], "stage 2.*'total'"),
        ([GROUP, {"$set": {"a": "$_id.ctiy"}}], "'city'"),
        ([{"$project": {"qty": 1}}, {"$set": {"a": "$status"}}], "earlier stages leave out"),
        ([{"$set": {"double": 2}}, {"$set": {"a": "$duble"}}], "'double'"),
        ([join(**{"from": "custmers"})], "'customers'"),
        ([{"$unionWith": "custmers"}], "'customers'"),
        ([join(localField="ownr")], "'owner'"),
        ([join(foreignField="id")], "of 'customers'.*'_id'"),
        ([join(), {"$set": {"a": "$who.nmae"}}], "'name'"),
        ([{"$facet": {"a": [{"$unwind": "$itms"}]}}], r"\$facet\): stage 1 \(\$unwind.*'items'"),
    ],
)
def test_a_pipeline_names_what_is_not_there(shop, stages, message):
    with pytest.warns(UserWarning, match=message) as caught:
        shop.orders.aggregate(stages)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    "stages",
    [
        [{"$match": {"_id": 0}}, {"$group": {"_id": "$status"}}],
        [{"$set": {"a.b": "$$REMOVE"}}, {"$project": {"a.b.c": 1}}, {"$sort": {"a.b.c": 1}}],
        [{"$set": {"ship.zip": 1}}, {"$project": {"z": "$ship.zip", "c": "$ship.city"}}],
        [{"$project": {"_id": "$qty", "a": {"b": "$zip"}}}, {"$sort": {"_id": 1, "a.b": 1}}],
        [GROUP, {"$match": {"total": 0}}, {"$sort": {"_id.city": 1}}],
        [{"$unwind": {"path": "$items", "includeArrayIndex": "n"}}, {"$sort": {"n": 1}}],
        [join(), {"$unwind": "$who"}, {"$sortByCount": "$who.name"}, {"$sort": {"count": 1}}],
        [join(pipeline=[{"$count": "n"}]), {"$sort": {"who.n": 1}}],
        [{"$unionWith": "customers"}, {"$sort": {"name": 1}}],
        [{"$setWindowFields": {"output": {"n": {"$sum": 1}}}}, {"$match": {"n": 301}}],
        [{"$facet": {"a": [GROUP]}}, {"$unwind": "$a"}, {"$project": {"a.total": 1}}],
        [{"$set": {"a": {"$literal": "$x"}}}, {"$match": {"deleted": {"$ne": True}}}],
    ],
)
def test_a_pipeline_does_not_doubt_what_is_there(shop, stages):
    assert list(shop.orders.aggregate(stages))


def test_a_pipeline_knows_an_iterators_fields():
    assert len(list(docstore.scan(iter(ORDERS)).aggregate([{"$sortByCount": "$status"}]))) == 2
    with pytest.warns(MissingFieldWarning, match="'status'"):
        docstore.scan(iter(ORDERS)).aggregate([{"$sortByCount": "$staus"}])


def test_a_later_stage_empties_no_target_by_mistake(shop, report):
    with pytest.raises(OperationFailure, match="'items'"):
        shop.orders.aggregate([{"$unwind": "$itms"}, {"$out": "report"}])
    assert as_dict(report.find()) == {"old": 1}


RATIO = {"$divide": [1, "$qty"]}
DIVIDE = {"$set": {"unit": RATIO}}
ON_IT = "failed on the document with _id 300"


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([DIVIDE], rf"^stage 1 \(\$set\) {ON_IT}: [^:]*zero"),
        ([{"$match": {"$expr": RATIO}}], rf"^stage 1 \(\$match\) {ON_IT}"),
        ([{"$project": {"_id": 0, "qty": 1}}, DIVIDE, {"$count": "n"}], f"^stage 2.*{ON_IT}"),
        ([{"$unwind": "$items"}, {"$group": {"_id": RATIO}}], rf"^stage 2 \(\$group\) {ON_IT}"),
        ([{"$sort": {"qty": 1}}, DIVIDE, {"$group": {"_id": "$unit"}}], f"^stage 2.*{ON_IT}"),
        ([{"$skip": 1}, DIVIDE, {"$limit": 999}], f"^stage 2.*{ON_IT}"),
        ([{"$count": "n"}, {"$set": {"qty": 0}}, DIVIDE], "^stage 3.*'n': 301"),
        ([{"$facet": {"a": [DIVIDE]}}], rf"^stage 1 \(\$facet\) failed: stage 1 \(\$set\) {ON_IT}"),
        (
            [join(let={"q": "$qty"}, pipeline=[{"$set": {"qty": "$$q"}}, DIVIDE])],
            rf"^stage 1 \(\$lookup\) {ON_IT}: stage 2 \(\$set\).*{OWNER}",
        ),
    ],
)
def test_an_error_names_its_stage_and_document(shop, stages, message, copied):
    with pytest.raises(OperationFailure, match=message) as caught:
        shop.orders.aggregate(stages, **copied)
    with pytest.raises(OperationFailure) as plain:
        shop.orders.find_one(300, {"unit": RATIO})
    assert (type(caught.value), caught.value.code) == (OperationFailure, plain.value.code)


def test_an_error_names_a_files_line(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"qty": n}) for n in (2, 1, 0)))
    for stages in [DIVIDE], [{"$limit": 5}, DIVIDE]:
        with pytest.raises(OperationFailure, match=r"\$set\) failed on .*a.jsonl\D+3"):
            docstore.scan(path).aggregate(stages)


def test_a_window_a_top_sort_and_a_merge_name_their_stage(db):
    db.c.insert_many([{"_id": 7, "a": [1], "b": [2], "qty": 0}, {"_id": 8, "qty": 1}])
    with pytest.raises(OperationFailure, match=r"^stage 1 \(\$setWindowFields\).*_id 7"):
        db.c.aggregate([{"$setWindowFields": {"output": {"n": {"$sum": RATIO}}}}])
    with pytest.raises(OperationFailure, match=r"^stage 1 \(\$sort\).*_id 7"):
        db.c.aggregate([{"$sort": {"a": 1, "b": 1}}, {"$limit": 1}])
    with pytest.raises(DuplicateKeyError, match=r"^stage 1 \(\$merge\).*_id 7"):
        db.c.aggregate([{"$merge": {"into": "c", "whenMatched": "fail"}}])


def nightly(source, out, mode="reduce", **options):
    response = source.map_reduce(by_key, total, {mode: out}, True, job_id="nightly", **options)
    return response["counts"]["input"]


def test_a_job_id_swallows_no_other_job(backend):
    backend.c.insert_many(numbers(6))
    query = {"k": 1, "v": {"$gte": 0, "$lt": 9}}
    assert nightly(backend.c, "out", query=query) == 2
    assert nightly(backend.c, "out", query={"v": {"$lt": 9.0, "$gte": 0}, "k": 1}) == 0
    for part, source, options in [
        ("query", backend.c, {"query": {"k": 2}}),
        ("query", backend.c, {"query": query, "limit": 1}),
        ("source", backend.d, {"query": query}),
        ("mode", backend.c, {"query": query, "mode": "merge"}),
    ]:
        with pytest.raises(OperationFailure, match=f"'nightly'.*another {part},"):
            nightly(source, "out", **options)
    assert as_dict(backend.out.find()) == {1: 5}


@pytest.mark.parametrize("kind", ["db", "server"])
def test_a_renamed_target_keeps_its_job_ids(request, kind):
    database, scanned = request.getfixturevalue(kind), docstore.scan(numbers(3))
    nightly(scanned, database.out)
    database.out.rename("totals")
    assert nightly(scanned, database.totals) == 0
    with pytest.raises(OperationFailure, match="nightly"):
        nightly(scanned, database.totals, query={"k": 1})


def test_a_job_that_loses_the_race_for_an_id_is_refused(backend):
    def overtaken():
        nightly(docstore.scan(numbers(3)), backend.out, query={"k": 1})
        yield from numbers(3)

    with pytest.raises(OperationFailure, match="nightly"):
        nightly(docstore.scan(overtaken()), backend.out)
    assert as_dict(backend.out.find()) == {1: 1}


def test_a_query_may_hold_what_only_its_client_can_encode(server):
    standard = CodecOptions(uuid_representation=UuidRepresentation.STANDARD)
    source, user = server.get_collection("c", standard), uuid.uuid4()
    source.insert_one({"user": user, "k": 1, "v": 1})
    with pytest.warns(MissingFieldWarning, match="'user'"):
        assert nightly(source, server.out, query={"usr": user}) == 0


def test_a_source_is_the_same_once_moved_or_grown(tmp_path):
    for folder in "mon", "tue":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.jsonl").write_text('{"k": 1, "v": 1}')

    def run(path):
        with docstore.connect(path) as db:
            db.c.insert_one({"k": 1, "v": 1})
            step = db.c.step(lambda this: emit(0, 1), total)
            step.map_reduce(count, total, {"reduce": db.steps}, job_id="nightly")
            counts = nightly(db.c, "a"), nightly(docstore.scan(tmp_path / "mon"), db.b)
            with pytest.raises(OperationFailure, match="another source"):
                nightly(docstore.scan(tmp_path / "tue"), db.b)
            return *counts, db.steps.find_one()["value"]

    assert run(tmp_path / "old.db") == (1, 1, 1)
    shutil.copy(tmp_path / "mon" / "a.jsonl", tmp_path / "mon" / "b.jsonl")
    assert run((tmp_path / "old.db").rename(tmp_path / "new.db")) == (0, 0, 1)


@pytest.mark.parametrize("version", [1, 2])
def test_an_id_of_an_earlier_version_counts_as_finished(version, tmp_path):
    path = shutil.copy(Path(__file__).parents[2] / f"fixtures/formats/{version}.db", tmp_path)
    with docstore.connect(path) as db:
        db.orders.map_reduce(count, total, {"merge": "counts"}, query={"k": 1}, job_id="first")
        assert as_dict(db.counts.find()) == {0: 3, 1: 3, 2: 3}
    with closing(sqlite3.connect(path)) as sql:
        assert sql.execute("SELECT signature FROM finished_jobs").fetchall() == [(None,)]


SQUARES = [{"k": n % 2, "v": n * n} for n in range(3000)]


@pytest.mark.parametrize("size", [6, 3000])
@pytest.mark.parametrize(
    "reduce",
    [
        lambda key, values: len(values),
        lambda key, values: sum(values) / len(values),
        lambda key, values: statistics.median(values),
        lambda key, values: sorted(values)[len(values) // 2],
        lambda key, values: {"sum": sum(values)},
        lambda key, values: list(values),
        "function (key, values) { return values.length; }",
        "(key, values) => Array.sum(values) / values.length",
    ],
)
def test_combine_refuses_a_reduce_that_cannot_take_its_own_output(reduce, size):
    with pytest.raises(JobError, match="combine=True") as caught:
        docstore.scan(SQUARES[:size]).map_reduce(by_key, reduce, combine=True)
    assert caught.value.phase == "combine"


def into_the_first(key, values):
    for each in values[1:]:
        values[0].n += each.n
    return values[0]


def bare_if_alone(key, values):
    if len(values) == 1:
        return values[0]
    return {"n": sum(each.n if isinstance(each, dict) else each for each in values)}


@pytest.mark.parametrize(
    ("value", "reduce", "finalize"),
    [
        (lambda v: {"n": v}, into_the_first, None),
        (lambda v: v, bare_if_alone, None),
        (lambda v: v, first, None),
        (lambda v: Decimal(v) / 8, total, None),
        (lambda v: {v % 7}, lambda key, values: set().union(*values), None),
        (lambda v: [v * 8], lambda key, values: list({x for v in values for x in v}), sorted),
        (lambda v: Counter({v % 5: 1}), lambda key, values: sum(values, Counter()), None),
        (lambda v: [v], lambda key, values: [sum(map(sum, values))] + [0] * len(values), sum),
        (lambda v: v, "(key, values) => Array.sum(values)", None),
    ],
)
def test_combine_takes_a_right_reduce(value, reduce, finalize, how):
    def run(**options):
        last = finalize and (lambda key, result: finalize(result))
        return docstore.scan(SQUARES[:300]).map_reduce(
            lambda this: emit(this.k, value(this.v)), reduce, finalize=last, **options
        )

    assert run(combine=True, **how) == run()


@pytest.mark.parametrize(
    ("values", "reduce"),
    [
        ([0.1, 1e16, 0.7, -1e16, 0.3], total),
        ([1.0, float("nan"), 5.0], lambda key, values: max(values)),
        ([1, 2, 3, 4], lambda key, values: random.choice(values)),
    ],
)
def test_combine_allows_for_rounding_nan_and_chance(values, reduce):
    scanned = docstore.scan([{"k": 0, "v": each} for each in values])
    assert len(scanned.map_reduce(by_key, reduce, combine=True)) == 1


def test_the_trial_of_combine_is_not_counted():
    def counted(key, values):
        counter("calls")
        return sum(values)

    tried, untried = (
        docstore.scan(SQUARES).map_reduce(by_key, counted, None, True, combine=combine)
        for combine in (True, counted)
    )
    assert {**tried, "timeMillis": 0} == {**untried, "timeMillis": 0}


def test_every_warning_points_at_the_callers_line(db, monkeypatch):
    def misspelt(this):
        emit(0, this.vv)

    def failing(this):
        emit(0, 1 / this.v)

    for kind in mongomock.Collection, Collection:
        for name in "map_reduce", "inline_map_reduce":
            monkeypatch.setattr(kind, name, None, raising=False)
    docstore.install()
    (mocked := mongomock.MongoClient().shop.c).insert_many(numbers(3))
    db.c.insert_many(numbers(3))
    for call in [
        lambda: db.c.inline_map_reduce(misspelt, first),
        lambda: db.c.step(failing, first, on_error="skip"),
        lambda: docstore.map_reduce([(db.c, misspelt)], first),
        lambda: mocked.inline_map_reduce(misspelt, first),
        lambda: mocked.map_reduce(failing, first, "out", on_error="skip"),
        lambda: spelt(db).c.mapReduce(by_key, first, {"query": {"kk": 1}}),
        lambda: spelt(db).typo.find(),
    ]:
        with pytest.warns(UserWarning, match="no |skipped") as caught:
            call()
        assert [(x.filename, x.lineno) for x in caught] == [
            (__file__, call.__code__.co_firstlineno)
        ]


@pytest.mark.parametrize(
    "stages",
    [
        [{"$sort": {"prise": 1}}, {"$match": {"prise": {"$gt": 1}}}],
        [{"$group": {"_id": 0, "sum": {"$sum": "$prise"}}}, {"$match": {"sum": {"$gt": 1}}}],
    ],
)
def test_a_misspelling_in_any_stage_empties_no_target(db, report, stages):
    db.c.insert_one({"price": 5})
    with pytest.raises(OperationFailure, match="did you mean 'price'"):
        db.c.aggregate([*stages, {"$out": report.name}])


def test_text_is_doubted_once_a_field_and_not_beside_a_number(db):
    db.c.insert_one({"qty": 5})
    assert db.c.map_reduce(count, total, query={"$or": [{"qty": 99}, {"qty": "99"}]}) == []
    with pytest.warns(UserWarning, match="pass a number") as caught:
        db.c.map_reduce(count, total, query={"$or": [{"qty": {"$gt": str(n)}} for n in range(9)]})
    assert len(caught) == 1


def test_a_steps_misspelt_query_empties_no_later_target(db, report):
    db.c.insert_one({"status": "A"})
    with pytest.warns(MissingFieldWarning):
        mistaken = db.c.step(count, total, query={"staus": "A"})
    with pytest.raises(OperationFailure, match="would empty"):
        mistaken.map_reduce(count, total, report)
    db.c.step(count, total, query={"status": "B"}).map_reduce(count, total, report)
    assert report.count_documents({}) == 0


def test_a_job_is_the_same_whatever_the_order_of_its_in(db):
    db.c.insert_one({"k": 1})
    for wanted in [1, 2], [2, 1]:
        db.c.map_reduce(count, total, {"reduce": "out"}, query={"k": {"$in": wanted}}, job_id="a")
    assert as_dict(db.out.find()) == {"n": 1}
