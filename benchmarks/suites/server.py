"""The four jobs on the server in MONGODB_URI: docstore, its own mapReduce, and a PyMongo loop."""

import os
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import geometric_mean
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil
from bson import Code

import docstore
from benchmarks.answers import Pair, as_pair
from benchmarks.dataset import INSERT_BATCH, Dataset
from benchmarks.engines import folds, named
from benchmarks.jobs import JAVASCRIPT, JOBS
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.suites.peers import Referee
from benchmarks.timing import best_of


class Cost(NamedTuple):
    seconds: float
    client_cpu: float
    megabytes: float


def with_docstore(db: Any, job: str) -> list[Pair]:
    return list(map(as_pair, JOBS[job].run(db.orders)))


def with_the_servers_own(db: Any, job: str) -> list[Pair]:
    mapper, reducer = map(Code, JAVASCRIPT[job])
    query = JOBS[job].query or {}
    # Into a collection, since inline results stop at 16 MB.
    db.client[db.name].command(
        "mapReduce", "orders", map=mapper, reduce=reducer, query=query, out="out"
    )
    return list(map(as_pair, db.out.find()))


def with_a_loop(db: Any, job: str) -> list[Pair]:
    """As one is usually written: the server runs the query, and sends whole documents."""
    return list(LOOPS[job](db.orders.find(JOBS[job].query)).items())


def skus(orders: Any) -> dict[str, list[int]]:
    sums: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for order in orders:
        for item in order["items"]:
            entry = sums[item["sku"]]
            entry[0] += 1
            entry[1] += item["qty"]
    return sums


LOOPS = {"totals": folds.totals, "skus": skus, "words": folds.words, "pairs": folds.pairs}
WAYS = {
    "docstore": with_docstore,
    "the server's mapReduce": with_the_servers_own,
    "PyMongo loop": with_a_loop,
}


def cpu_seconds() -> float:
    this = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in [this, *this.children(recursive=True)])


def measured(db: Any, repeat: int, action: Callable[[], list[Pair]]) -> tuple[Cost, list[Pair]]:
    def meters() -> tuple[float, float]:
        return cpu_seconds(), db.command("serverStatus")["network"]["bytesOut"] / 1e6

    seconds = best_of(repeat, action)[0]
    before, answer, after = meters(), action(), meters()
    return Cost(seconds, after[0] - before[0], after[1] - before[1]), answer


def run(settings: Settings) -> None:
    uri = os.environ.get("MONGODB_URI") or sys.exit(
        "set MONGODB_URI to a server with JavaScript on"
    )
    scratch = urlsplit(uri)._replace(path=f"/docstore_bench_{uuid.uuid4().hex}").geturl()
    referee, costs = Referee(), defaultdict[str, list[Cost]](list)
    with docstore.connect(scratch) as db:
        try:
            orders = Dataset(settings.cache, settings.orders).read()
            while batch := list(islice(orders, INSERT_BATCH)):
                db.orders.insert_many(batch)
            for title, way in WAYS.items():
                for job in JOBS:
                    cost, answer = measured(db, settings.repeat, partial(way, db, job))
                    note(f"{title}, {job}: {cost}")
                    referee.judge(title, job, sorted((key, named(value)) for key, value in answer))
                    costs[title].append(cost)
        finally:
            db.client.drop_database(db.name)
    titles = ["Seconds", "Seconds of the client's CPU", "Megabytes from the server"]
    for index, title in enumerate(titles):
        figures = {way: [cost[index] for cost in each] for way, each in costs.items()}
        ours = geometric_mean(figures["docstore"])
        print_table(
            f"{title}, for {settings.orders:,} orders. All agree.",
            ["", *JOBS, "over docstore's (geometric mean)"],
            (
                [
                    way,
                    *(f"{each:.2f}" for each in row),
                    f"{geometric_mean(max(each, 0.01) for each in row) / ours:.2f}x",
                ]
                for way, row in figures.items()
            ),
        )
    print_machine(["docstore", "pymongo"])
