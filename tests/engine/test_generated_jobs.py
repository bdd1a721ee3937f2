"""Compiling never changes a job's answer. ROUNDS=500 makes a long run."""

import os
import runpy
import warnings
from collections import Counter

import bson
import pytest

import docstore
from mapreduce.errors import Unstorable
from tests.generated_functions import PRELUDE, Jobs
from tests.support import exactly

ROUNDS = int(os.environ.get("ROUNDS", "2"))
JOBS_IN_A_ROUND = 60
DOCUMENTS = 16  # However many of so few are handed back, the machine still tries each.
ROLES = "map", "reduce", "combine", "finalize"


def loaded(path, source):
    path.write_text(PRELUDE + source, encoding="utf-8")
    module = runpy.run_path(str(path))
    return {"reduce": None} | {role: module[role] for role in ROLES if role in module}


def outcome(collection, **job):
    """All that a user can see of a job, and apart from that, its response."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            response = collection.map_reduce(**job, full_response=True, verbose=True)
        except (docstore.JobError, Unstorable) as error:
            return {"error": (type(error), str(error))}, None
    stored = job.get("out") and list(collection.database[job["out"]].find())
    skipped = response.get("skipped", {"count": 0, "first": []})
    return {
        "results": exactly(response.get("results", stored)),
        "counts": (response["counts"], response["counters"], skipped["count"]),
        "messages": [*map(str, skipped["first"]), *(str(each.message) for each in warned)],
    }, response


def count_compiled(tally, collection, job, response):
    why = collection.map_reduce(**job, explain=True)["why"]
    tally["functions"] += sum(bool(job.get(role)) for role in ROLES)
    tally["functions interpreted"] += len(why)
    if response and not why:
        tally["documents"] += response["counts"]["input"]
        tally["documents interpreted"] += response["handedBack"]
        tally["keys"] += response["counts"]["reduce"]
        tally["keys interpreted"] += response["keysHandedBack"]


def assert_mostly_compiled(tally, **shares):
    for name, least in shares.items():
        share = 1 - tally[f"{name} interpreted"] / tally[name]
        print(f"{share:.1%} of {tally[name]:,} {name} ran compiled")
        assert share > least


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_generated_jobs_give_the_interpreters_answers(db, tmp_path):
    tally = Counter()
    for seed in range(ROUNDS):
        jobs, collection = Jobs(seed), db[f"c{seed}"]
        collection.insert_many(map(jobs.document, range(DOCUMENTS)))
        for number in range(JOBS_IN_A_ROUND):
            source = jobs.job()
            functions = loaded(tmp_path / f"job_{seed}_{number}.py", source)
            job = functions | {
                "scope": {"SETTINGS": {"step": 2}},
                "on_error": jobs.choice(["skip", "skip", "skip", "raise"]),
                "out": jobs.choice([None, None, "results"]),
            }
            compiled, response = outcome(collection, **job)
            assert compiled == outcome(collection, **job, workers=1)[0], f"seed {seed}:\n{source}"
            count_compiled(tally, collection, job, response)
    assert_mostly_compiled(tally, functions=0.9, documents=0.75, keys=0.75)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            "a = [1, 2, 2]; a.sort(key=lambda n: -a.count(n)); emit(1, a)",
            id="a list is empty while it is sorted",
        ),
        pytest.param("emit(value=pushed(a, 1), key=pushed(a, 1))", id="keywords keep their order"),
        pytest.param("emit(1, sum((n for n in a), pushed(a, 5)))", id="sum's start is first"),
        pytest.param("emit(1, max(a, key=abs, default=pushed(a, 5)))", id="a default is first"),
        pytest.param("emit(1, sorted(a, key=abs, reverse=pushed(a, 5)))", id="reverse is first"),
        pytest.param(
            "emit(1, next((n for n in a[1:]), pushed(a, 5)))", id="next's default is last"
        ),
        pytest.param("emit(1, list(zip((n for n in a), [pushed(a, 5), 1])))", id="zip is lazy"),
        pytest.param(
            "emit(1, list(enumerate((n for n in a), pushed(a, 5))))", id="enumerate is lazy"
        ),
        pytest.param("for n in this.keys().values(): emit(1, n)", id="a view is not a dict"),
        pytest.param("emit(1, max({(0, 0), (2, 0), (0, ())}))", id="a set has its own order"),
        pytest.param("emit(1, isinstance(1, int | (str, float)))", id="a tuple is not a union"),
        pytest.param("emit(1, sorted(a, reverse=2**40))", id="reverse may have to fit a C int"),
        pytest.param("emit(1, __x)", id="a class renames private names"),
    ],
)
def test_a_corner_of_python_is_kept(collection, tmp_path, body):
    collection.insert_one({"_id": 1})
    source = f"class A:\n  def map(this):\n    a = [1]\n    {body}\nmap, __x, _A__x = A.map, 1, 2"
    job = loaded(tmp_path / "job.py", source)
    assert outcome(collection, **job)[0] == outcome(collection, **job, workers=1)[0]


def test_a_document_with_two_fields_of_one_name_is_read_alike(tmp_path):
    path = tmp_path / "twice.bson"
    path.write_bytes(bson.encode({"a": 1, "b": 2}).replace(b"b\0", b"a\0"))
    job = loaded(tmp_path / "job.py", "map = lambda this: emit(this.a, this)")
    assert docstore.scan(path).map_reduce(**job) == [{"_id": 2, "value": {"a": 2}}]
