"""Add up sales for each country, straight from a CSV."""

import docstore
from docstore import emit

results = docstore.scan("fixtures/sales.csv").map_reduce(
    lambda this: emit(this.country, this.price), lambda country, prices: sum(prices)
)
for each in results:
    print(each)
