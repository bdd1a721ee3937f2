"""Pipelines over the orders, as different people write them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Pipeline:
    stages: list[dict[str, Any]]

    def run(self, collection: Any, **options: Any) -> Any:
        """Return the plan, or the results in the form that a job's have."""
        results = collection.aggregate(self.stages, **options)
        if options.get("explain"):
            return results
        return [{"_id": each.pop("_id", None), "value": each} for each in results]


_REVENUE = {"$multiply": ["$items.qty", "$items.price"]}
_BAND = {
    "branches": [
        {"case": {"$lt": ["$price", 100]}, "then": "low"},
        {"case": {"$lt": ["$price", 500]}, "then": "middle"},
    ],
    "default": "high",
}
_SUMMER = {"$gte": datetime(2020, 6, 1), "$lt": datetime(2020, 9, 1)}

STYLED_PIPELINES = {
    "`$unwind`, arithmetic, the top ten": Pipeline(
        [
            {"$unwind": "$items"},
            {"$group": {"_id": "$items.sku", "revenue": {"$sum": _REVENUE}}},
            {"$sort": {"revenue": -1}},
            {"$limit": 10},
        ]
    ),
    "`$sortByCount`": Pipeline([{"$unwind": "$tags"}, {"$sortByCount": {"$toUpper": "$tags"}}]),
    "Date parts in a key, `$avg`, `$max`": Pipeline(
        [
            {"$match": {"status": {"$in": ["A", "B"]}}},
            {
                "$group": {
                    "_id": {"year": {"$year": "$ord_date"}, "month": {"$month": "$ord_date"}},
                    "mean": {"$avg": "$price"},
                    "dearest": {"$max": "$price"},
                }
            },
        ]
    ),
    "`$set`, `$switch`, `$cond`": Pipeline(
        [
            {"$set": {"band": {"$switch": _BAND}, "lines": {"$size": "$items"}}},
            {
                "$group": {
                    "_id": {"$concat": ["$ship.country", "/", "$band"]},
                    "open": {"$sum": {"$cond": [{"$eq": ["$status", "A"]}, 1, 0]}},
                    "lines": {"$sum": "$lines"},
                }
            },
        ]
    ),
    "`$project`, `$dateToString`, `$first`": Pipeline(
        [
            {"$match": {"ord_date": _SUMMER}},
            {
                "$project": {
                    "day": {"$dateToString": {"format": "%Y-%m-%d", "date": "$ord_date"}},
                    "cust_id": 1,
                    "units": {"$sum": "$items.qty"},
                }
            },
            {"$group": {"_id": "$day", "units": {"$sum": "$units"}, "who": {"$first": "$cust_id"}}},
        ]
    ),
}
