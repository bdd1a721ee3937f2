"""docstore over JSON Lines on a Dask cluster of this machine, with a worker process a core."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster

import docstore
from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.jobs import JOBS_ON_JSON
from benchmarks.settings import CORES


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=CORES, **options) as cluster, Client(cluster) as client:
        yield lambda job: JOBS_ON_JSON[job].run(
            docstore.scan(dataset.json_lines()), executor=client
        )
