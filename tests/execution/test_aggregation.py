"""What recorded cases cannot show: scale, failure, and the stages with no fixed answer."""

import math
import random
import statistics
from datetime import UTC, datetime

import pytest
from bson import Decimal128, Int64
from pymongo.errors import DuplicateKeyError, OperationFailure

import docstore
from tests.support import numbers, roomier


def test_no_answer_depends_on_workers_or_memory(collection, how):
    generator = random.Random(1)
    values = [generator.uniform(-1, 1) * 10 ** generator.randrange(20) for _ in range(30_000)]
    collection.insert_many({"_id": n, "v": value} for n, value in enumerate(values))
    names = ["sum", "avg", "stdDevPop", "first", "last", "min", "push"]
    group = {"_id": None} | {name: {f"${name}": "$v"} for name in names}
    group["median"] = {"$median": {"input": "$v", "method": "approximate"}}
    [found] = collection.aggregate([{"$group": group}], **how)
    assert found == {
        "_id": None,
        "sum": math.fsum(values),
        "avg": math.fsum(values) / len(values),
        "stdDevPop": pytest.approx(statistics.pstdev(values), rel=1e-15),
        "first": values[0],
        "last": values[-1],
        "min": min(values),
        "push": values,
        "median": statistics.median_low(values),
    }


def test_states_that_were_saved_merge_with_rows_that_were_not(collection, how):
    """The first partitions hold only key 0, and are folded. In the last, most keys occur once."""
    rows = [{"_id": n, "k": 0 if n < 6000 or n % 100 == 0 else n} for n in range(9000)]
    collection.insert_many(rows)
    ids = [row["_id"] for row in rows if row["k"] == 0]
    outputs = {
        "push": ({"$push": "$_id"}, ids),
        "set": ({"$addToSet": {"$mod": ["$_id", 3]}}, [0, 1, 2]),
        "last": ({"$lastN": {"input": "$_id", "n": 40}}, ids[-40:]),
        "max": ({"$maxN": {"input": "$_id", "n": 2}}, [8900, 8800]),
        "bottom": ({"$bottom": {"output": "$_id", "sortBy": {"k": 1}}}, 8900),
        "merged": ({"$mergeObjects": {"n": "$_id"}}, {"n": 8900}),
        "sum": ({"$sum": {"$cond": [{"$lt": ["$_id", 3015]}, 2**30, -(2**30)]}}, 0),
    }
    group = {"_id": "$k"} | {name: spec for name, (spec, _) in outputs.items()}
    found = next(collection.aggregate([{"$group": group}], **how))
    assert found == {"_id": 0} | {name: expected for name, (_, expected) in outputs.items()}
    assert type(found["sum"]) is int  # Only its partial sums passed 32 bits.


def test_order_holds_across_partitions_and_shuffles(collection, how):
    documents = numbers(20_000)
    collection.insert_many(documents)
    assert list(collection.aggregate([{"$set": {"v": "$_id"}}], **roomier(how))) == documents
    stages = [{"$sort": {"k": -1}}, {"$skip": 10}, {"$sort": {"absent": 1}}]
    expected = sorted(documents, key=lambda each: -each["k"])[10:]
    with pytest.warns(UserWarning, match="'absent'"):
        assert list(collection.aggregate(stages, **roomier(how))) == expected


def test_a_sample_has_its_size_and_no_repeats(collection):
    collection.insert_many(numbers(1000))
    first, second = (
        [x["v"] for x in collection.aggregate([{"$sample": {"size": 50}}])] for _ in "12"
    )
    assert len(set(first)) == 50
    assert first != second


def test_a_limit_reads_no_further_than_it_must():
    endless = docstore.scan({"n": n} for n in range(10**12))
    assert list(endless.aggregate([{"$match": {"n": {"$gt": 4}}}, {"$limit": 1}])) == [{"n": 5}]


@pytest.mark.parametrize(
    "how_to_join",
    [
        {"localField": "v", "foreignField": "v"},
        {"let": {"v": "$v"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$$v", "$v"]}}}]},
        {
            "let": {"v": "$v"},
            "pipeline": [{"$match": {"$and": [{"$expr": {"$eq": ["$v", "$$v"]}}]}}],
        },
    ],
)
def test_an_equality_lookup_is_a_join(collection, how_to_join):
    """A nested loop would make 400 million comparisons."""
    collection.insert_many(numbers(20_000))
    joined = collection.aggregate([{"$lookup": {"from": "c", "as": "j", **how_to_join}}])
    assert [each["j"] for each in joined] == [[each] for each in numbers(20_000)]


def test_a_running_total_takes_one_pass(collection):
    collection.insert_many(numbers(30_000))
    output = {"v": {"$sum": "$v", "window": {"documents": ["current", "unbounded"]}}}
    found = collection.aggregate([{"$setWindowFields": {"sortBy": {"_id": 1}, "output": output}}])
    assert next(found)["v"] == sum(range(30_000))


def test_now_is_one_moment(collection, how):
    collection.insert_many(numbers(5000))
    [only] = collection.aggregate([{"$group": {"_id": "$$NOW"}}], **how)
    assert abs(only["_id"].replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds() < 60


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"$grup": {}}, r"stage 2 \(\$grup\).*did you mean \$group"),
        ({"$set": {"a": {"$concta": []}}}, r"stage 2 \(\$set\).*did you mean \$concat\?"),
        ({"$group": {"_id": 1, "a": {"$summ": 1}}}, r"did you mean \$sum"),
        ({"$facet": {"a": [{"$out": "x"}]}}, r"stage 2 \(\$facet\): stage 1 \(\$out\)"),
        ({"$set": {"a": "$$nope"}}, r"no variable \$\$nope"),
        ({"$out": "x"}, "pass db="),
    ],
)
def test_a_bad_pipeline_is_refused_before_any_reading(stage, message):
    documents = iter(numbers(3))
    with pytest.raises(OperationFailure, match=message):
        docstore.scan(documents).aggregate([{"$match": {}}, stage])
    assert len(list(documents)) == 3


@pytest.mark.parametrize(
    ("stages", "error"),
    [
        ([{"$set": {"v": {"$divide": [1, {"$subtract": ["$v", 99]}]}}}, {"$out": "t"}], "zero"),
        ([{"$project": {"_id": "$k"}}, {"$out": "t"}], "_id"),
        ([{"$merge": {"into": "t", "whenMatched": "fail"}}], "_id 50"),
        ([{"$merge": {"into": "t", "whenNotMatched": "fail"}}], "_id 0"),
    ],
)
def test_a_failed_pipeline_leaves_its_target(db, stages, error):
    db.c.insert_many(numbers(100))
    db.t.insert_one({"_id": 50})
    with pytest.raises((OperationFailure, DuplicateKeyError), match=error):
        db.c.aggregate(stages)
    assert list(db.t.find()) == [{"_id": 50}]


def test_a_missing_source_does_not_empty_the_target(db):
    db.t.insert_one({"_id": 1})
    with pytest.raises(OperationFailure, match="would empty"):
        db.typo.aggregate([{"$out": "t"}])


def test_nesting_past_the_limit_is_refused(collection):
    collection.insert_one({})
    nested = 1
    for _ in range(5000):
        nested = {"$abs": nested}
    grown = {"$reduce": {"input": {"$range": [0, 5000]}, "initialValue": 0, "in": ["$$value"]}}
    for stages in [{"$set": {"a": nested}}], [{"$set": {"a": grown}}], [{"$skip": 0}] * 201:
        with pytest.raises(OperationFailure, match=r"nest|200 stages"):
            collection.aggregate(stages)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_covariance_past_the_largest_double_is_infinite(collection, sign):
    collection.insert_many({"x": x, "y": sign * x} for x in (1e200, -1e200))
    stage = {"$setWindowFields": {"output": {"c": {"$covariancePop": ["$x", "$y"]}}}}
    assert [each["c"] for each in collection.aggregate([stage])] == [sign * math.inf] * 2


def test_a_power_of_two_past_the_largest_double_is_infinite(collection):
    collection.insert_one({"x": 1.7e308})
    stage = {"$bucketAuto": {"groupBy": "$x", "buckets": 1, "granularity": "POWERSOF2"}}
    [found] = collection.aggregate([stage])
    assert found["_id"] == {"min": 2.0**1023, "max": math.inf}


def test_a_span_between_dates_must_fit_a_long(collection):
    collection.insert_one({"last": Int64(2**63 - 1), "first": Int64(-(2**63))})
    span = {"$subtract": [{"$toDate": "$last"}, {"$toDate": "$first"}]}
    with pytest.raises(OperationFailure, match="overflows a long"):
        list(collection.aggregate([{"$project": {"span": span}}]))


def test_a_signalling_nan_is_a_nan(collection):
    collection.insert_many([{"x": Decimal128("sNaN")}, {"x": 1}])
    [found] = collection.aggregate([{"$group": {"_id": 0, "spread": {"$stdDevPop": "$x"}}}])
    assert math.isnan(found["spread"])
    with pytest.raises(OperationFailure, match="a start from 0"):
        list(collection.aggregate([{"$project": {"part": {"$substrBytes": ["abc", "$x", 1]}}}]))


def test_a_long_if_null(collection):
    collection.insert_many([{"a": None}, {"a": 0}])
    key = {"$ifNull": [*["$a"] * 1500, "neither"]}
    found = collection.aggregate([{"$group": {"_id": key}}, {"$sort": {"_id": 1}}])
    assert list(found) == [{"_id": 0}, {"_id": "neither"}]
