"""State that a job carries between documents is right or refused, wherever it is kept."""

import dataclasses
import functools
import heapq
import itertools
import logging
import queue
import random
import sqlite3
import time
from collections import Counter, OrderedDict, defaultdict
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from pathlib import PurePath
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import docstore
from docstore import JobError, counter, emit
from mapreduce.functions.javascript.scripts import functions_in
from tests.support import as_dict, total

START = datetime(2020, 1, 1)
VISITS = docstore.scan(
    [{"n": n, "user": f"u{n // 4 % 50}", "at": START + timedelta(seconds=n)} for n in range(2000)]
)
CARRYING, HARMLESS = {}, {}


def carrying(make):
    CARRYING[make.__name__] = make


def harmless(make):
    HARMLESS[make.__name__] = make


def once(seen, this):
    if this.user not in seen:
        seen[this.user] = True
        emit("users", 1)


@carrying
def a_date_in_a_closure():
    previous = None

    def map(this):
        nonlocal previous
        emit("gaps", (this.at - previous).seconds if previous else 0)
        previous = this.at

    return map


@carrying
def the_first_date():
    first = None

    def map(this):
        nonlocal first
        first = first or this.at
        emit("ages", (this.at - first).seconds)

    return map


@carrying
def a_flag_for_the_first_document():
    flags = {"header": True}

    def map(this):
        emit("rows", not flags["header"])
        flags["header"] = False

    return map


@carrying
def a_partials_argument():
    return functools.partial(once, {})


@carrying
def an_attribute_made_on_first_use():
    class Map:
        def __call__(self, this):
            once(vars(self).setdefault("seen", {}), this)

    return Map()


@carrying
def slots_deep_in_a_dict():
    @dataclasses.dataclass(slots=True)
    class Tally:
        visits: int = 0

    tallies = {f"u{n}": [Tally()] for n in range(50)}

    def map(this):
        tallies[this.user][0].visits += 1
        emit("users", tallies[this.user][0].visits == 1)

    return map


@carrying
def a_class_attribute():
    class Ids:
        given = {}  # noqa: RUF012

    return lambda this: emit(Ids.given.setdefault(this.user, len(Ids.given)), 1)


@carrying
def a_cache_that_hands_out_one_object():
    seen = functools.cache(lambda: {})
    return lambda this: once(seen(), this)


@carrying
def a_bounded_cache_first_used_late():
    seen = functools.lru_cache(lambda: {})
    return lambda this: once(seen(), this) if this.n > 1990 else emit(0, 0)


@carrying
def a_bound_method():
    add = (seen := set()).add
    has = seen.__contains__
    return lambda this: has(this.user) or add(this.user) or emit("users", 1)


@carrying
def a_defaultdict_of_lists():
    groups = defaultdict(list)
    return lambda this: groups[this.n].append(1) or emit(0, 1)


@carrying
def a_counter():
    counts = Counter()
    return lambda this: counts.update([this.user]) or emit(0, counts[this.user])


@carrying
def a_heap():
    top = []
    return lambda this: heapq.heappush(top, this.n) or emit(0, top[0])


@carrying
def an_array():
    counts = np.zeros(3)
    return lambda this: counts.__iadd__(1) is None or emit(0, counts[0])


@carrying
def tickets_in_an_attribute():
    holder = SimpleNamespace(inner=SimpleNamespace(tickets=iter(range(10**6))))
    return lambda this: emit(next(holder.inner.tickets), 1)


@carrying
def a_generator_made_on_first_use():
    tickets = functools.cache(lambda: (n for n in itertools.count()))
    return lambda this: emit(next(tickets()), 1)


@carrying
def a_packages_object_made_on_first_use():
    waiting = functools.cache(queue.Queue)
    return lambda this: waiting().put(1) or emit(0, waiting().qsize())


@carrying
def a_database_opened_on_first_use():
    @functools.cache
    def seen():
        return sqlite3.connect(":memory:").execute("CREATE TABLE seen (user UNIQUE)").connection

    insert = "INSERT OR IGNORE INTO seen VALUES (?)"
    return lambda this: emit("users", seen().execute(insert, [this.user]).rowcount)


@carrying
def a_counter_of_first_visits():
    seen = {}

    def map(this):
        counter("users", this.user not in seen)
        seen[this.user] = True

    return map


@carrying
def a_dict_that_is_meant_as_the_result():
    firsts = {}
    return lambda this: firsts.setdefault(this.user, 1) and None


@carrying
def a_large_table_that_changes_in_the_last_task():
    table = {n: [n] for n in range(20_000)}
    return lambda this: emit(0, table[7].pop() if this.n == 1999 else 0)


@carrying
def first_visits_with_the_time():
    seen = {}

    def map(this):
        if this.user not in seen:
            seen[this.user] = True
            emit("users", time.time())

    return map


@carrying
def counts_in_a_series():
    visits = pd.Series(0, [f"u{n}" for n in range(50)])

    def map(this):
        visits[this.user] += 1
        emit("regulars", visits[this.user] == 1000)

    return map


@carrying
def objects_in_a_large_table():
    table = [SimpleNamespace(visits=0) for _ in range(20_000)]

    def map(this):
        table[0].visits += 1
        emit("marks", table[0].visits == 10**6)

    return map


@pytest.mark.slow
@pytest.mark.parametrize("name", CARRYING)
def test_state_between_documents_is_refused(name, copied):
    with pytest.raises(JobError, match="workers=1"):
        VISITS.map_reduce(CARRYING[name](), total, **copied)


def test_a_reduce_cannot_read_what_map_left():
    names = {}

    def map(this):
        emit(this.n % 5, names.setdefault(this.n % 5, "known") and 1)

    with pytest.raises(JobError, match="names"):
        VISITS.map_reduce(map, lambda key, values: names.get(key))


@harmless
def a_cached_function():
    words = functools.lru_cache(8)(lambda user: [user.upper()])
    return lambda this: emit(words(this.user)[0], 1)


@harmless
def a_dict_as_a_cache():
    known = {}

    def map(this):
        if this.user not in known:
            known[this.user] = PurePath(this.user)
        emit(str(known[this.user]), 1)

    return map


@harmless
def reads_of_a_defaultdict():
    rates = defaultdict(list, u1=[1, 2])
    return lambda this: emit(len(rates[this.user]), 1)


@harmless
def a_table_filled_in_place_on_first_use():
    state = SimpleNamespace(is_loaded=False, known=set())

    def map(this):
        if not state.is_loaded:
            state.known.update(["u1", "u2"])
            state.is_loaded = True
        emit(this.user in state.known, 1)

    return map


@harmless
def a_model_first_needed_late():
    class Map:
        @functools.cached_property
        def model(self):
            return OrderedDict(weights=np.arange(3))

        def __call__(self, this):
            emit(0, int(self.model["weights"][2]) if this.n > 1500 else 1)

    return Map()


@harmless
def a_packages_object_with_scratch_space():
    matcher, log = SequenceMatcher(b="u10"), logging.getLogger("visits")

    def map(this):
        log.debug("comparing")
        matcher.set_seq1(this.user)
        emit(matcher.ratio(), 1)

    return map


@harmless
def a_cache_beside_random_numbers():
    known = {}
    return lambda this: emit(known.setdefault(this.user, this.user), random.random() // 1)


@harmless
def a_map_that_changes_its_document():
    known = {}
    return lambda this: emit(known.setdefault(this.user, this.user), this.pop("n"))


@harmless
def a_flag_and_a_set_first_needed_late():
    state = SimpleNamespace(is_loaded=False, known=set())

    def map(this):
        if this.n > 1500 and not state.is_loaded:
            state.known.add("u1")
            state.is_loaded = True
        emit(this.n > 1500 and this.user in state.known, 1)

    return map


@harmless
def a_cache_in_a_job_that_finds_nothing():
    known = {}
    return lambda this: emit(0, 1) if known.setdefault(this.user, False) else None


@pytest.mark.parametrize("name", HARMLESS)
def test_caches_and_tables_give_the_answer_of_one_process(name, copied):
    alone = VISITS.map_reduce(HARMLESS[name](), total, workers=1)
    assert VISITS.map_reduce(HARMLESS[name](), total, **copied) == alone


def test_a_cache_is_harmless_beside_values_that_differ_each_time(copied):
    known = {}

    def map(this):
        emit(known.setdefault(this.user, this.user), time.time())

    assert len(VISITS.map_reduce(map, lambda key, times: max(times), **copied)) == 50


def test_a_cache_is_harmless_beside_a_rare_random_event():
    words = functools.cache(str.split)

    def map(this):
        if words(this.user) and random.random() < 0.01:
            emit(0, 1)

    assert all(len(VISITS.map_reduce(map, total)) == 1 for _ in range(5))


ONCE = "if (!HELD[this.user]) { HELD[this.user] = 1; emit('users', 1); }"


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"{held} = {held} || {{}}; {ONCE.replace('HELD', held)}"
            for held in ("globalThis.seen", "Math.seen", "arguments.callee.seen", "emit.seen")
        ),
        "if (this.user !== globalThis.last) emit('runs', 1); last = this.user;",
        "n = (globalThis.n || 0) + 1; if (n % 1500 === 0) emit('marks', 1);",
    ],
)
def test_state_in_javascript_is_refused(body, copied):
    with pytest.raises(JobError, match="workers=1"):
        VISITS.map_reduce(f"function () {{ {body} }}", total, **copied)


@pytest.mark.parametrize(
    "file",
    [
        f"const HELD = {{}}; function map() {{ {ONCE} }}",
        f"var map = (function () {{ let HELD = {{}}; return function () {{ {ONCE} }} }})()",
    ],
)
def test_state_that_a_javascript_file_hides_is_refused(file, copied):
    with pytest.raises(JobError, match="workers=1"):
        VISITS.map_reduce(functions_in(file, {})["map"], total, **copied)


def test_javascripts_loop_counters_and_caches_are_harmless(copied):
    file = """
        var i; const upper = new Map();
        function map() {
            if (!upper.has(this.user)) upper.set(this.user, this.user.toUpperCase());
            letters = upper.get(this.user).split("");
            for (i = 0; i < letters.length; i++) emit(letters[i], 1);
        }
        function reduce(key, ones) { sum = 0; for (j in ones) sum += ones[j]; return sum; }
    """
    assert as_dict(VISITS.map_reduce(**functions_in(file, {}), **copied))["U"] == 2000
