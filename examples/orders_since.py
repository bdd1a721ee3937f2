"""Total the orders since a date, with an average by finalize."""

from datetime import datetime

import docstore
from docstore import emit


def map(this):
    for item in this.items:
        emit(item.sku, {"count": 1, "qty": item.qty})


def reduce(sku, values):
    return {"count": sum(v.count for v in values), "qty": sum(v.qty for v in values)}


def finalize(sku, value):
    value.average = value.qty / value.count
    return value


results = docstore.scan("fixtures/orders.jsonl").map_reduce(
    map, reduce, finalize=finalize, query={"ord_date": {"$gte": datetime(2020, 3, 1)}}
)
for each in results:
    print(each)
