"""docstore on its own file and on exported ones, with inline results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import docstore
from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.jobs import JAVASCRIPT, JOBS, JOBS_ON_JSON, PIPELINES


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    with docstore.connect(dataset.store()) as db:
        yield lambda job: JOBS[job].run(db.orders)


@contextmanager
def start_interpreted(dataset: Dataset) -> Iterator[Runner]:
    with docstore.connect(dataset.store()) as db:
        yield lambda job: JOBS[job].run(db.orders, compile=False)


@contextmanager
def start_on_dump(dataset: Dataset) -> Iterator[Runner]:
    yield lambda job: JOBS[job].run(docstore.scan(dataset.dump()))


@contextmanager
def start_on_json(dataset: Dataset) -> Iterator[Runner]:
    yield lambda job: JOBS_ON_JSON[job].run(docstore.scan(dataset.json_lines()))


@contextmanager
def start_on_csv(dataset: Dataset) -> Iterator[Runner]:
    """CSV holds no arrays, so `skus` reads a file of the items."""
    orders, items = docstore.scan(dataset.orders_table()), docstore.scan(dataset.items_table())
    skus = replace(JOBS["skus"], map=_item_by_sku)
    yield lambda job: skus.run(items) if job == "skus" else JOBS[job].run(orders)


def _item_by_sku(this: Any) -> None:
    docstore.emit(this.sku, {"count": 1, "qty": this.qty})


@contextmanager
def start_pipelines(dataset: Dataset) -> Iterator[Runner]:
    with docstore.connect(dataset.store()) as db:
        yield lambda job: list(db.orders.aggregate(PIPELINES[job]))


@contextmanager
def start_javascript(dataset: Dataset) -> Iterator[Runner]:
    with docstore.connect(dataset.store()) as db:
        yield lambda job: db.orders.map_reduce(*JAVASCRIPT[job], query=JOBS[job].query)
