"""Dask bag, with the hand-tuned fold in each partition: `Bag.foldby` is far slower on many keys."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from typing import Any

import dask.bag

from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.engines.folds import Folded, fold, merge, split
from benchmarks.settings import CORES


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    bags: Any = dask.bag  # Dask is only partly typed.
    # Byte ranges, because `read_text` decodes every line before orjson sees it.
    shares = bags.from_sequence(split(dataset.json_lines(), CORES), npartitions=CORES)

    # Bag's default scheduler, but on one warm pool: by itself it starts a new one for each job.
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:

        def run(job: str) -> Folded:
            parts = shares.map(partial(fold, job))
            # By default six tasks go to a worker at once, which would leave the others idle.
            return merge(job, parts.compute(scheduler="processes", pool=pool, chunksize=1))

        yield run
