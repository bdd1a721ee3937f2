"""Repeat PageRank until no rank moves."""

import docstore
from docstore import counter, emit

DAMPING = 0.85
pages = docstore.scan("fixtures/links.jsonl")
EVERY_PAGE = pages.distinct("_id")


def spread(this):
    emit(this._id, this.value)
    targets = this.value.links or EVERY_PAGE
    for target in targets:
        emit(target, this.value.rank / len(targets))


def gather(page, values):
    [old] = [value for value in values if isinstance(value, dict)]
    received = sum(value for value in values if value is not old)
    rank = (1 - DAMPING) / len(EVERY_PAGE) + DAMPING * received
    counter("moved", abs(rank - old.rank) > 1e-7)
    return {"links": old.links, "rank": rank}


ranks = pages.step(
    lambda this: emit(this._id, {"links": this.links, "rank": 1 / len(EVERY_PAGE)}), None
)
while (ranks := ranks.step(spread, gather)).counters["moved"]:
    pass
results = {each["_id"]: each["value"]["rank"] for each in ranks.find()}
print(results)
