"""Join customers to their orders, in the reduce."""

import docstore
from docstore import emit


def reduce(customer, rows):
    return {"town": rows[0].town, "spent": sum(row.price or 0 for row in rows)}


results = docstore.map_reduce(
    [
        (
            docstore.scan("fixtures/customers.jsonl"),
            lambda this: emit(this._id, {"town": this.town}),
        ),
        (
            docstore.scan("fixtures/orders.jsonl"),
            lambda this: emit(this.cust_id, {"price": this.price}),
            {"status": "A"},
        ),
    ],
    reduce,
)
for each in results:
    print(each)
