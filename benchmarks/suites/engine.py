"""docstore by itself: how it scales over workers, what a small job costs, how fast it loads."""

import time
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import bson
import psutil

import docstore
from benchmarks.answers import as_pair, check
from benchmarks.dataset import Dataset
from benchmarks.jobs import JOBS, Job, total, worth, worth_by_country
from benchmarks.report import print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.timing import best_of, timed
from docstore import emit
from mapreduce.data.partitions import BATCH_BYTES
from mapreduce.native import split_bson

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
        job = partial(Job(churn, total).run, db.orders, compile=False)
        one, expected = best_of(repeat, partial(job, workers=1))
        two, actual = best_of(repeat, partial(job, workers=2))
        compiled, result = best_of(repeat, partial(job, workers=2, compile=True))
    check("two workers against one", map(as_pair, actual), map(as_pair, expected))
    check("compiled against interpreted", map(as_pair, result), map(as_pair, expected))
    return [
        (f"A CPU-heavy map on {size:,} orders, interpreted, one worker", f"{one:.2f} s"),
        ("The same, two workers", f"{two:.2f} s ({one / two:.2f}x)"),
        ("The same, two workers, compiled", f"{compiled:.2f} s ({one / compiled:.1f}x)"),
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


def whole_documents(dataset: Dataset, repeat: int) -> list[Row]:
    pieces = split_bson(dataset.dump().read_bytes(), BATCH_BYTES)  # Kinder to its collector.

    def loop() -> dict[str, float]:
        sums: defaultdict[str, float] = defaultdict(float)
        for piece in pieces:
            for order in bson.decode_all(piece):
                sums[order["ship"]["country"]] += worth(order)
        return sums

    plain, expected = best_of(repeat, loop)
    with docstore.connect(dataset.store()) as db:
        job = partial(Job(worth_by_country, total).run, db.orders, compile=False)
        ours, actual = best_of(repeat, job)
    check("docstore against a loop", map(as_pair, actual), sorted(expected.items()))
    return [
        ("A loop over `bson.decode_all` of orders in memory", f"{plain:.2f} s"),
        (
            "The same job, interpreted, with a map that passes `this` on",
            f"{ours:.2f} s ({plain / ours:.1f}x)",
        ),
    ]


def serial_share(dataset: Dataset, repeat: int) -> list[Row]:
    """What the calling process spends on an interpreted job, more cores could not share."""

    def share(job: Job) -> float:
        parent, workers = time.process_time(), workers_seconds()
        job.run(db.orders, compile=False)
        parent, workers = time.process_time() - parent, workers_seconds() - workers
        return parent / (parent + workers)

    with docstore.connect(dataset.store()) as db:
        JOBS["totals"].run(db.orders, compile=False)
        shares = {name: median(share(job) for _ in range(repeat)) for name, job in JOBS.items()}
    return [
        (
            f"The parent's share of the CPU time, interpreted: {', '.join(shares)}",
            ", ".join(f"{each:.0%}" for each in shares.values()),
        )
    ]


def workers_seconds() -> float:
    return sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())


MEASURES = (scaling, whole_documents, serial_share, small_job, loading)


def run(settings: Settings) -> None:
    dataset = Dataset(settings.cache, settings.orders)
    rows = [row for measure in MEASURES for row in measure(dataset, settings.repeat)]
    print_table(f"docstore by itself, best of {settings.repeat}.", ["Measure", "Result"], rows)
    print_machine(["docstore"])
