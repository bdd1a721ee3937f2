"""One job of the memory suite, as a process of its own. Prints `[seconds, peak bytes]`."""

import json
import re
import resource
import sys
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


JOBS = {
    "totals": jobs.JOBS["totals"],
    "a key per document": jobs.Job(price_by_id, jobs.total),
    "one key for all": jobs.Job(price_under_one_key, jobs.total),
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
        seconds, _ = timed(lambda: JOBS[job].run(db.orders, out=OUTPUT, memory=BUDGET))
        print(json.dumps([seconds, largest_peak()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
