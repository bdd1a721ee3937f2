"""Jobs over the orders, as different people would first write them. Some cannot be compiled."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from benchmarks.jobs import Job, total
from docstore import counter, emit

REGIONS = ["north", "south", "east", "west"]
SHORT_WORD = re.compile(r"\bw\d{1,3}\b")
rates: dict[str, float]  # The job's scope supplies this.


def price_by_city(doc: Any) -> None:
    if doc.get("status") in ("A", "B"):
        emit(doc["ship"].get("city", "unknown"), doc["price"])


def mean(key: Any, values: Any) -> Any:
    return sum(values) / len(values)


def each_tag(order: Any) -> Iterator[tuple[str, int]]:
    for tag in order["tags"]:
        yield tag.upper(), 1


def sales_by_sku(this: Any) -> None:
    for item in this.items:
        emit(item.sku, {"units": item.qty, "revenue": item.qty * item.price})


def add_sales(key: Any, values: Any) -> Any:
    result = {"units": 0, "revenue": 0.0}
    for value in values:
        result["units"] += value["units"]
        result["revenue"] += value["revenue"]
    return result


def with_unit_price(key: Any, value: Any) -> Any:
    value["unit_price"] = round(value["revenue"] / value["units"], 2)
    return value


def date_by_customer(this: Any) -> None:
    emit(this.cust_id, this.ord_date)


def first_and_last(key: Any, dates: Any) -> Any:
    return {"first": min(dates), "last": max(dates), "orders": len(dates)}


def price_by_month_and_status(this: Any) -> None:
    emit(
        {"year": this.ord_date.year, "month": this.ord_date.month, "status": this.status},
        this.price,
    )


def day_and_country(this: Any) -> None:
    day = this.ord_date.strftime("%Y-%m-%d")
    emit((day, this.ship.country), 1)


def price_band(price: float) -> str:
    if price >= 500:
        return "500+"
    low = int(price // 100) * 100
    return f"{low}-{low + 99}"


def region_and_band(this: Any) -> None:
    region = REGIONS[this.ship.zip % len(REGIONS)]
    emit(f"{region}/{price_band(this.price)}", 1)


def converted_price(this: Any) -> None:
    rate = rates.get(this.ship.country)  # noqa: F821
    if rate is None:
        counter("no rate")
        return
    emit(this.ship.country, round(this.price * rate, 2))


def dearest_bulk_line(this: Any) -> None:
    lines = [item.qty * item.price for item in this.items if item.qty >= 5]
    emit(this.ship.city, max(lines))


def short_words(this: Any) -> None:
    for word in SHORT_WORD.findall(this.note):
        emit(word, 1)


def price_by_country(this: Any) -> None:
    emit(this.ship.country, this.price)


def median(key: Any, prices: Any) -> Any:
    return statistics.median(prices)


def tags_by_city(this: Any) -> None:
    for tag in this.tags:
        emit(this.ship.city, tag)


def top_three(key: Any, tags: Any) -> Any:
    return [tag for tag, _ in Counter(tags).most_common(3)]


RATES = {f"k{number}": 1 + number / 100 for number in range(50)}
BULK = {
    "ship.zip": {"$lt": 50_000},
    "items": {"$elemMatch": {"qty": {"$gte": 5}}},
    "tags": {"$nin": ["w0", "w1"]},
    "ord_date": {"$lt": datetime(2020, 10, 1)},
}

STYLED_JOBS = {
    "Subscripts, `get`, a mean": Job(price_by_city, mean),
    "`yield`, a lambda": Job(each_tag, lambda tag, ones: len(ones)),
    "A loop over dicts, `finalize`": Job(sales_by_sku, add_sales, finalize=with_unit_price),
    "`min` and `max` of dates": Job(date_by_customer, first_and_last),
    "Date parts in a dict key": Job(price_by_month_and_status, total),
    "`strftime` in a tuple key": Job(day_and_country, total),
    "A helper, f-strings": Job(region_and_band, total),
    "A `scope` table, `counter`": Job(converted_price, total, scope={"rates": RATES}),
    "A nested query, a comprehension": Job(dearest_bulk_line, lambda city, lines: max(lines), BULK),
    "A regex in the map": Job(short_words, total),
    "`statistics.median`": Job(price_by_country, median),
    "A `$regex` query, `Counter`": Job(tags_by_city, top_three, {"note": {"$regex": "^w[12]"}}),
}
