"""docstore by itself: how it scales over workers, what a small job costs, how fast it loads."""

from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import docstore
from benchmarks.answers import as_pair, check
from benchmarks.dataset import Dataset
from benchmarks.jobs import JOBS, Job, total
from benchmarks.report import print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.timing import best_of, timed
from docstore import emit

Row = tuple[str, str]

HEAVY_ORDERS = 100_000
SMALL_ORDERS = 100
SMALL_RUNS = 51
INSERTED_ORDERS = 200_000  # All are held in memory, decoded.


def churn(this: Any) -> None:
    state = this.ship.zip
    for _ in range(1000):
        state = (state * 75 + 74) % 65_537
    emit(this.status, state)


def scaling(dataset: Dataset, repeat: int) -> list[Row]:
    size = min(dataset.size, HEAVY_ORDERS)
    with docstore.connect(dataset.store(size)) as db:
        job = partial(Job(churn, total).run, db.orders)
        one, expected = best_of(repeat, partial(job, workers=1))
        two, actual = best_of(repeat, partial(job, workers=2))
    check("two workers against one", map(as_pair, actual), map(as_pair, expected))
    return [
        (f"A CPU-heavy map on {size:,} orders, one worker", f"{one:.2f} s"),
        ("The same, two workers", f"{two:.2f} s ({one / two:.2f}x)"),
    ]


def small_job(dataset: Dataset, repeat: int) -> list[Row]:
    with docstore.connect(dataset.store(SMALL_ORDERS)) as db:
        job = partial(JOBS["totals"].run, db.orders)
        seconds = median(timed(job)[0] for _ in range(SMALL_RUNS))
    return [(f"totals on {SMALL_ORDERS} orders, median of {SMALL_RUNS}", f"{seconds * 1e3:.1f} ms")]


def loading(dataset: Dataset, repeat: int) -> list[Row]:
    documents = list(islice(dataset.read(), INSERTED_ORDERS))

    def load() -> float:
        # In the cache, because the system's temporary folder may be memory rather than a disk.
        with (
            TemporaryDirectory(dir=dataset.cache) as folder,
            docstore.connect(Path(folder, "orders.db")) as db,
        ):
            return timed(partial(db.orders.insert_many, documents))[0]

    rate = len(documents) / min(load() for _ in range(repeat))
    return [(f"`insert_many` of {len(documents):,} orders into a file", f"{rate:,.0f} a second")]


MEASURES = (scaling, small_job, loading)


def run(settings: Settings) -> None:
    dataset = Dataset(settings.cache, settings.orders)
    rows = [row for measure in MEASURES for row in measure(dataset, settings.repeat)]
    print_table(f"docstore by itself, best of {settings.repeat}.", ["Measure", "Result"], rows)
    print_machine(["docstore"])
