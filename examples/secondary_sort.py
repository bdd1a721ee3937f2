"""List each customer's orders by date. Values reach reduce in the input's order."""

import docstore
from docstore import emit

results = docstore.scan("fixtures/orders.jsonl").map_reduce(
    lambda this: emit(this.cust_id, this._id),
    lambda customer, orders: list(orders),
    sort={"ord_date": 1},
)
for each in results:
    print(each)
