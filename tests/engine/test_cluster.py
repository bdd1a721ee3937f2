"""Jobs on a real scheduler and worker processes."""

import importlib
import json
import os
import signal
import sys
from contextlib import suppress

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import JobError, counter, emit
from tests.clusters import started
from tests.servers import free_port
from tests.support import by_key, listed, numbers, total


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "numbers.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in numbers(20_000, keys=500)))
    return path


def test_every_source_gives_the_local_answer(cluster, file, collection, server):
    for stored in collection, server.c:
        stored.insert_many(numbers(2000, keys=500))
    for source in docstore.scan(file), collection, server.c:
        assert source.map_reduce(by_key, total, executor=cluster.address) == source.map_reduce(
            by_key, total
        )


def test_a_pipeline_gives_the_local_answer(cluster, file):
    stages = [{"$group": {"_id": "$k", "v": {"$push": "$v"}}}, {"$sort": {"v": -1}}, {"$skip": 3}]
    there = docstore.scan(file).aggregate(stages, executor=cluster.client, memory=10_000)
    assert list(there) == list(docstore.scan(file).aggregate(stages))


def test_workers_with_different_seeds_hash_alike(cluster, file):
    def map(this):
        emit([*set("abcdefgh"), hash("a")], 1)

    there = docstore.scan(file).map_reduce(map, total, executor=cluster.client)
    assert there == docstore.scan(file).map_reduce(map, total, workers=2)


def test_state_between_documents_is_refused(cluster, file):
    seen = {}
    with pytest.raises(JobError, match="changed seen"):
        docstore.scan(file).map_reduce(
            lambda d: emit(seen.setdefault(d.k, len(seen)), 1), total, executor=cluster.client
        )


def test_killing_a_worker_changes_neither_answer_nor_counters(cluster, file, tmp_path):
    def die_once(phase):
        counter(phase)
        if os.environ.get("PYTHONHASHSEED"):
            with suppress(FileExistsError):  # Two workers may get here at once.
                (tmp_path / phase).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    def map(this):
        die_once("map") if this.v > 15_000 else counter("early")
        emit(this.k, this.v)

    def reduce(key, values):
        die_once("reduce") if key > 400 else counter("early")
        return list(values)

    for _ in range(2):
        cluster.add_worker()
    cluster.client.wait_for_workers(4, timeout=60)
    response = docstore.scan(file).map_reduce(map, reduce, None, True, executor=cluster.client)
    assert len(cluster.client.nthreads()) == 2
    assert response["results"] == docstore.scan(file).map_reduce(by_key, listed)
    assert response["counters"] == {"early": 15_001 + 401, "map": 4999, "reduce": 99}


def test_a_failure_names_its_document_and_keeps_its_cause(cluster, file):
    with pytest.raises(JobError, match=r"line 8: ZeroDivisionError") as raised:
        docstore.scan(file).map_reduce(
            lambda d: emit(1, 1 / (d.v - 7)), total, executor=cluster.client
        )
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_a_file_that_a_worker_cannot_see_is_refused(cluster, file, monkeypatch):
    monkeypatch.chdir(file.parent)
    with pytest.raises(OperationFailure, match=r"cannot see .*numbers.jsonl; put the file"):
        docstore.scan(f"/proc/self/cwd/{file.name}").map_reduce(
            by_key, total, executor=cluster.client
        )


def test_a_scheduler_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr("mapreduce.executors.cluster_client._PATIENCE_SECONDS", 0.2)
    with pytest.raises(OperationFailure, match=r"no Dask scheduler answers.*dask scheduler"):
        docstore.scan([{}]).map_reduce(by_key, total, executor=f"tcp://127.0.0.1:{free_port()}")


def test_an_unfit_worker_is_refused(tmp_path):
    with started(tmp_path, workers=1) as own:
        for change, message in [
            ("import mapreduce; mapreduce.__version__ = '0.0'", "has docstore 0.0; install"),
            ("import sys; sys.modules['mapreduce'] = None", "has no docstore; install"),
            ("import sys; sys.version_info = (3, 9, 0)", "runs Python 3.9, and this client"),
        ]:
            own.client.run(exec, change, {})
            with pytest.raises(OperationFailure, match=message):
                docstore.scan([{}]).map_reduce(by_key, total, executor=own.client)


def test_a_module_imported_late_is_the_clients_as_it_is_now(cluster, tmp_path, monkeypatch):
    def map(this):
        import late_rates

        emit(0, late_rates.RATE)

    (tmp_path / "late_rates.py").write_text("RATE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("late_rates")
    for module.RATE in 2, 3:
        [result] = docstore.scan([{}]).map_reduce(map, total, executor=cluster.client)
        assert result["value"] == module.RATE
