"""Find the pairs of items that are often bought together."""

from itertools import combinations

import docstore
from docstore import emit


def map(this):
    for pair in combinations(sorted({item.sku for item in this.items}), 2):
        emit(pair, 1)


pairs = docstore.scan("fixtures/orders.jsonl").step(map, lambda pair, ones: sum(ones))
results = list(pairs.find({"value": {"$gte": 15}}))
for each in results:
    print(each)
