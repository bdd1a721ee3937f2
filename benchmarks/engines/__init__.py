"""The engines compared. A new one is a `start` function and a row of `ENGINES`."""

import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from benchmarks.answers import Pair, as_pair
from benchmarks.dataset import Dataset

JOB_NAMES = ("totals", "skus", "words", "pairs")

# Runs the named job, and returns its whole result in this process, in the engine's own form.
Runner = Callable[[str], Any]
# Brings an engine up, and on exit stops whatever could take CPU time from the next one.
Start = Callable[[Dataset], AbstractContextManager[Runner]]


def from_results(results: list[dict[str, Any]]) -> list[Pair]:
    return [as_pair(result) for result in results]


def from_rows(rows: list[tuple[Any, ...]]) -> list[Pair]:
    return [(key, values if len(values) > 1 else values[0]) for key, *values in rows]


def from_groups(groups: list[dict[str, Any]]) -> list[Pair]:
    return [(each["_id"], each.get("value") or [each["count"], each["qty"]]) for each in groups]


def from_dict(folded: dict[str, Any]) -> list[Pair]:
    return list(folded.items())


@dataclass(frozen=True)
class Engine:
    title: str
    reads: str
    start: str  # By name, so that only the engines that run are imported.
    package: str
    pairs: Callable[[Any], list[Pair]]

    def load(self) -> Start:
        start: Start = pkgutil.resolve_name(f"{__name__}.{self.start}")
        return start

    def answer(self, result: Any) -> list[Pair]:
        """Put a runner's result in the form that is compared: pairs, in key order."""
        return sorted((key, named(value)) for key, value in self.pairs(result))


def named(value: Any) -> Any:
    """Name the two sums of `skus`, which the peers keep in a sequence because that is faster."""
    return {"count": value[0], "qty": value[1]} if isinstance(value, list | tuple) else value


ENGINES = {
    "docstore": Engine("docstore", "its own file", "embedded:start", "docstore", from_results),
    "interpreted": Engine(
        "docstore, compile=False",
        "its own file",
        "embedded:start_interpreted",
        "docstore",
        from_results,
    ),
    "pipeline": Engine(
        "docstore, aggregate", "its own file", "embedded:start_pipelines", "docstore", from_groups
    ),
    "js": Engine(
        "docstore, JavaScript",
        "its own file",
        "embedded:start_javascript",
        "quickjs-ng",
        from_results,
    ),
    "dump": Engine("docstore", "a BSON dump", "embedded:start_on_dump", "docstore", from_results),
    "json": Engine("docstore", "JSON Lines", "embedded:start_on_json", "msgspec", from_results),
    "csv": Engine("docstore", "two CSV files", "embedded:start_on_csv", "docstore", from_results),
    "cluster": Engine(
        "docstore on Dask", "JSON Lines", "cluster:start", "distributed", from_results
    ),
    "baseline": Engine("hand-tuned", "JSON Lines", "baseline:start", "orjson", from_dict),
    "dask": Engine("Dask bag", "JSON Lines", "dask_bag:start", "dask", from_dict),
    "spark": Engine("PySpark RDD", "JSON Lines", "spark:start", "pyspark", from_rows),
    "neosqlite": Engine("NeoSQLite", "its own file", "neo:start", "neosqlite", from_groups),
    "duckdb-json": Engine("DuckDB SQL", "JSON Lines", "sql:start_on_json", "duckdb", from_rows),
    "duckdb": Engine("DuckDB SQL", "its own table, in memory", "sql:start", "duckdb", from_rows),
}

# NeoSQLite takes minutes over a million orders.
USUAL_ENGINES = [name for name in ENGINES if name != "neosqlite"]
