"""A compiled filter agrees with the closures whenever it is sure. ROUNDS=500 makes a long run."""

import os
import random
from collections import Counter
from datetime import datetime
from itertools import filterfalse

import bson
import pytest
from bson import DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex
from pymongo.errors import OperationFailure

from docstore.language.query import Query
from mapreduce.native import read_bson
from mapreduce.native.machine import Verdict

ROUNDS = int(os.environ.get("ROUNDS", "4"))
USUAL = [None, None, True, False, 0, 1, 1, 2, Int64(1), 1.0, -0.0, 1.5, "", "a", "é", "a\0"]
USUAL += [datetime(1969, 1, 1), datetime(1970, 1, 1), ObjectId("0" * 24), ObjectId("f" * 24)]
ODD = [2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2.0**63, float("nan"), float("inf"), "\U00010000"]
ODD += ["\uffff", Decimal128("1"), b"a", Regex("a"), MinKey(), MaxKey(), DatetimeMS(2**60)]
NAMES = ["a", "a", "a", "b", "b", "0", "1", "01"]
TYPES = "double string object array objectId bool date null int long number decimal undefined"


class Filters(random.Random):
    def scalar(self):
        return self.choice(ODD if self.random() < 0.03 else USUAL)

    def value(self, depth):
        shape = self.random() if depth else 1
        if shape < 0.35:
            return [self.value(depth - 1) for _ in range(self.randrange(4))]
        return self.document(depth - 1) if shape < 0.65 else self.scalar()

    def document(self, depth):
        return {name: self.value(depth) for name in self.choices(NAMES, k=self.randrange(5))}

    def operators(self, depth):
        operands = {
            **dict.fromkeys(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"], self.scalar),
            **dict.fromkeys(["$in", "$nin", "$all"], self.scalars),
            "$exists": lambda: self.random() < 0.5,
            "$type": lambda: self.sample(TYPES.split(), self.randint(1, 2)),
            "$size": lambda: self.choice([0, 1, 2.0]),
        }
        if depth and self.random() < 0.4:
            inner = self.choice([self.operators, self.filter])(depth - 1)
            return self.choice([{"$elemMatch": inner}] * 3 + [{"$not": self.operators(depth - 1)}])
        return {name: operands[name]() for name in self.sample(list(operands), self.randint(1, 2))}

    def scalars(self):
        return [self.scalar() for _ in range(self.choice([0, 1, 2, 3, 15]))]

    def filter(self, depth):
        if depth and self.random() < 0.2:
            clauses = [self.filter(depth - 1) for _ in range(self.randint(1, 3))]
            return {self.choice(["$and", "$or", "$nor"]): clauses}
        path = ".".join(self.choices(NAMES, k=self.choice([1, 1, 2, 2, 3])))
        return {path: self.scalar() if self.random() < 0.2 else self.operators(depth)}


def is_refused(query):
    try:
        query.compiled()
    except OperationFailure:
        return True
    return False


def test_generated_filters_give_the_closures_answers():
    tally = Counter()
    for seed in range(ROUNDS):
        filters = Filters(seed)
        data = b"".join(bson.encode(filters.document(3)) for _ in range(100))
        documents = read_bson(data)
        for query in filterfalse(is_refused, (Query(filters.filter(2)) for _ in range(500))):
            verdicts, matches = query.sieve.judge(data), query.compiled().matches
            tally.update(verdicts)
            for verdict, document in zip(verdicts, documents, strict=True):
                wrong = Verdict.FAILS if matches(document) else Verdict.PASSES
                assert verdict != wrong, (query.spec, document)
    print({verdict.name: tally[verdict] for verdict in Verdict})
    assert min(tally[Verdict.PASSES], tally[Verdict.FAILS]) > tally[Verdict.UNSURE]


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        pytest.param({"a": {"$in": [2**62 + 1, 2.0**62]}}, 1, id="members too large to compare"),
        pytest.param({"a.99999999999999999999": None}, 1, id="an index past 64 bits"),
    ],
)
def test_what_the_machine_cannot_hold_is_left_to_the_closures(collection, query, matches):
    collection.insert_one({"a": 2**62})
    assert collection.count_documents(query) == matches
