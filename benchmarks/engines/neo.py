"""NeoSQLite's `aggregate`: MongoDB's pipelines on SQLite, by another route."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import neosqlite

from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.jobs import PIPELINES


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    with (
        TemporaryDirectory(dir=dataset.cache) as folder,
        neosqlite.Connection(str(Path(folder, "orders.db"))) as db,
    ):
        db.orders.insert_many([order | {"_id": str(order["_id"])} for order in dataset.read()])
        yield lambda job: list(db.orders.aggregate(PIPELINES[job]))
