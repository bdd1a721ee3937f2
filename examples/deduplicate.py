"""Keep the first sale of each product in each country."""

import docstore
from docstore import emit

results = docstore.scan("fixtures/sales.csv").map_reduce(
    lambda this: emit([this.country, this.product], this), lambda key, sales: sales[0]
)
for each in results:
    print(each)
