"""One job of the styles suite, for another environment's docstore. Pickles `(seconds, results)`."""

import pickle
import sys
from functools import partial
from pathlib import Path

import docstore
from benchmarks.dataset import Dataset
from benchmarks.styled_jobs import STYLED_JOBS
from benchmarks.styled_pipelines import STYLED_PIPELINES
from benchmarks.styled_scripts import STYLED_SCRIPTS
from benchmarks.timing import best_of

JOBS = STYLED_JOBS | STYLED_SCRIPTS | STYLED_PIPELINES
STORE = Path("orders.db")  # The first job writes it in the working folder, in its own format.


def main(name: str, cache: str, orders: str, repeat: str) -> None:
    if not STORE.exists():
        Dataset(Path(cache), int(orders)).write_store(STORE, int(orders))
    with docstore.connect(STORE) as db:
        measured = best_of(int(repeat), partial(JOBS[name].run, db.orders))
    pickle.dump(measured, sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])
