"""What holds alike in a file, on a server and on mongomock."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, emit
from tests.support import as_dict, by_key, numbers, total

SUMS = {0: 18, 1: 12, 2: 15}
OLD = {1: 100, "old": 1}


def user_collections(database):
    return sorted(set(database.list_collection_names()) - {"docstore.jobs"})


@pytest.fixture
def filled(backend):
    backend.c.insert_many(numbers(10))
    backend.out.insert_many([{"_id": key, "value": value} for key, value in OLD.items()])
    return backend


@pytest.mark.parametrize("mode", ["replace", "merge", "reduce"])
def test_none_is_a_good_key(filled, mode):
    for _ in range(2):
        filled.c.map_reduce(lambda this: emit(None, 1), total, {mode: "out"})
    assert filled.out.find_one({"_id": None})["value"] == (20 if mode == "reduce" else 10)


@pytest.mark.parametrize(
    ("map", "reduce", "message"),
    [
        (lambda this: 1 / 0, total, "_id 0"),
        (by_key, lambda key, values: 1 / (len(values) - 2), "key 1"),
        (lambda this: emit([this.k], 1), total, r"key \[0\].*array"),
        (by_key, lambda key, values: "x" * 2**24 if key == 2 else 0, "key 2.*16 MiB"),
    ],
)
def test_a_failure_leaves_the_target_and_nothing_else(filled, map, reduce, message):
    with pytest.raises((JobError, OperationFailure), match=message):
        filled.c.map_reduce(map, reduce, {"reduce": "out"})
    assert (as_dict(filled.out.find()), user_collections(filled)) == (OLD, ["c", "out"])


def test_a_missing_source_never_empties_the_target(filled):
    with pytest.raises(OperationFailure, match="'typo' is missing"):
        filled.typo.map_reduce(by_key, total, "out")
    assert as_dict(filled.out.find()) == OLD


def test_repeating_a_finished_job_changes_nothing(filled):
    def run(job_id):
        response = filled.c.map_reduce(by_key, total, {"reduce": "out"}, True, job_id=job_id)
        return response["counts"]["input"], filled.out.find_one({"_id": 1})["value"]

    assert [run("mon"), run("mon"), run("tue"), run("mon")] == [
        (10, 112),
        (0, 112),
        (10, 124),
        (0, 124),
    ]
    filled.out.drop()
    assert [run("tue"), run("mon")] == [(10, 12), (10, 24)]


@pytest.mark.parametrize("kind", ["db", "server"])
def test_racing_jobs_each_add_once(request, kind):
    database = request.getfixturevalue(kind)

    def run(job_id):
        docstore.scan(numbers(10)).map_reduce(
            by_key, total, {"reduce": database.out}, job_id=job_id
        )

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, ["a", "b", "a", None]))
    assert as_dict(database.out.find()) == {key: 3 * value for key, value in SUMS.items()}


@pytest.mark.parametrize("other", ["db", "server", "mock"])
def test_any_source_writes_to_any_target(request, filled, other):
    target = request.getfixturevalue(other)
    assert filled.c.map_reduce(by_key, total, target.sums) == target.sums
    response = filled.c.map_reduce(by_key, total, {"reduce": "sums", "db": target}, True)
    assert response["result"] == {"db": target.name, "collection": "sums"}
    assert as_dict(target.sums.find()) == {key: 2 * value for key, value in SUMS.items()}
