"""A real Dask cluster on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from distributed import Client

from tests.servers import free_port

USES_THE_CLUSTER = pytest.mark.xdist_group("cluster")


class Cluster:
    def __init__(self, folder):
        self.address, self.folder, self.processes = f"tcp://127.0.0.1:{free_port()}", folder, []
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self._start("dask_scheduler", "--host", self.address, *quiet)
        self._worker = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet]

    def _start(self, module, *arguments, **variables):
        # Each has its own hash seed, which would part equal keys if anything used hash().
        variables["PYTHONHASHSEED"] = str(len(self.processes) + 1)
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{module}", *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def add_worker(self, **variables):
        folder = ["--local-directory", str(self.folder)]
        return self._start("dask_worker", self.address, *self._worker, *folder, **variables)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@contextmanager
def started(folder, workers):
    cluster = Cluster(folder)
    try:
        for _ in range(workers):
            cluster.add_worker()
        with Client(cluster.address, timeout=60, set_as_default=False) as cluster.client:
            if workers:
                cluster.client.wait_for_workers(workers, timeout=60)
            yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster"), 2) as running:
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that use the cluster to one of xdist's workers, so that only one starts it."""
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(USES_THE_CLUSTER)
            item.add_marker(pytest.mark.slow)
