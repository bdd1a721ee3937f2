"""What an expert would write without a framework: a process per core, and a fold in each."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context

from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.engines.folds import fold, merge, split
from benchmarks.settings import CORES


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    shares = split(dataset.json_lines(), CORES)
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        yield lambda job: merge(job, pool.map(partial(fold, job), shares))
