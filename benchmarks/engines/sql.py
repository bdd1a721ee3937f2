"""DuckDB on a table loaded beforehand. No Python runs for a document, so this is the limit."""

from collections.abc import Iterator
from contextlib import contextmanager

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


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    with duckdb.connect(config={"threads": CORES}) as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("CREATE TABLE orders AS FROM read_json(?)", [str(dataset.json_lines())])
        yield lambda job: db.execute(QUERIES[job]).fetchall()
