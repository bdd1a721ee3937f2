"""What is looked up, folded or bundled at a large size answers as it does one by one."""

import json
import random
from datetime import UTC, date, datetime, timedelta, timezone
from enum import IntEnum, StrEnum
from typing import NamedTuple

import pytest
from bson import Decimal128, Int64

import docstore
from docstore import emit

VALUES = [
    None,
    True,
    1,
    1.0,
    Int64(2),
    Decimal128("2"),
    float("nan"),
    "a",
    [],
    [1],
    {"b": 1},
    *range(3, 9),
]


def ids(collection, query):
    return {each["_id"] for each in collection.find(query, ["_id"])}


@pytest.mark.parametrize("seed", range(5))
def test_many_clauses_match_what_each_does(collection, seed):
    pick = random.Random(seed)
    shapes = [*VALUES, VALUES, *(pick.sample(VALUES, 14) for _ in range(9))]
    shapes += [{"b": each} for each in shapes] + [[{"b": each}, {}] for each in shapes]
    collection.insert_many([{}, *({"a": each, "k": at % 2} for at, each in enumerate(shapes))])
    path, values = pick.choice(["a", "a.b", "a.0"]), pick.sample(VALUES, 10)
    equal = [ids(collection, {path: each}) for each in values]
    assert ids(collection, {path: {"$all": values}}) == set.intersection(*equal)
    unequal = {"$and": [{path: {"$ne": each}} for each in values]}
    assert ids(collection, unequal) == ids(collection, {}) - set.union(*equal)
    branches = [{"k": at % 2, path: {"$in": [each, 3]}} for at, each in enumerate(values)]
    branches.append({"a": {"$size": 2}})
    some = set.union(*(ids(collection, each) for each in branches))
    assert ids(collection, {"$or": branches}) == some
    assert ids(collection, {"$nor": branches}) == ids(collection, {}) - some


@pytest.mark.parametrize(
    "bounds", [(None, 0), (0, None), (None, None), (-30, 0), (-5, 25), (20, 50), (-60, -20)]
)
@pytest.mark.parametrize("kind", ["documents", "range"])
def test_a_wide_window_gives_what_a_group_of_its_documents_does(kind, bounds):
    pick = random.Random(0)
    places = sorted(pick.sample(range(90), 70)) if kind == "range" else range(70)
    rows = [{"t": t, "a": pick.choice([None, "x", t, pick.random(), 7, 1e20])} for t in places]
    outputs = {
        name[1:]: {name: "$a"}
        for name in ("$sum", "$avg", "$min", "$last", "$push", "$addToSet", "$stdDevPop")
    }
    outputs["top"] = {"$topN": {"n": 3, "sortBy": {"a": -1}, "output": "$t"}}
    outputs["p"] = {"$percentile": {"input": "$a", "p": [0, 0.5, 1], "method": "approximate"}}
    window = {kind: ["unbounded" if each is None else each for each in bounds]}
    windowed = {name: {**each, "window": window} for name, each in outputs.items()}
    stage = {"$setWindowFields": {"sortBy": {"t": 1}, "output": windowed}}
    got = {row.pop("t"): row for row in docstore.scan(rows).aggregate([stage, {"$unset": "a"}])}
    low, high = (far if each is None else each for each, far in zip(bounds, (-99, 99), strict=True))
    members = [{**row, "of": t} for t in places for row in rows if t + low <= row["t"] <= t + high]
    groups = docstore.scan(members).aggregate([{"$group": {"_id": "$of", **outputs}}])
    expected = {group.pop("_id"): group for group in groups}
    assert {t: got[t] for t in expected} == expected


def joined(collection, **stage):
    stage = {"from": collection.name, "as": "r", **stage}
    rows = collection.aggregate([{"$lookup": stage}])
    return [[each["_id"] for each in row["r"]] for row in rows]


def test_a_join_by_several_keys_finds_each_document_once_and_in_order(collection):
    collection.insert_many({"_id": n, "k": [n % 2, 2 + n % 3]} for n in range(60))
    assert joined(collection, localField="k", foreignField="k") == [
        [m for m in range(60) if m % 2 == n % 2 or m % 3 == n % 3] for n in range(60)
    ]


def test_documents_share_a_joins_answer_only_if_it_would_be_the_same(collection):
    collection.insert_many({"_id": n, "k": 0} for n in range(30))
    by_k = {"localField": "k", "foreignField": "k"}
    later = [{"$match": {"$expr": {"$gte": ["$_id", "$$id"]}}}, {"$limit": 1}]
    found = joined(collection, **by_k, let={"id": "$_id"}, pipeline=later)
    assert found == [[n] for n in range(30)]
    drawn = joined(collection, **by_k, pipeline=[{"$sample": {"size": 1}}])
    assert len({each for [each] in drawn}) > 1


def test_an_inner_join_follows_the_outer_ones_variable(collection):
    collection.insert_many({"_id": n} for n in range(5))
    same = [{"$match": {"$expr": {"$eq": ["$_id", "$$id"]}}}]
    inner = [{"$limit": 1}, {"$lookup": {"from": collection.name, "pipeline": same, "as": "s"}}]
    inner += [{"$unwind": "$s"}, {"$replaceWith": "$s"}]
    assert joined(collection, let={"id": "$_id"}, pipeline=inner) == [[n] for n in range(5)]


def test_a_random_expression_is_no_constant(collection):
    collection.insert_many({} for _ in range(5))
    drawn = collection.aggregate([{"$set": {"r": {"$add": [1, {"$rand": {}}]}}}])
    assert len({each["r"] for each in drawn}) == 5


def test_the_root_of_a_redaction_is_no_constant(collection):
    collection.insert_many({"_id": n} for n in range(300))
    odd = {"$cond": [{"$mod": ["$$ROOT._id", 2]}, "$$KEEP", "$$PRUNE"]}
    assert [each["_id"] for each in collection.aggregate([{"$redact": odd}])] == [*range(1, 300, 2)]


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_tiny_files_are_read_in_order_and_combine_alike_on_any_workers(tmp_path, suffix):
    for n in range(200):
        text = json.dumps({"a": n}) if suffix == "json" else f"a,b\n{n},x\n"
        (tmp_path / f"{n:03}.{suffix}").write_text(text)
    files = docstore.scan(tmp_path)
    assert [each["a"] for each in files.find()] == list(range(200))
    job = (lambda this: emit(0, this.a / 7)), lambda key, values: sum(values)
    alone, shared = (files.map_reduce(*job, combine=True, workers=n) for n in (1, 2))
    assert alone == shared == [{"_id": 0, "value": pytest.approx(19900 / 7)}]


class Day(NamedTuple):
    on: date
    shop: str


@pytest.mark.parametrize(
    ("key", "spelling"),
    [
        (Day(date(1, 1, 1), "a"), [datetime.min, "a"]),
        ({"on": date(2024, 2, 29)}, {"on": datetime(2024, 2, 29)}),
        ([datetime(2020, 1, 1, 0, 0, 0, 1999, UTC)], [datetime(2020, 1, 1, 0, 0, 0, 1000)]),
        ([datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=9)))], [datetime(2019, 12, 31, 15)]),
        ([StrEnum("Size", "small").small, IntEnum("Rank", "first").first], ["small", 1]),
    ],
)
def test_a_key_is_one_with_its_bson_spelling(key, spelling):
    def map(this):
        emit(key, date(2020, 5, 1))
        emit(spelling, date.max)

    found = docstore.scan([{}]).map_reduce(map, lambda key, days: str(days[0]), workers=1)
    assert found == [{"_id": spelling, "value": "2020-05-01"}]
