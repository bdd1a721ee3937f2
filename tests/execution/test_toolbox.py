"""Counters, map-only jobs, several inputs, steps, part files and streaming."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, counter, emit
from tests.clusters import USES_THE_CLUSTER
from tests.support import as_dict, by_key, listed, numbers, total

ROOT = Path(__file__).parents[2]
MAPPER, REDUCER = (
    shlex.join([sys.executable, str(ROOT / "examples" / "streaming" / name)])
    for name in ("mapper.py", "reducer.py")
)
STORY = str(ROOT / "fixtures" / "story.txt")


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


def streaming(folder, *arguments):
    command = [sys.executable, "-m", "docstore", "streaming", "-input", STORY, "-output", folder]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["-combiner", REDUCER, "--workers", "2"],
        pytest.param(["cluster"], marks=USES_THE_CLUSTER),
    ],
)
def test_streaming_gives_what_a_pipe_gives(tmp_path, more, request):
    piped = f"cat {shlex.quote(STORY)} | {MAPPER} | LC_ALL=C sort | {REDUCER}"
    expected = subprocess.check_output(piped, shell=True, text=True)
    if more == ["cluster"]:
        more = ["--executor", request.getfixturevalue("cluster").address]
    done = streaming(tmp_path / "out", "-mapper", MAPPER, "-reducer", REDUCER, *more)
    assert done.stderr == f"story.lines: {len(Path(STORY).read_text().splitlines())}\n"
    assert files_in(tmp_path / "out") == {"part-r-00000": expected, "_SUCCESS": ""}


def test_streaming_runs_one_reducer_for_each_part(tmp_path):
    shipped = ["-file", ROOT / "examples/streaming/mapper.py", "-mapper", "mapper.py"]
    streaming(tmp_path / "out", *shipped, "-reducer", "wc -l", "-numReduceTasks", "3")
    counts = [int(text) for text in files_in(tmp_path / "out").values() if text]
    assert (len(counts), sum(counts)) == (3, len(Path(STORY).read_text().split()))
    streaming(tmp_path / "same", "-mapper", "cat", "-numReduceTasks", "0")
    assert files_in(tmp_path / "same")["part-m-00000"] == Path(STORY).read_text()


@pytest.mark.parametrize(
    ("reducer", "message"),
    [("sh -c 'echo oh no >&2; exit 3'", "ended with status 3\noh no"), ("nothing", "cannot start")],
)
def test_a_streaming_command_that_fails_leaves_no_folder(tmp_path, reducer, message):
    done = streaming(tmp_path / "out", "-mapper", "cat", "-reducer", reducer)
    assert (done.returncode, os.listdir(tmp_path)) == (1, [])
    assert message in done.stderr


def test_streaming_takes_a_tutorials_command_line_and_a_file_from_windows(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfUK\r\nUK")
    (script := tmp_path / "same.sh").write_text("#!/bin/sh\nexec cat")
    given = ["-D", "mapreduce.job.reduces=0", "-input", tmp_path / "a.txt", "-file", script]
    streaming(tmp_path / "out", *given, "-mapper", script)
    assert (tmp_path / "out/part-m-00000").read_bytes() == Path(STORY).read_bytes() + b"UK\nUK\n"
