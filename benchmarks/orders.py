"""The benchmark's documents: seeded shop orders of about 365 bytes of BSON each."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from bson import ObjectId

Order = dict[str, Any]

WORDS = [f"w{i}" for i in range(5000)]


def order_id(number: int) -> ObjectId:
    return ObjectId(number.to_bytes(12, "big"))


def orders(count: int, seed: int = 1) -> Iterator[Order]:
    rng = random.Random(seed)
    for number in range(count):
        yield {
            "_id": order_id(number),
            "cust_id": f"c{rng.randrange(50_000)}",
            "ord_date": datetime(2020, 1, 1) + timedelta(seconds=rng.randrange(365 * 86_400)),
            "status": rng.choice("AABCD"),
            "price": rng.randint(100, 99_999) / 100,
            "ship": {
                "country": f"k{rng.randrange(60)}",
                "city": f"city{rng.randrange(900)}",
                "zip": rng.randrange(99_999),
            },
            "items": [
                {
                    "sku": f"sku{rng.randrange(2000)}",
                    "qty": rng.randint(1, 9),
                    "price": rng.randint(100, 9999) / 100,
                }
                for _ in range(rng.randint(1, 4))
            ],
            "tags": rng.sample(WORDS[:50], 2),
            "note": " ".join(rng.choices(WORDS, k=8)),
        }
