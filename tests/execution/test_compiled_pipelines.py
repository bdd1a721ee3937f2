"""Compiling never changes a pipeline's answer. ROUNDS=500 makes a long run."""

import math
import os
import warnings
from collections import Counter
from datetime import datetime

import pytest
from bson import Decimal128, Int64
from pymongo.errors import OperationFailure

from docstore.language.compiled.expressions import OPERATORS
from docstore.language.expressions import parse_expression
from docstore.language.expressions.terms import Operation, nodes_in
from tests.generator import FIELDS, PATHS, Generator
from tests.support import exactly, numbers, roomier

ROUNDS = int(os.environ.get("ROUNDS", "2"))
NAMES = [path for path in PATHS if "." not in path]
ACCUMULATORS = [
    "$sum",
    "$sum",
    "$avg",
    "$min",
    "$max",
    "$first",
    "$last",
    "$push",
    "$addToSet",
    "$stdDevPop",
]
DATE_FORMATS = ["%Y-%m-%d", "%H:%M:%S.%L", "%j %w %U %G %V %u"]
BOUNDARIES = [[0, 1.0, 2, Int64(5)], [-math.inf, 1.5, math.inf], ["a", "b", "c"]]
UNITS = ["year", "month", "week", "day", "hour", "minute", "second"]


class Groupings(Generator):
    """Pipelines that end in a group, mostly of operators that compile."""

    def term(self):
        number, text, array, date = (
            "$" + self.choice(FIELDS[kind]) for kind in ("number", "text", "array", "date")
        )
        if self.random() < 0.25:
            return self.choice(
                [
                    {"$round": [number, self.randrange(3)]},
                    {self.choice(["$substr", "$substrCP"]): [text, self.randrange(3), 2]},
                    {"$dateToString": {"date": date, "format": self.choice(DATE_FORMATS)}},
                    {"$dateTrunc": {"date": date, "unit": self.choice(UNITS)}},
                    {"$switch": {"branches": [{"case": self.path(), "then": 1}], "default": text}},
                    {"$let": {"vars": {"x": array}, "in": ["$$x", "$$x.x", "$$REMOVE"]}},
                    {"a": self.path(), "b": {"$add": [number, 2**31 - 2, 0.5]}},
                    {"$in": [self.path(), [1, "a", None]]},
                    "$$ROOT",
                ]
            )
        while True:
            term = self.expression(depth=self.choice([0, 1, 1, 2]))
            calls = (x for x in nodes_in(parse_expression(term)) if isinstance(x, Operation))
            if all(each.operator in OPERATORS for each in calls):
                return term

    def step(self):
        name, other = self.sample(NAMES, 2)
        unwinding = {"path": f"${name}", "preserveNullAndEmptyArrays": True}
        return self.choice(
            [
                {"$match": self.filter()},
                {"$match": {"$expr": self.term()}},
                {"$set": {name: self.term(), other: self.path()}},
                {"$project": dict.fromkeys(self.sample(NAMES, 6), 1) | {name: self.term()}},
                {"$project": {"_id": 0, name: 0}},
                {"$unset": [name, other]},
                {"$unwind": self.choice([f"${name}", "$r", unwinding])},
            ]
        )

    def grouping(self):
        outputs = {
            name: {self.choice(ACCUMULATORS): self.choice([self.path(), self.term(), 1])}
            for name in "abc"[: self.randrange(4)]
        }
        key = self.choice([None, "$k", "$_id", "$_id", {"p": "$k", "q": self.path()}, self.term()])
        bucket = {"groupBy": self.path(), "boundaries": self.choice(BOUNDARIES), "output": outputs}
        bucket |= self.choice([{}, {"default": None}, {"default": "other"}, {"default": -9}])
        rarer = [{"$count": "n"}, {"$sortByCount": "$k"}, {"$bucket": bucket}]
        last = self.choice([{"$group": {"_id": key, **outputs}}] * 8 + rarer)
        return [*(self.step() for _ in range(self.choice([0, 0, 1, 1, 2, 3]))), last]


def outcome(collection, pipeline, **options):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            results = exactly(list(collection.aggregate(pipeline, **options)))
        except OperationFailure as error:
            results = error.code, str(error)
    return results, [str(each.message) for each in warned]


def test_generated_pipelines_give_the_interpreters_answers(db):
    tally = Counter()
    for seed in range(ROUNDS):
        generator = Groupings(seed)
        # One fault fails a whole pipeline, so some collections are very small.
        collections = [db[f"c{seed}_{size}"] for size in (1, 3, 12)]
        for collection, size in zip(collections, (1, 3, 12), strict=True):
            collection.insert_many(generator.documents(size))
        for _ in range(150):
            pipeline, collection = generator.grouping(), generator.choice(collections)
            compiled = outcome(collection, pipeline)
            assert compiled == outcome(collection, pipeline, compile=False), (seed, pipeline)
            if isinstance(compiled[0][1], list):
                tally["ran"] += 1
                tally["compiled"] += not collection.aggregate(pipeline, explain=True)["why"]
    print(f"{tally['compiled']:,} of the {tally['ran']:,} pipelines that ran were wholly compiled")
    assert tally["compiled"] > tally["ran"] / 2 > 150 * ROUNDS / 4


@pytest.mark.parametrize("operator", ["$toInt", "$toDouble", "$toString"])
def test_a_conversion_takes_what_the_interpreter_takes(collection, operator):
    for value in "12", "+1", "-0", ".5", " 1", "1\n", "", "1_0", "1e3", "2147483648", datetime.min:
        collection.replace_one({}, {"v": value}, upsert=True)
        stages = [{"$group": {"_id": {operator: "$v"}}}]
        assert outcome(collection, stages) == outcome(collection, stages, compile=False)


def test_explain_says_which_stages_are_compiled(collection):
    stages = [
        {"$match": {"k": 1}},
        {"$set": {"w": {"$multiply": ["$v", 2]}}},
        {"$group": {"_id": "$k", "w": {"$sum": "$w"}}},
        {"$sort": {"w": 1}},
    ]
    plan = collection.aggregate(stages, explain=True)
    assert list(plan["stages"].values()) == ["compiled", "compiled", "compiled", "interpreted"]
    assert (plan["fields"], plan["why"]) == (["k", "v"], [])
    stages[1] = {"$set": {"w": {"$pow": ["$v", 2]}}}
    plan = collection.aggregate(stages, explain=True)
    assert list(plan["stages"].values()) == ["compiled", *["interpreted"] * 3]
    assert plan["why"] == ["stage 2 ($set): has $pow"]


@pytest.mark.parametrize("odd", [1.5, Decimal128("1.5")], ids=["compiled", "handed back"])
def test_a_large_group_is_the_same_on_threads_on_workers_and_spilled(collection, copied, odd):
    documents = numbers(9000, keys=7)
    documents[5000]["v"] = odd
    collection.insert_many(documents)
    outputs = {name[1:]: {name: "$v"} for name in ("$sum", "$avg", "$max", "$last", "$push")}
    for rest in [], [{"$set": {"n": {"$size": "$push"}}}]:
        stages = [{"$group": {"_id": "$k", **outputs}}, *rest]
        for options in roomier(copied), {"workers": 2}:
            assert outcome(collection, stages, **options) == outcome(collection, stages, workers=1)


@pytest.mark.parametrize("odd", [Int64(1), "a", Decimal128("1.5")], ids=repr)
@pytest.mark.parametrize("usual", [(2**31 - 1, 1 - 2**31), (0.1, 1e17), (0.5, -0.5), (None, None)])
def test_a_group_is_the_same_when_tasks_fold_their_rows(collection, usual, odd):
    """Each document is a task's worth. The second has so many keys that it is not folded."""
    keys = [[{"a": 1}], [{"a": 1.0}, *range(9)], [{"a": 1}], [{"a": 1}]]
    values = [usual[:1] * 1100, usual * 5, [odd, *usual * 550], usual[1:] * 1100]
    padding = "x" * 2**21
    collection.insert_many(
        {"k": k, "v": v, "_": padding} for k, v in zip(keys, values, strict=True)
    )
    names = "$sum", "$avg", "$min", "$max", "$first", "$last"
    outputs = {name[1:]: {name: "$v"} for name in names}
    for some in outputs, {}, *({name: outputs[name]} for name in ("sum", "min", "last")):
        stages = [{"$unwind": "$k"}, {"$unwind": "$v"}, {"$group": {"_id": "$k", **some}}]
        assert outcome(collection, stages) == outcome(collection, stages, workers=1)


def test_a_group_too_large_for_memory_is_folded_a_stretch_at_a_time(collection):
    values = [n / 7 for n in range(50_000)]
    collection.insert_one({"v": values})
    outputs = {name[1:]: {name: "$v"} for name in ("$sum", "$first", "$last")}
    stages = [{"$unwind": "$v"}, {"$group": {"_id": None, **outputs}}]
    assert list(collection.aggregate(stages, memory="8MB")) == [
        {"_id": None, "sum": math.fsum(values), "first": values[0], "last": values[-1]}
    ]


def test_a_large_document_that_a_loop_reads_is_the_right_one_on_each_turn(collection):
    rows = [{"cells": list(range(size))} for size in (100, 1, 200)]
    collection.insert_one({"rows": rows, "turns": [1, 2, 3], "fixed": rows[0]})
    outputs = {name: {"$push": {"$size": f"${name}.cells"}} for name in ("rows", "fixed")}
    stages = [{"$unwind": "$rows"}, {"$unwind": "$turns"}, {"$group": {"_id": None, **outputs}}]
    assert list(collection.aggregate(stages)) == [
        {"_id": None, "rows": [100] * 3 + [1] * 3 + [200] * 3, "fixed": [100] * 9}
    ]


def test_an_error_names_the_stage_and_the_document(collection, copied):
    collection.insert_many({"_id": n, "v": n - 5000} for n in range(9000))
    stages = [{"$set": {"w": {"$divide": [1, "$v"]}}}, {"$count": "n"}]
    with pytest.raises(OperationFailure, match=r"stage 1 \(\$set\) failed on .* _id 5000"):
        collection.aggregate(stages, **copied)
