"""Keep a dashboard's daily takings up to date as orders come, change and go."""

from datetime import datetime

import docstore
from docstore import emit


def by_day(this):
    emit(this.ord_date.date(), sum(item.qty * item.price for item in this.items))


def takings(day, amounts):
    return {"orders": len(amounts), "total": sum(amounts), "largest": max(amounts)}


def refresh(db):
    response = db.orders.map_reduce(
        by_day, takings, "daily", query={"status": "A"}, incremental=True, full_response=True
    )
    print("mapped {input} orders, and wrote {output} days".format(**response["counts"]))


with docstore.connect() as db:
    db.orders.insert_many(docstore.scan("fixtures/orders.jsonl").find())
    refresh(db)

    items = [{"sku": "tea", "qty": 2, "price": 3.5}]
    db.orders.insert_one({"ord_date": datetime(2021, 1, 1), "status": "A", "items": items})
    db.orders.update_one({"status": "A"}, {"$set": {"status": "D"}})
    db.orders.delete_one({"status": "A"})
    refresh(db)

    orders, results = list(db.orders.find()), list(db.daily.find(sort=[("_id", 1)]))
print(results[-1])
