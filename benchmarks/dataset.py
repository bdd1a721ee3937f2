"""The orders in each format, made on first use and cached in a folder named for their number."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import bson

from benchmarks.orders import Order, order_id, orders
from benchmarks.report import note

INSERT_BATCH = 50_000
GENERATED_ORDERS = 1_000_000  # A larger store repeats these.


def customer_in(lap: int, customer: str) -> str:
    return f"{customer}.{lap}" if lap else customer


@dataclass(frozen=True)
class Dataset:
    cache: Path
    size: int

    def dump(self) -> Path:
        """Return a file of BSON documents, as mongodump writes them."""

        def write(path: Path) -> None:
            with path.open("wb") as file:
                file.writelines(map(bson.encode, orders(self.size)))

        return self._cached("orders.bson", write)

    def json_lines(self) -> Path:
        """Return a file of plain JSON, which every peer reads: `_id` and `ord_date` are strings."""

        def write(path: Path) -> None:
            with path.open("w") as file:
                file.writelines(json.dumps(order, default=str) + "\n" for order in self.read())

        return self._cached("orders.jsonl", write)

    def orders_table(self) -> Path:
        """Return a CSV file of the orders without their arrays. `ship` has dotted columns."""

        def rows(order: Order) -> list[Order]:
            ship = {f"ship.{name}": value for name, value in order["ship"].items()}
            return [{n: v for n, v in order.items() if not isinstance(v, list | dict)} | ship]

        return self._table("orders.csv", rows)

    def items_table(self) -> Path:
        """Return a CSV file with a row for each item, which has its order's id and date too."""

        def rows(order: Order) -> list[Order]:
            own = {"order": order["_id"], "ord_date": order["ord_date"]}
            return [own | item for item in order["items"]]

        return self._table("items.csv", rows)

    def _table(self, name: str, rows_of: Callable[[Order], list[Order]]) -> Path:
        def write(path: Path) -> None:
            rows = chain.from_iterable(map(rows_of, self.read()))
            first = next(rows)
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(first))
                writer.writeheader()
                writer.writerows(chain([first], rows))

        return self._cached(name, write)

    def store(self, size: int | None = None) -> Path:
        """Return a docstore file whose `orders` holds these orders, repeated or cut to `size`."""
        from docstore.store.format import FORMAT_VERSION  # The peers run without docstore.

        size = size or self.size
        # Each format has its own file, since opening an older one would upgrade it in place.
        name = f"orders-{size}-format-{FORMAT_VERSION}.db"
        return self._cached(name, lambda path: self.write_store(path, size))

    def write_store(self, path: Path, size: int) -> None:
        import docstore

        documents = islice(self._endlessly(), size)
        with docstore.connect(path) as db:
            for _ in range(0, size, INSERT_BATCH):
                db.orders.insert_many(islice(documents, INSERT_BATCH))

    def read(self) -> Iterator[Order]:
        with self.dump().open("rb") as file:
            yield from bson.decode_file_iter(file)

    def _endlessly(self) -> Iterator[Order]:
        """Repeat the orders with fresh ids and customers, which is quicker than generating more."""
        ids = map(order_id, count())
        for lap in count():
            for order in self.read():
                order["_id"], order["cust_id"] = next(ids), customer_in(lap, order["cust_id"])
                yield order

    def _cached(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self.cache / str(self.size) / name
        if not path.exists():
            note(f"writing {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
            # Written aside, so that an interrupted run leaves no short file for the next to trust.
            with TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, name)
                write(draft)
                draft.replace(path)
        return path
