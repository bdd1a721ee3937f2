"""Add each new day to running totals. A day that is run again counts once."""

import docstore
from docstore import emit

sales = docstore.scan("fixtures/sales.csv")
with docstore.connect() as db:
    days = sales.distinct("date")
    for day in [*days, days[-1]]:
        sales.map_reduce(
            lambda this: emit(this.product, this.price),
            lambda product, prices: sum(prices),
            out={"reduce": db.totals},
            query={"date": day},
            job_id=str(day),
        )
    results = list(db.totals.find())
for each in results:
    print(each)
