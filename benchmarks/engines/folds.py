"""The jobs tuned by hand: parse a share of the file with orjson, fold it into a dict, merge."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from benchmarks.orders import Order

Folded = dict[str, Any]

BLOCK_BYTES = 1 << 16


class Share(NamedTuple):
    """A range of whole lines in a file."""

    path: Path
    start: int
    end: int

    def blocks(self) -> Iterator[list[bytes]]:
        with self.path.open("rb", buffering=BLOCK_BYTES) as file:
            file.seek(self.start)
            while (left := self.end - file.tell()) > 0:
                # A byte short, because `readlines` reads on when a line ends right at its limit.
                yield file.readlines(min(left - 1, BLOCK_BYTES))


def split(path: Path, count: int) -> list[Share]:
    size = path.stat().st_size
    bounds = [0]
    with path.open("rb") as file:
        for number in range(1, count):
            file.seek(size * number // count)
            file.readline()
            bounds.append(file.tell())
    return [Share(path, start, end) for start, end in pairwise([*bounds, size])]


def totals(orders: Iterable[Order]) -> Folded:
    sums: defaultdict[str, float] = defaultdict(float)
    for order in orders:
        if order["status"] == "A":
            sums[order["cust_id"]] += order["price"]
    return sums


def skus(orders: Iterable[Order]) -> Folded:
    sums: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for order in orders:
        if order["ord_date"] >= "2020-03-01":
            for item in order["items"]:
                entry = sums[item["sku"]]
                entry[0] += 1
                entry[1] += item["qty"]
    return dict(sums)  # The lambda would not pickle.


def words(orders: Iterable[Order]) -> Folded:
    return Counter(chain.from_iterable(order["note"].split() for order in orders))


def pairs(orders: Iterable[Order]) -> Folded:
    return Counter(order["cust_id"] + order["ship"]["country"] for order in orders)


FOLDS: dict[str, Callable[[Iterable[Order]], Folded]] = {
    "totals": totals,
    "skus": skus,
    "words": words,
    "pairs": pairs,
}


def fold(job: str, share: Share) -> Folded:
    return FOLDS[job](map(orjson.loads, chain.from_iterable(share.blocks())))


def merge(job: str, parts: Iterable[Folded]) -> Folded:
    merged, *others = parts
    get = merged.get
    for part in others:
        if job == "skus":
            for key, (count, qty) in part.items():
                old_count, old_qty = get(key, (0, 0))
                merged[key] = (old_count + count, old_qty + qty)
        else:
            for key, value in part.items():
                merged[key] = get(key, 0) + value
    return merged
