"""docstore on its own file, with default options and inline results."""

from collections.abc import Iterator
from contextlib import contextmanager

import docstore
from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.jobs import JOBS


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    with docstore.connect(dataset.store()) as db:
        yield lambda job: JOBS[job].run(db.orders)
