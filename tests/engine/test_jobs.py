"""What a job's functions see, and what comes back."""

import copy
import json
import pickle
import random
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from statistics import median

import numpy
import pytest
from bson import DBRef, Decimal128
from pymongo.errors import InvalidOperation, OperationFailure

import docstore
from docstore import JobError, emit
from tests.support import as_dict, by_key, first, listed, numbers, total

Point = namedtuple("Point", "x y")


@dataclass
class Reading:
    celsius: float


def emitted(key, value=0, **options):
    [result] = docstore.scan([{}]).map_reduce(lambda this: emit(key, value), first, **options)
    return result


def test_reduce_sees_all_of_a_keys_values_once_in_order(collection, how):
    collection.insert_many(numbers(900))
    results = collection.map_reduce(by_key, lambda k, v: [len(v), median(v), v[:2]], **how)
    assert as_dict(results) == {k: [300, 448.5 + k, [k, k + 3]] for k in range(3)}


@pytest.mark.parametrize("selection", [{}, {"sort": {"v": -1}}, {"sort": {"k": 1}, "limit": 2000}])
def test_a_combined_float_sum_does_not_depend_on_the_machine(collection, selection):
    rng = random.Random(1)
    collection.insert_many(
        {"k": n % 3, "v": rng.random() * 10 ** rng.randrange(9)} for n in range(3000)
    )
    ways = [{"workers": 1}, {"workers": 2, "memory": 9000}, {"workers": 3}, {}]
    answers = [
        collection.map_reduce(by_key, total, combine=True, **selection, **way) for way in ways
    ]
    assert answers == [answers[0]] * 4


def test_a_named_combiner_runs_before_reduce(collection, how):
    collection.insert_many(numbers(600, keys=1))
    results = collection.map_reduce(
        by_key,
        lambda key, sizes: [sum(sizes), len(sizes) < 600],
        combine=lambda k, v: len(v),
        **how,
    )
    assert results == [{"_id": 0, "value": [600, True]}]


@pytest.mark.parametrize(
    ("key", "spelt"),
    [
        ((1, (2,)), [1, [2]]),
        (date(2020, 1, 2), datetime(2020, 1, 2)),
        (datetime(2020, 1, 2, 3, 4, 5, 678901), datetime(2020, 1, 2, 3, 4, 5, 678000)),
        (datetime(2020, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2020, 1, 1, 22)),
        (numpy.int32(3), 3),
        (numpy.float64(0.5), 0.5),
        (numpy.bool_(True), True),
        ({"at": date(2020, 1, 2)}, {"at": datetime(2020, 1, 2)}),
        (Decimal("1.10"), Decimal128("1.10")),
    ],
)
def test_keys_are_bson_values(key, spelt):
    assert repr(emitted(key)["_id"]) == repr(spelt)


@pytest.mark.parametrize("key", [{1}, 2**64, object(), {1: 2}, timedelta(1), numpy.zeros(2)])
def test_other_keys_fail_at_emit(key):
    with pytest.raises(JobError, match="map failed"):
        emitted(key)


@pytest.mark.parametrize(
    "value",
    [
        {1, 2},
        (1, 2),
        2**80,
        Point(1, 2),
        Reading(1.5),
        Counter("aab"),
        {1: 2},
        "\ud800",
        datetime(2020, 1, 1, 0, 0, 0, 1),
        datetime(2020, 1, 1, tzinfo=UTC),
    ],
    ids=ascii,
)
def test_a_value_is_anything_that_pickles(value, how):
    got = emitted(0, value, **how)["value"]
    assert (got, type(got)) == (value, type(value))


def test_a_value_may_hold_itself():
    loop = []
    loop.append(loop)
    got = emitted(0, loop, workers=1)["value"]
    assert got[0] is got


def test_this_is_a_dict_with_attributes(collection, how):
    collection.insert_one({"_id": 1, "items": [{"keys": 2}], "get": 3})

    def map(this):
        whole = {"_id": 1, "items": [{"keys": 2}], "get": 3}
        assert isinstance(this, dict)
        assert (this.items[0].keys, this.get("get"), list(this.items())) == (2, 3, [*whole.items()])
        assert (this.nope, this.values, hasattr(this, "nope")) == (None, None, False)
        assert getattr(this, "nope", 5) == 5
        assert json.loads(json.dumps(this)) == dict(**this) == whole
        for twin in pickle.loads(pickle.dumps(this)), copy.deepcopy(this), this.copy():
            assert twin.items[0].keys == 2
        emit(0, 1)

    assert collection.map_reduce(map, total, **how) == [{"_id": 0, "value": 1}]


def test_finalize_gets_attributes_on_what_reduce_built():
    results = docstore.scan(numbers(1)).map_reduce(
        by_key, lambda key, values: {"a": [{"b": 4}]}, finalize=lambda key, value: value.a[0].b
    )
    assert results == [{"_id": 0, "value": 4}]


def test_reduce_cannot_change_its_results_key():
    results = docstore.scan([{"k": {"a": 1}}]).map_reduce(by_key, lambda key, _: key.pop("a"))
    assert results == [{"_id": {"a": 1}, "value": 1}]


def test_decimals_add_to_34_digits(collection, how):
    collection.insert_many({"k": 0, "v": Decimal128(text)} for text in ["1E+33", "1"])
    expected = [{"_id": 0, "value": Decimal128(str(10**33 + 1))}]
    assert collection.map_reduce(by_key, total, **how) == expected
    assert list(collection.map_reduce(by_key, total, "out", **how).find()) == expected


def test_a_dbref_is_a_document_in_a_job_and_a_dbref_outside(collection):
    collection.insert_one({"_id": 1, "to": DBRef("people", 7)})
    assert collection.find_one() == {"_id": 1, "to": DBRef("people", 7)}
    assert collection.distinct("to") == [DBRef("people", 7)]
    assert collection.map_reduce(lambda this: emit(this.to["$id"], 1), total)[0]["_id"] == 7


def test_a_key_too_large_for_memory_has_a_length_and_one_pass(collection):
    collection.insert_many(numbers(30_000, keys=1))

    def run(reduce):
        return collection.map_reduce(by_key, reduce, memory="200KB")[0]["value"]

    assert run(lambda key, values: [len(values), list(values)]) == [30_000, list(range(30_000))]
    for misuse in lambda k, v: v[0], lambda k, v: sum(v) + sum(v), lambda k, v: v.sort():
        with pytest.raises(JobError, match=r"memory=.*combine="):
            run(misuse)


def test_one_document_may_emit_more_than_fits():
    def flood(this):
        for n in range(50_000):
            emit(n % 2, 1)

    assert as_dict(docstore.scan([{}]).map_reduce(flood, total, memory="64KB")) == {
        0: 25_000,
        1: 25_000,
    }


def test_the_response(collection):
    collection.insert_many(numbers(10))
    inline = collection.map_reduce(by_key, total, {"inline": 1}, query={"v": {"$lt": 5}})
    assert inline.pop("timeMillis") >= 0
    assert inline == {
        "results": [{"_id": 0, "value": 3}, {"_id": 1, "value": 5}, {"_id": 2, "value": 2}],
        "counts": {"input": 5, "emit": 5, "reduce": 3, "output": 3},
        "counters": {},
        "ok": 1,
    }
    assert collection.map_reduce(by_key, total, "out", full_response=True)["result"] == "out"
    assert collection.mapReduce(by_key, total, {"out": "out"}) == collection.database.out


def test_a_scan_writes_to_any_collection(db):
    docstore.scan(numbers(3)).map_reduce(by_key, total, {"merge": db.out})
    assert as_dict(db.out.find()) == {0: 0, 1: 1, 2: 2}
    with pytest.raises(OperationFailure, match="out=db"):
        docstore.scan(numbers(3)).map_reduce(by_key, total, "out")


def test_a_scan_leaves_the_callers_dicts_alone(how):
    documents = numbers(3)
    docstore.scan(documents).map_reduce(lambda this: this.clear(), total, **how)
    assert documents == numbers(3)


def test_a_one_shot_iterable_is_read_once():
    scanned = docstore.scan(iter(numbers(3)))
    assert len(scanned.map_reduce(by_key, listed)) == 3
    with pytest.raises(InvalidOperation, match="read already"):
        scanned.map_reduce(by_key, listed)


def test_a_job_reads_one_snapshot(tmp_path):
    path = tmp_path / "shop.db"

    def map(this):
        if this.v % 100 == 0:
            with docstore.connect(path) as other:
                docstore.scan([{"k": this.v + 300, "v": 0}]).map_reduce(
                    by_key, first, {"merge": other.c}
                )
        emit(0, this.v)

    with docstore.connect(path) as db:
        db.c.insert_many(numbers(1000))
        assert db.c.map_reduce(map, listed, workers=2) == [{"_id": 0, "value": list(range(1000))}]
        assert db.c.find_one(900) == {"_id": 900, "value": 0}


def test_progress_is_drawn_when_asked_for(collection, capsys):
    collection.insert_many(numbers(10))
    collection.map_reduce(by_key, total)
    assert capsys.readouterr() == ("", "")
    collection.map_reduce(by_key, total, progress=True)
    assert "100%" in capsys.readouterr().err
