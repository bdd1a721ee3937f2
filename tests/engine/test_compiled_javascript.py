"""Compiled JavaScript gives what QuickJS gives. ROUNDS=200 makes a long run."""

from collections import Counter
from datetime import date, datetime

import pytest
from bson import Code

import docstore
from docstore import emit
from mapreduce.functions.javascript import runtime
from mapreduce.functions.javascript.scripts import functions_in
from tests.engine.test_generated_jobs import (
    DOCUMENTS,
    ROUNDS,
    assert_mostly_compiled,
    count_compiled,
    outcome,
)
from tests.generated_javascript import SCOPE, Jobs

JOBS_IN_A_ROUND = 30
SUM = "function (key, values) { return Array.sum(values); }"


def why_after_agreeing(collection, **job):
    assert outcome(collection, **job)[0] == outcome(collection, **job, compile=False)[0]
    return "; ".join(collection.map_reduce(**job, explain=True)["why"])


def test_generated_jobs_give_the_answers_of_quickjs(db):
    tally = Counter()
    for seed in range(ROUNDS):
        jobs, collection = Jobs(seed), db[f"c{seed}"]
        collection.insert_many(map(jobs.document, range(DOCUMENTS)))
        for _ in range(JOBS_IN_A_ROUND):
            functions = jobs.job()
            job = functions | {
                "scope": SCOPE,
                "on_error": jobs.choice(["skip", "skip", "skip", "raise"]),
                "out": jobs.choice([None, None, "results"]),
            }
            compiled, response = outcome(collection, **job)
            expected = outcome(collection, **job, compile=False)[0]
            assert compiled == expected, f"seed {seed}: {functions}"
            count_compiled(tally, collection, job, response)
    assert_mostly_compiled(tally, functions=0.9, documents=0.6, keys=0.6)


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("for (i = 0; i < 2; i++) emit(i, this.n)", ""),
        ("emit(TABLE[this.n + 6], TABLE.b)", ""),
        ("var key = {n: 0}; emit(key, ++key.n)", ""),
        ("emit(1, true); emit(1, 'a')", ""),
        ("var Math = {floor: 1}; emit(1, Math.floor(2))", "calls .floor"),
        ("if (this.n) last = 1; emit(1, last)", "reads last, which it may not have assigned"),
        ("'use strict'; i = 1; emit(i, 1)", "assigns to i, which is not declared"),
        ("emit(1, x); let x = 1", "reads x before it is declared"),
        ("const x = 1; x++; emit(1, x)", "assigns to x"),
        ("var arguments; emit(1, typeof arguments)", "reads arguments"),
        ("[1].forEach(function () { emit(1, this.n) })", "uses `this`"),
        ("emit(1, (() => { return\n(5) })())", "uses `return`"),
        ("emit(1, [1, , 2])", "uses `[1, , 2]`"),
        ("emit(1, 010)", "uses `010`"),
        ("emit(1, '\\ud83d')", "uses `\\ud83d`"),
        ("emit(1, {__proto__: {a: 1}}.a)", "uses `__proto__"),
        ("emit(1, [1, 2].sort((a, b) => { return a > b }))", "uses `(a, b)"),
        ("emit(1, undefined())", "calls undefined"),
        ("this.n = 2; emit(1, this.n)", "changes its document"),
        ("var t = TABLE; t.a = 1.5; emit(1, 1)", "may be part of TABLE"),
        ("Array.sum = () => 7; emit(1, 1)", "reduce: reads JavaScript's built-ins"),
    ],
)
def test_a_map_is_compiled_only_if_that_is_safe(collection, body, why):
    collection.insert_one({"n": 1})
    job = {"map": f"function () {{ {body} }}", "reduce": SUM, "scope": SCOPE}
    found = why_after_agreeing(collection, **job)
    assert why in found if why else not found


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("var RATES = {a: -2}; function rate(k) { return RATES[k]; }", ""),
        ("const rate = (k) => k.length", ""),
        ("function rate() { return 1 }; Array.sum = () => 7", "as it loads"),
        ("function rate() { return parseInt('1') }; function parseInt() {}", "redefines parseInt"),
    ],
)
def test_a_file_is_compiled_if_it_only_defines_things(collection, more, why):
    collection.insert_one({"k": "a"})
    file = f"function map() {{ emit(1, rate(this.k)) }}\nvar reduce = {SUM};\n{more}"
    found = why_after_agreeing(collection, **functions_in(file, {}))
    assert why in found if why else not found


@pytest.mark.parametrize(
    ("scope", "why"),
    [({"f": Code("x => x + 1")}, ""), ({"f": Code("x => isNaN(x)"), "isNaN": 1}, "redefines")],
)
def test_a_scope_may_hold_functions(collection, scope, why):
    collection.insert_one({"n": 1})
    found = why_after_agreeing(collection, map="emit(1, f(this.n))", reduce=SUM, scope=scope)
    assert why in found if why else not found


@pytest.mark.parametrize("value", [(1, 2), {1: 2}, date(2020, 1, 2), 2**53, 2**53 + 1, 2.0, {3}])
def test_values_from_python_arrive_as_they_do_in_quickjs(collection, value):
    collection.insert_one({})
    reduce = "(key, [value]) => [key, typeof value, value[1] || value]"
    for each in (reduce, "(key, values) => values", "(key, values) => values.length"):
        why_after_agreeing(collection, map=lambda this: emit(1.0, value), reduce=each)


@pytest.mark.parametrize(
    ("call", "compiled", "handed_back"),
    [
        ("parseInt(x)", [1 / 3, -7.9, 1e-6, 1e15 + 0.5, "12"], [1e-7, 1e21, float("inf"), "1.5"]),
        ("parseFloat(x)", [1 / 3, 1e-7, float("-inf"), "1.5"], [None, True]),
        ("new Date(x)", [datetime(1969, 12, 31, 1), -1, 1e12], [0.5, 1e15, "2020-01-02", None]),
        ("Date.UTC(x, 1, 29)", [1968, 2020.0], [2021, 20]),
    ],
)
def test_a_call_is_handed_back_only_where_its_rule_is_rare(collection, call, compiled, handed_back):
    collection.insert_many({"_id": n, "x": x} for n, x in enumerate(compiled + handed_back))
    job = {"map": f"var x = this.x; emit(this._id, {call})", "reduce": None}
    assert not why_after_agreeing(collection, **job)
    assert outcome(collection, **job)[1]["handedBack"] == len(handed_back)


def test_a_loop_over_a_nested_array_does_not_decode_it_on_each_turn(collection):
    """If it did, the program would run out of memory, and hand the document back."""
    collection.insert_one({"rows": [{"cells": list(range(size))} for size in (5000, 1, 6000)]})
    body = """for (var i = 0; i < this.rows.length; i++)
        for (var j = 0; j < this.rows[i].cells.length; j++) emit(i, this.rows[i].cells[j])"""
    assert not why_after_agreeing(collection, map=body, reduce=SUM)
    assert outcome(collection, map=body, reduce=SUM)[1]["handedBack"] == 0


def test_the_languages_mix_in_one_program(collection):
    collection.insert_many([{"n": 1.5}, {"n": 2.5}])
    job = {"map": "emit(1, this.n)", "reduce": SUM, "finalize": lambda key, total: [total]}
    assert not why_after_agreeing(collection, **job)


def test_a_loop_that_never_ends_meets_the_limit_on_time(collection, monkeypatch):
    monkeypatch.setattr(runtime, "SECONDS", 1)
    collection.insert_one({})
    assert collection.map_reduce("for (;;) {}", None, explain=True)["map"] == "compiled"
    with pytest.raises(docstore.JobError, match="does a loop never end"):
        collection.map_reduce("for (;;) {}", None)
