"""The jobs, as a user of docstore would first write them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from docstore import emit


@dataclass(frozen=True)
class Job:
    map: Callable[[Any], Any] | str
    reduce: Callable[[Any, Any], Any] | str
    query: dict[str, Any] | None = None
    finalize: Callable[[Any, Any], Any] | str | None = None
    scope: dict[str, Any] | None = None

    def run(self, collection: Any, **options: Any) -> Any:
        options |= {"query": self.query, "finalize": self.finalize, "scope": self.scope}
        return collection.map_reduce(self.map, self.reduce, **options)


def price_by_customer(this: Any) -> None:
    emit(this.cust_id, this.price)


def items_by_sku(this: Any) -> None:
    for item in this.items:
        emit(item.sku, {"count": 1, "qty": item.qty})


def each_word(this: Any) -> None:
    for word in this.note.split():
        emit(word, 1)


def customer_and_country(this: Any) -> None:
    emit(this.cust_id + this.ship.country, 1)


def worth(order: Any) -> float:
    return sum(item["qty"] * item["price"] for item in order["items"])


def worth_by_country(this: Any) -> None:
    """In the interpreter, passing `this` on means that every field is decoded."""
    emit(this.ship.country, worth(this))


def total(key: Any, values: Any) -> Any:
    return sum(values)


def total_each_field(key: Any, values: Any) -> dict[str, int]:
    return {"count": sum(v.count for v in values), "qty": sum(v.qty for v in values)}


JOBS = {
    "totals": Job(price_by_customer, total, {"status": "A"}),
    "skus": Job(items_by_sku, total_each_field, {"ord_date": {"$gte": datetime(2020, 3, 1)}}),
    "words": Job(each_word, total),
    "pairs": Job(customer_and_country, total),
}

# In the peers' file, dates are strings.
JOBS_ON_JSON = JOBS | {"skus": replace(JOBS["skus"], query={"ord_date": {"$gte": "2020-03-01"}})}

_SUM = "function (key, values) { return Array.sum(values); }"

JAVASCRIPT = {
    "totals": ("function () { emit(this.cust_id, this.price); }", _SUM),
    "skus": (
        "function () { for (var item of this.items) emit(item.sku, {count: 1, qty: item.qty}); }",
        """function (key, values) {
            var total = {count: 0, qty: 0};
            for (var value of values) { total.count += value.count; total.qty += value.qty; }
            return total;
        }""",
    ),
    "words": ("function () { for (var word of this.note.split(' ')) emit(word, 1); }", _SUM),
    "pairs": ("function () { emit(this.cust_id + this.ship.country, 1); }", _SUM),
}

_COUNT = {"$sum": 1}

PIPELINES: dict[str, list[dict[str, Any]]] = {
    "totals": [
        {"$match": JOBS["totals"].query},
        {"$group": {"_id": "$cust_id", "value": {"$sum": "$price"}}},
    ],
    "skus": [
        {"$match": JOBS["skus"].query},
        {"$unwind": "$items"},
        {"$group": {"_id": "$items.sku", "count": _COUNT, "qty": {"$sum": "$items.qty"}}},
    ],
    "words": [
        {"$project": {"word": {"$split": ["$note", " "]}}},
        {"$unwind": "$word"},
        {"$group": {"_id": "$word", "value": _COUNT}},
    ],
    "pairs": [{"$group": {"_id": {"$concat": ["$cust_id", "$ship.country"]}, "value": _COUNT}}],
}
