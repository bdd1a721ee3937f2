"""The cases of the growth suite. Each makes an input of size n, and knows its own answer."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from bson import Decimal128

import docstore
from benchmarks.jobs import total
from docstore import emit

Doc = dict[str, Any]


class Place(NamedTuple):
    db: docstore.Database
    folder: Path


Prepared = tuple[Callable[[], list[Any]], list[Any]]
"""What to time, and the answer that it must give."""
Case = Callable[[Place, int], Prepared]


def numbers(n: int) -> list[int]:
    return list(range(n))


def evens(n: int) -> list[int]:
    return list(range(0, 2 * n, 2))


def rows(n: int) -> Iterable[Doc]:
    return ({"_id": at, "a": at, "k": at % 3} for at in range(n))


def one_array(n: int) -> Iterable[Doc]:
    return [{"a": numbers(n)}]


def short_arrays(n: int) -> Iterable[Doc]:
    return ({"a": [at % 5, at % 11]} for at in range(n))


def counted(query: Callable[[int], Doc], documents: Any = rows, share: float = 0.5) -> Case:
    """A filter that matches a share of the documents."""

    def case(place: Place, n: int) -> Prepared:
        stored = len(place.db.c.insert_many(documents(n)).inserted_ids)
        spec = query(n)
        return lambda: [place.db.c.count_documents(spec)], [stored * share]

    return case


def piped(
    stage: Callable[[int], Doc], answer: Callable[[int, int], Any], documents: Any = rows
) -> Case:
    """A stage that sets `r`, to `answer(at, n)` in the document at each place."""

    def case(place: Place, n: int) -> Prepared:
        stored = len(place.db.c.insert_many(documents(n)).inserted_ids)
        pipeline = [stage(n), {"$project": {"r": 1}}]
        expected = [answer(at, n) for at in range(stored)]
        return lambda: [each["r"] for each in place.db.c.aggregate(pipeline, workers=1)], expected

    return case


def computed(expression: Callable[[int], Doc], answer: Any, documents: Any = rows) -> Case:
    return piped(lambda n: {"$set": {"r": expression(n)}}, answer, documents)


def windowed(function: Doc, answer: Any, is_sliding: bool = False) -> Case:
    """From the first document to the current one, or else over the last n / 2."""

    def stage(n: int) -> Doc:
        window = {"documents": [1 - n // 2 if is_sliding else "unbounded", "current"]}
        output = {"r": {**function, "window": window}}
        return {"$setWindowFields": {"sortBy": {"_id": 1}, "output": output}}

    return piped(stage, lambda at, n: answer(max(0, at + 1 - n // 2) if is_sliding else 0, at))


def looked_up(options: Doc, stages: list[Doc], answer: Callable[[int, int], int]) -> Case:
    """A join that finds one document, whose `_id` is the answer."""
    stage = {"from": "c", "as": "r", **options, "pipeline": [*stages, {"$project": {"_id": 1}}]}
    return piped(lambda n: {"$lookup": stage}, lambda at, n: [{"_id": answer(at, n)}])


def graph(place: Place, n: int) -> Prepared:
    """A chain of n documents, each of which also leads to the same n others."""
    place.db.c.insert_many({"k": at, "to": [at + 1, "hub"]} for at in range(n))
    place.db.c.insert_many({"k": "hub"} for _ in range(n))
    links = {"startWith": 0, "connectFromField": "to", "connectToField": "k"}
    pipeline = [
        {"$limit": 1},
        {"$graphLookup": {"from": "c", "as": "r", **links}},
        {"$project": {"_id": 0, "r": {"$size": "$r"}}},
    ]
    return lambda: list(place.db.c.aggregate(pipeline, workers=1)), [{"r": 2 * n}]


def updated(change: Callable[[int], Doc], length: float) -> Case:
    """An update that leaves `length` times the n elements of an array."""

    def case(place: Place, n: int) -> Prepared:
        def action() -> list[Any]:
            place.db.c.replace_one({}, {"a": numbers(n)}, upsert=True)
            place.db.c.update_one({}, change(n))
            return [len(each["a"]) for each in place.db.c.find()]

        return action, [length * n]

    return case


def over_files(folder: Path, suffix: str, files: int, entries: int, **options: Any) -> Prepared:
    for at in range(files):
        text = f"a,b\n{at % 10},x\n" if suffix == "csv" else f'{{"a": {at % 10}}}'
        (folder / f"{at}.{suffix}").write_text(text)
    table = {at: str(at) for at in range(entries)}

    def action() -> list[Any]:
        source = docstore.scan(folder)
        return source.map_reduce(lambda this: emit(table[this.a], 1), total, **options)

    return action, [{"_id": str(at), "value": files // 10} for at in range(10)]


def keyed(part: Any, spelling: Any) -> Case:
    """A job whose one key holds `part`, which comes back as `spelling`."""

    def case(place: Place, n: int) -> Prepared:
        def map(this: Any) -> None:
            for _ in range(n):
                emit(("shop", part), 1)

        source = docstore.scan([{}])
        expected = [{"_id": ["shop", spelling], "value": n}]
        return lambda: source.map_reduce(map, total, workers=1), expected

    return case


MEDIAN = {"$median": {"input": "$a", "method": "approximate"}}
TOP = {"$topN": {"n": 3, "sortBy": {"a": -1}, "output": "$a"}}
BY_K = {"localField": "k", "foreignField": "k"}

GROWTH: dict[str, tuple[Case, int]] = {
    "`$all` of n, on an array of n": (
        counted(lambda n: {"a": {"$all": numbers(n)}}, one_array, 1),
        500,
    ),
    "`$all` of n, on short arrays": (
        counted(lambda n: {"a": {"$all": numbers(n)}}, short_arrays, 0),
        2000,
    ),
    "`$in` of n": (counted(lambda n: {"a": {"$in": evens(n)}}), 2000),
    "`$nin` of n": (counted(lambda n: {"a": {"$nin": evens(n)}}), 2000),
    "`$or` of n pairs of fields": (
        counted(lambda n: {"$or": [{"k": a % 3, "a": a} for a in evens(n)]}),
        300,
    ),
    "`$nor` of n": (counted(lambda n: {"$nor": [{"a": a} for a in evens(n)]}), 300),
    "`$and` of n `$ne`": (counted(lambda n: {"$and": [{"a": {"$ne": a}} for a in evens(n)]}), 300),
    "`$in` of n, under `$expr`": (counted(lambda n: {"$expr": {"$in": ["$a", evens(n)]}}), 500),
    "The same, of a `$range`": (
        counted(lambda n: {"$expr": {"$in": ["$a", {"$range": [0, 2 * n, 2]}]}}),
        500,
    ),
    "`$indexOfArray` of n": (
        computed(lambda n: {"$indexOfArray": [numbers(n), "$a"]}, lambda at, n: at),
        500,
    ),
    "`$setIsSubset` of n": (
        computed(lambda n: {"$setIsSubset": [["$a"], numbers(n)]}, lambda at, n: True),
        300,
    ),
    "`$setIntersection` with n": (
        computed(lambda n: {"$setIntersection": [numbers(n), ["$a"]]}, lambda at, n: [at]),
        300,
    ),
    "`$filter` by `$in`, on an array of n": (
        computed(
            lambda n: {"$filter": {"input": "$a", "cond": {"$in": ["$$this", "$a"]}}},
            lambda at, n: numbers(n),
            one_array,
        ),
        500,
    ),
    "`$regexFindAll` with n matches": (
        computed(
            lambda n: {"$size": {"$regexFindAll": {"input": "é " * n, "regex": "é"}}},
            lambda at, n: n,
            lambda n: [{}],
        ),
        3000,
    ),
    "Cumulative `$median`": (windowed(MEDIAN, lambda first, last: last // 2), 500),
    "Cumulative `$topN`": (
        windowed(TOP, lambda first, last: [last, last - 1, last - 2][: last + 1]),
        500,
    ),
    "`$median` of the last n/2": (
        windowed(MEDIAN, lambda first, last: (first + last) // 2, True),
        500,
    ),
    "`$topN` of the last n/2": (
        windowed(TOP, lambda first, last: [last, last - 1, last - 2][: last + 1], True),
        500,
    ),
    "`$avg` of the last n/2": (
        windowed({"$avg": "$a"}, lambda first, last: (first + last) / 2, True),
        500,
    ),
    "`$lookup` with `$limit`": (looked_up(BY_K, [{"$limit": 1}], lambda at, n: at % 3), 500),
    "The same, with a variable": (
        looked_up(
            {**BY_K, "let": {"a": "$a"}},
            [{"$match": {"$expr": {"$lte": ["$a", "$$a"]}}}, {"$limit": 1}],
            lambda at, n: at % 3,
        ),
        300,
    ),
    "`$lookup` with `$sort` and `$limit`": (
        looked_up(
            BY_K, [{"$sort": {"a": -1}}, {"$limit": 1}], lambda at, n: range(at % 3, n, 3)[-1]
        ),
        300,
    ),
    "`$lookup` by `$in`": (
        looked_up(
            {"let": {"ids": ["$a"]}},
            [{"$match": {"$expr": {"$in": ["$_id", "$$ids"]}}}],
            lambda at, n: at,
        ),
        200,
    ),
    "`$lookup` of all, within another": (
        looked_up(
            {"localField": "a", "foreignField": "a"},
            [{"$lookup": {"from": "c", "pipeline": [{"$count": "n"}], "as": "all"}}],
            lambda at, n: at,
        ),
        100,
    ),
    "`$graphLookup`, n deep": (graph, 100),
    "`$addToSet` of n": (updated(lambda n: {"$addToSet": {"a": {"$each": evens(n)}}}, 1.5), 2000),
    "`$pull` by `$in` of n": (updated(lambda n: {"$pull": {"a": {"$in": evens(n)}}}, 0.5), 2000),
    "`$pullAll` of n": (updated(lambda n: {"$pullAll": {"a": evens(n)}}, 0.5), 2000),
    "n tiny JSON files": (lambda place, n: over_files(place.folder, "json", n, 10), 1000),
    "n tiny CSV files": (lambda place, n: over_files(place.folder, "csv", n, 10), 200),
    "n files, and a table of 200,000": (
        lambda place, n: over_files(place.folder, "json", n, 200_000),
        50,
    ),
}


class Size(StrEnum):
    SMALL = "S"


class Cell(NamedTuple):
    row: int
    column: int


MIDNIGHT = datetime(2020, 5, 1)
KEYS: dict[str, tuple[Any, Any]] = {
    "`datetime`": (MIDNIGHT, MIDNIGHT),
    "`date`": (date(2020, 5, 1), MIDNIGHT),
    "`datetime` with a zone": (MIDNIGHT.replace(tzinfo=UTC), MIDNIGHT),
    "Named tuple": (Cell(1, 2), [1, 2]),
    "`StrEnum`": (Size.SMALL, "S"),
    "`Decimal`": (Decimal("1.10"), Decimal128("1.10")),
}
