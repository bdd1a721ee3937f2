"""DuckDB on a loaded table, or on the file. No Python runs for a document."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import duckdb

from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.settings import CORES

QUERIES = {
    "totals": "SELECT cust_id, sum(price) FROM orders WHERE status = 'A' GROUP BY 1",
    "skus": """
        SELECT item.sku, count(*), sum(item.qty)::BIGINT
        FROM (SELECT unnest(items) AS item FROM orders WHERE ord_date >= '2020-03-01')
        GROUP BY 1
    """,
    "words": """
        SELECT word, count(*)
        FROM (SELECT unnest(string_split(note, ' ')) AS word FROM orders)
        GROUP BY 1
    """,
    "pairs": "SELECT cust_id || ship.country, count(*) FROM orders GROUP BY 1",
}


def start(dataset: Dataset) -> AbstractContextManager[Runner]:
    return _started("TABLE", dataset)


def start_on_json(dataset: Dataset) -> AbstractContextManager[Runner]:
    return _started("VIEW", dataset)


@contextmanager
def _started(kind: str, dataset: Dataset) -> Iterator[Runner]:
    file = str(dataset.json_lines()).replace("'", "''")  # A view takes no parameters.
    with duckdb.connect(config={"threads": CORES}) as db:
        db.execute("SET enable_progress_bar = false")
        db.execute(f"CREATE {kind} orders AS FROM read_json('{file}')")
        yield lambda job: db.execute(QUERIES[job]).fetchall()
