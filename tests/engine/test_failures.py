"""A failure names its input, and leaves the old output whole and nothing else behind."""

import os
import signal
import sys
from pathlib import Path

import pytest
from bson.errors import InvalidDocument
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, emit
from tests.support import as_dict, by_key, eventually, has_ended, numbers, output_of, total

OLD = [{"_id": 1, "value": 100}, {"_id": "old", "value": 1}]
MODES = ["replace", "merge", "reduce"]


class Awkward(Exception):
    def __init__(self, cannot, be_rebuilt):
        super().__init__(f"{cannot} {be_rebuilt}")


class Mine(Exception):
    pass


@pytest.fixture
def db(tmp_path):
    with docstore.connect(tmp_path / "shop.db") as database:
        database.c.insert_many(numbers(100))
        database.out.insert_many(OLD)
        yield database


@pytest.mark.parametrize("mode", MODES)
def test_a_failing_map_names_its_document_and_line(db, mode, how):
    def map(this):
        emit(this.k, 1 / (this.v - 58))

    with pytest.raises(JobError, match="map failed on the document with _id 58") as caught:
        db.c.map_reduce(map, total, {mode: "out"}, query={"k": {"$mod": [2, 1]}}, **how)
    error = caught.value
    assert (error.phase, error.document) == ("map", {"_id": 58, "k": 1, "v": 58})
    assert "1 / (this.v - 58)" in error.user_traceback
    assert "mapreduce/" not in error.user_traceback
    assert isinstance(error.__cause__, ZeroDivisionError)
    assert list(db.out.find()) == OLD


@pytest.mark.parametrize("phase", ["reduce", "finalize", "combine"])
def test_a_later_phase_names_its_key(db, phase, how):
    def fail(key, value):
        if key == 2:
            raise Mine
        return 0

    with pytest.raises(JobError, match=f"{phase} failed on key 2") as caught:
        db.c.map_reduce(by_key, out="out", **{"reduce": total, phase: fail}, **how)
    assert (caught.value.phase, caught.value.key, type(caught.value.__cause__)) == (phase, 2, Mine)
    assert list(db.out.find()) == OLD


def test_a_failure_while_meeting_old_values_commits_nothing(db, how):
    with pytest.raises(JobError, match="key 1"):
        db.c.map_reduce(by_key, lambda k, v: 1 / (len(v) - 2), {"reduce": "out"}, **how)
    assert list(db.out.find()) == OLD


def test_changing_shared_state_while_meeting_old_values_commits_nothing(db, copied):
    seen = []
    with pytest.raises(JobError, match="changed seen"):
        db.c.map_reduce(
            by_key, lambda k, v: len(v) > 2 or seen.append(k), {"reduce": "out"}, **copied
        )
    assert list(db.out.find()) == OLD


def test_a_bad_document_in_a_scan_is_named():
    with pytest.raises(InvalidDocument, match="index 1"):
        docstore.scan([{}, {"v": 2**70}]).map_reduce(by_key, total)


def test_any_exception_comes_back(db, how):
    def map(this):
        raise Awkward("no", "pickle")

    with pytest.raises(JobError, match="Awkward: no pickle"):
        db.c.map_reduce(map, total, **how)
    with pytest.raises(JobError, match="SystemExit"):
        db.c.map_reduce(lambda this: sys.exit(), total, **how)


def yielding(key, values):
    yield 1


async def awaited(this):
    pass


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ({"qurey": {}}, "did you mean query"),
        ({"query": {"a": {"$gtt": 1}}}, r"did you mean \$gt"),
        ({"query": {"$where": "1"}}, r"\$where runs JavaScript, which is off"),
        ({"query": [1]}, "must be a dict"),
        ({"sort": {"a": 2}}, "1 .ascending. or -1"),
        ({"limit": "3"}, "whole number"),
        ({"workers": 0}, "from 1"),
        ({"memory": "lots"}, "128MB"),
        ({"progress": "yes"}, "True, False"),
        ({"collation": {"locale": "fr"}}, "server only"),
        ({"out": 3}, "name or a writable collection"),
        ({"map": lambda: 0}, r"def map\(this\)"),
        ({"map": awaited}, "async"),
        ({"reduce": lambda values: 0}, r"def reduce\(key, values\)"),
        ({"reduce": sum}, r"sum\(values\)"),
        ({"reduce": yielding}, "not yield"),
        ({"finalize": 3}, r"def finalize\(key, value\)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_mistake_is_refused_before_any_document_is_read(arguments, mend):
    documents = iter(numbers(3))
    with pytest.raises(OperationFailure, match=mend):
        docstore.scan(documents).map_reduce(**{"map": by_key, "reduce": total, **arguments})
    assert len(list(documents)) == 3


@pytest.mark.parametrize(
    ("map", "reduce", "mend"),
    [
        (lambda this: (this.k, 1), total, "emitted nothing"),
        (lambda this: [(this.k, 1)], total, "emitted nothing"),
        (lambda this: this.items(), total, "emitted nothing"),
        (lambda this: iter([1]), total, "pairs"),
        (by_key, lambda key, values: emit(key, 1), "only inside"),
        (by_key, lambda key, values: (v for v in values), "key 0.*generator"),
        (by_key, lambda key, values: set(values), "value of key 0.*set"),
        (by_key, lambda key, values: "x" * 2**24, "key 0.*16 MiB"),
        (lambda this: emit({"$a": 1}, 1), total, r"key \{'\$a': 1\}"),
    ],
)
def test_a_likely_mistake_never_empties_the_target(db, map, reduce, mend):
    with pytest.raises(OperationFailure, match=mend):
        db.c.map_reduce(map, reduce, "out")
    assert list(db.out.find()) == OLD


def test_a_missing_source_never_empties_the_target(db):
    with pytest.raises(OperationFailure, match="'typo' is missing"):
        db.typo.map_reduce(by_key, total, "out")
    with pytest.raises(OperationFailure, match="used up"):
        docstore.scan(iter([])).map_reduce(by_key, total, db.out)
    assert list(db.out.find()) == OLD


@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_a_killed_workers_task_is_tried_again(db, tmp_path, phase):
    def die_once(now):
        if now == phase and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def map(this):
        emit(this.k, this.v)
        die_once(this.v == 50 and "map")

    response = db.c.map_reduce(
        map, lambda k, v: die_once("reduce") or sum(v), {"inline": 1}, workers=2
    )
    assert (tmp_path / "died").exists()
    assert as_dict(response["results"]) == {0: 1683, 1: 1617, 2: 1650}
    assert response["counts"]["emit"] == 100


STUCK_JOB = """
    import os, pathlib, signal, sys, time
    def map(this):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        emit(this.k, this.v)
        if how == "raise": 1 / 0
        if how == "die": os.kill(os.getpid(), 9)
        if how == "compute": sum(range(10**13))  # One C call, which keeps the interpreter's lock.
        time.sleep(99)
    how, db = sys.argv[1], docstore.connect("shop.db")
    try:
        db.c.map_reduce(map, lambda k, v: sum(v), "out", workers=2, memory=1)
    except (docstore.JobError, KeyboardInterrupt) as error:
        print(repr(error), flush=True)
        time.sleep(99)
"""


def workers_in(folder):
    return [int(path.stem) for path in Path(folder).glob("*.pid")]


def assert_nothing_left(db, folder):
    eventually(lambda: all(map(has_ended, workers_in(folder))))
    eventually(lambda: not list((folder / "tmp").iterdir()))
    assert list(db.out.find()) == OLD


@pytest.mark.parametrize(("how", "message"), [("raise", "ZeroDivision"), ("die", "died 3 times")])
def test_a_failed_job_leaves_nothing_behind(db, script, tmp_path, how, message):
    assert message in script(STUCK_JOB, how).stdout.readline()
    assert_nothing_left(db, tmp_path)


def test_ctrl_c_leaves_nothing_behind(db, script, tmp_path):
    process = script(STUCK_JOB, "wait")
    eventually(lambda: len(workers_in(tmp_path)) == 2)
    os.killpg(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.stdout.readline()
    assert_nothing_left(db, tmp_path)


def test_workers_leave_with_a_killed_parent(db, script, tmp_path):
    process = script(STUCK_JOB, "wait")
    eventually(lambda: len(workers_in(tmp_path)) == 2)
    process.kill()
    assert_nothing_left(db, tmp_path)


def test_workers_leave_even_from_a_long_call_and_a_later_process_tidies_up(db, script, tmp_path):
    bystander = script("import time; print(db := docstore.connect(), flush=True); time.sleep(99)")
    bystander.stdout.readline()
    in_use = list((tmp_path / "tmp").iterdir())
    process = script(STUCK_JOB, "compute")
    eventually(lambda: len(workers_in(tmp_path)) == 2)
    process.kill()
    eventually(lambda: all(map(has_ended, workers_in(tmp_path))))
    output_of(script("docstore.connect().close()"))
    assert list((tmp_path / "tmp").iterdir()) == in_use
    bystander.kill()
    bystander.wait()
    output_of(script("docstore.scan([{}]).count_documents({})"))
    assert_nothing_left(db, tmp_path)


@pytest.mark.parametrize(("limit", "message"), [(100_000, "TMPDIR"), (2_000_000, "disk")])
def test_a_disk_that_takes_no_more_leaves_the_old_output(db, script, tmp_path, limit, message):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        def map(this):
            try:
                emit(this._id, "x" * 50_000)
            except OSError:
                pass
        db = docstore.connect("shop.db")
        try:
            db.c.map_reduce(map, lambda k, v: v[0], "out", workers=2, memory="600KB")
        except Exception as error:
            print(error)
    """
    assert message in output_of(script(source))
    assert_nothing_left(db, tmp_path)
