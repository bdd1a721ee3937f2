"""Jobs far larger than their memory budget: their time, and the peak of the largest process."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import docstore
from benchmarks.answers import Pair, as_pair, check
from benchmarks.dataset import GENERATED_ORDERS, Dataset, customer_in
from benchmarks.orders import order_id
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.suites import memory_job


class Sale(NamedTuple):
    """The part of an order that the expected answers need."""

    customer: str
    status: str
    price: float


def totals(sales: Iterable[Sale]) -> Iterable[Pair]:
    sums: defaultdict[str, float] = defaultdict(float)
    for sale in sales:
        if sale.status == "A":
            sums[sale.customer] += sale.price
    return sorted(sums.items())


def each_price(sales: Iterable[Sale]) -> Iterable[Pair]:
    return ((order_id(number), sale.price) for number, sale in enumerate(sales))


def grand_total(sales: Iterable[Sale]) -> Iterable[Pair]:
    return [(None, math.fsum(sale.price for sale in sales))]


EXPECTED: dict[str, Callable[[Iterable[Sale]], Iterable[Pair]]] = {
    "totals": totals,
    "a key per document": each_price,
    "one key for all": grand_total,
    "`$group` by `_id`": each_price,
    "`$sort`, to a cursor": grand_total,
}


def measure(store: Path, job: str, expected: Iterable[Pair]) -> tuple[float, int]:
    """Run a job in a fresh process and check its output. Return its seconds and peak bytes."""
    command = [sys.executable, "-m", memory_job.__name__, str(store), job]
    seconds, peak = json.loads(subprocess.check_output(command))
    with docstore.connect(store) as db:
        output = db[memory_job.OUTPUT]
        try:
            check(job, map(as_pair, output.find().sort("_id", 1)), expected)
        finally:
            output.drop()
    return seconds, peak


def run(settings: Settings) -> None:
    if sys.platform != "linux":
        sys.exit("the memory suite reads /proc, so it needs Linux")
    dataset = Dataset(settings.cache, min(settings.orders, GENERATED_ORDERS))
    sales = [Sale(order["cust_id"], order["status"], order["price"]) for order in dataset.read()]

    def repeated(size: int) -> Iterable[Sale]:
        laps = (Sale(customer_in(lap, x.customer), *x[1:]) for lap in count() for x in sales)
        return islice(laps, size)

    def row(job: str, size: int) -> list[str]:
        runs = [
            measure(dataset.store(size), job, EXPECTED[job](repeated(size)))
            for _ in range(settings.repeat)
        ]
        seconds, megabytes = min(run[0] for run in runs), max(run[1] for run in runs) / 1e6
        note(f"{job}, {size:,} orders: {seconds:.2f} s, {megabytes:.0f} MB")
        return [job, f"{size:,}", f"{seconds:.2f}", f"{megabytes:.0f}"]

    sizes = (math.ceil(settings.orders / 10), settings.orders)
    print_table(
        f'With `memory="{memory_job.BUDGET}"`, into a collection, each in a fresh process.',
        ["Job", "Orders", "Seconds", "Peak RSS of the largest process (MB)"],
        [row(job, size) for job in memory_job.JOBS for size in sizes],
    )
    print_machine(["docstore"])
