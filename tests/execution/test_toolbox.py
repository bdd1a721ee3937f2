"""Counters, map-only jobs, several inputs, steps and part files."""

import os

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, counter, emit
from tests.support import as_dict, by_key, listed, numbers, total


def test_every_function_can_count(db, how):
    def map(this):
        counter("map", 2)
        emit(this.k, 1)

    def reduce(key, values):
        counter("reduce")
        return sum(values)

    db.c.insert_many(numbers(100))
    db.t.insert_one({"_id": 0, "value": 1})
    response = db.c.map_reduce(map, reduce, {"reduce": "t"}, full_response=True, **how)
    assert response["counters"] == {"map": 200, "reduce": 3 + 1}
    with pytest.raises(RuntimeError, match="inside a job"):
        counter("outside")


def test_a_map_only_job_keeps_every_pair(db, how):
    db.c.insert_many(numbers(4, keys=2))
    pairs = [(each["_id"], each["value"]) for each in db.c.map_reduce(by_key, None, **how)]
    assert pairs == [(0, 0), (0, 2), (1, 1), (1, 3)]
    with pytest.raises(OperationFailure, match="key 0: it was emitted twice"):
        db.c.map_reduce(by_key, None, {"merge": "t"}, **how)
    assert db.c.map_reduce(lambda this: emit(this.v, 1), None, "t", **how).count_documents({}) == 4


def test_several_inputs_meet_in_their_order(backend, how):
    backend.c.insert_many(numbers(6, keys=2))
    names = docstore.scan([{"id": 1, "name": "odd"}])
    inputs = [
        (names, lambda this: emit(this.id, this.name)),
        (backend.c, by_key, {"v": {"$gt": 1}}),
    ]
    joined = docstore.map_reduce(inputs, listed, "t", **how)
    assert as_dict(joined.find()) == {0: [2, 4], 1: ["odd", 3, 5]}
    with pytest.raises(OperationFailure, match="would empty"):
        docstore.map_reduce([inputs[0], (backend.typo, by_key)], listed, "t", **how)
    with pytest.raises(OperationFailure, match=r"\(collection, map, query\)"):
        docstore.map_reduce(inputs, listed, query={})


def test_steps_chain_and_leave_nothing(db, how):
    db.c.insert_many(numbers(100))
    first = db.c.step(lambda this: emit((this.k, this.v % 2), 1), total, **how)
    second = first.step(lambda this: emit(this._id[1], this.value), total, **how)
    assert as_dict(second.find()) == {0: 50, 1: 50}
    assert (first.counts["output"], first.count_documents({})) == (6, 6)
    assert db.list_collection_names() == ["c"]


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_folder_of_parts(tmp_path, how):
    source = docstore.scan([*numbers(4, keys=4), {"k": "a\tb", "v": 1}])
    out = {"folder": tmp_path / "out", "parts": 3, "partitioner": lambda key, parts: key == 1}
    written = {"part-r-00000": '0\t0\n2\t2\n3\t3\n"a\\tb"\t1\n', "part-r-00001": "1\t1\n"}
    written |= {"part-r-00002": "", "_SUCCESS": ""}
    assert files_in(source.map_reduce(by_key, total, out, **how)) == written
    with pytest.raises(OperationFailure, match="exists"):
        source.map_reduce(by_key, total, out, **how)
    with pytest.raises(JobError, match="partitioner gave 3"):
        source.map_reduce(by_key, total, out | {"overwrite": True, "partitioner": lambda k, n: n})
    assert files_in(tmp_path / "out") == written
    source.map_reduce(by_key, total, {"folder": tmp_path / "out", "overwrite": True}, **how)
    assert (os.listdir(tmp_path), len(os.listdir(tmp_path / "out"))) == (["out"], 2)
    with pytest.raises(OperationFailure, match="more than a job's output"):
        source.map_reduce(by_key, total, {"folder": tmp_path, "overwrite": True})
