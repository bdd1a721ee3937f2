"""One job of the memory suite, as a process of its own. Prints `[seconds, peak bytes]`."""

import json
import math
import re
import resource
import sys
from collections.abc import Callable
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import psutil

import docstore
from benchmarks import jobs
from benchmarks.timing import timed
from docstore import emit

BUDGET = "128MB"
OUTPUT = "result"


def price_by_id(this: Any) -> None:
    emit(this._id, this.price)


def price_under_one_key(this: Any) -> None:
    emit(None, this.price)


def mapped(job: jobs.Job) -> Callable[[Any], Any]:
    return lambda db: job.run(db.orders, out=OUTPUT, memory=BUDGET)


def group_by_id(db: Any) -> None:
    group = {"$group": {"_id": "$_id", "value": {"$sum": "$price"}}}
    db.orders.aggregate([group, {"$out": OUTPUT}], memory=BUDGET)


def sort_whole_orders(db: Any) -> None:
    """Read them all back, and store the total of the prices that came in order."""
    orders = db.orders.aggregate([{"$sort": {"price": 1}}], memory=BUDGET)
    prices = pairwise(chain([-math.inf], map(itemgetter("price"), orders)))
    total = math.fsum(price for before, price in prices if before <= price)
    db[OUTPUT].insert_one({"_id": None, "value": total})


JOBS = {
    "totals": mapped(jobs.JOBS["totals"]),
    "a key per document": mapped(jobs.Job(price_by_id, jobs.total)),
    "one key for all": mapped(jobs.Job(price_under_one_key, jobs.total)),
    "`$group` by `_id`": group_by_id,
    "`$sort`, to a cursor": sort_whole_orders,
}


def largest_peak() -> int:
    """Return the most bytes ever resident in this process or any one worker, alive or not."""
    this = psutil.Process()
    alive = [peak_kilobytes(process.pid) for process in (this, *this.children(recursive=True))]
    ended = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return max(*alive, ended) * 1024


def peak_kilobytes(pid: int) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):  # It has just ended, so `getrusage` counts it.
        return 0
    peak = re.search(r"VmHWM:\s*(\d+)", status)
    return int(peak[1]) if peak else 0


def main(store: str, job: str) -> None:
    with docstore.connect(store) as db:
        seconds, _ = timed(lambda: JOBS[job](db))
        print(json.dumps([seconds, largest_peak()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
