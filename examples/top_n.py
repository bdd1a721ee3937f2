"""Find the three dearest orders. Each partition sends only its own three."""

import heapq
from itertools import chain

import docstore
from docstore import emit


def best(key, lists):
    return heapq.nlargest(3, chain.from_iterable(lists))


[result] = docstore.scan("fixtures/orders.jsonl").map_reduce(
    lambda this: emit("top", [[this.price, this._id]]), best, combine=True
)
print(result["value"])
