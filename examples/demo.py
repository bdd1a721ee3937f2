"""The average quantity of each product ordered since March."""

from datetime import datetime
from pathlib import Path

from bson import json_util

import docstore
from docstore import emit


def by_sku(this):
    for item in this.items:
        emit(item.sku, item.qty)


def summary(sku, quantities):
    return {"orders": len(quantities), "average": round(sum(quantities) / len(quantities), 2)}


with docstore.connect() as db, (Path(__file__).parent / "../fixtures/orders.jsonl").open() as lines:
    db.orders.insert_many(map(json_util.loads, lines))
    since_march = {"ord_date": {"$gte": datetime(2020, 3, 1)}}
    report = db.orders.map_reduce(by_sku, summary, out="report", query=since_march)
    for row in report.find().sort("value.average", -1):
        print(row)
