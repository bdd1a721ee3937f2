"""The embedded store with indexes: single reads and writes, and a job that picks few documents."""

import random
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import docstore
from benchmarks.answers import as_pair, check
from benchmarks.dataset import Dataset
from benchmarks.jobs import Job, price_by_customer, total
from benchmarks.orders import order_id
from benchmarks.report import print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.timing import best_of, timed

CALLS = 2000


def typical(call: Callable[[Any], Any], arguments: list[Any]) -> str:
    def seconds(argument: Any) -> float:
        started = time.perf_counter()
        call(argument)
        return time.perf_counter() - started

    return f"{median(map(seconds, arguments)) * 1e6:,.0f} µs"


def measures(orders: docstore.Collection, settings: Settings) -> list[tuple[str, str]]:
    numbers = random.Random(0).choices(range(settings.orders), k=CALLS)
    ids = [{"_id": order_id(number)} for number in numbers]
    customers = [orders.find_one(each, {"cust_id": 1, "_id": 0}) for each in ids]
    cheapest = orders.find(sort=[("price", 1)], skip=settings.orders // 1000, limit=1)
    query = {"price": {"$lte": next(cheapest)["price"]}}
    job = partial(Job(price_by_customer, total, query).run, orders)
    scan, expected = best_of(settings.repeat, job)
    building, _ = timed(partial(orders.create_index, "price"))
    orders.create_index("cust_id")
    indexed, actual = best_of(settings.repeat, job)
    check("an index against a scan", map(as_pair, actual), map(as_pair, expected))
    update = partial(orders.update_one, update={"$inc": {"price": 1}})
    return [
        ("`find_one` by `_id`", typical(orders.find_one, ids)),
        ("`find_one` by an indexed field", typical(orders.find_one, customers)),
        (f"A job on {orders.count_documents(query):,} orders, by a scan", f"{scan * 1e3:.0f} ms"),
        ("The same, by an index", f"{indexed * 1e3:.1f} ms ({scan / indexed:.0f}x)"),
        ("Building that index", f"{building:.1f} s"),
        ("`update_one` by `_id`, synced to disk", typical(update, ids)),
    ]


def run(settings: Settings) -> None:
    dataset = Dataset(settings.cache, settings.orders)
    with TemporaryDirectory(dir=dataset.cache) as folder:
        copy = shutil.copy(dataset.store(), Path(folder))
        with docstore.connect(copy) as db:
            rows = measures(db.orders, settings)
    title = f"{settings.orders:,} orders. Calls are the median of {CALLS:,}; jobs the best"
    print_table(f"{title} of {settings.repeat}.", ["Measure", "Result"], rows)
    print_machine(["docstore"])
