"""PySpark's RDDs, its way to run Python functions: orjson, then `reduceByKey`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import add
from typing import Any

import orjson
from pyspark import SparkConf, SparkContext

from benchmarks.answers import Pair
from benchmarks.dataset import Dataset
from benchmarks.engines import Runner
from benchmarks.orders import Order
from benchmarks.settings import CORES

CONFIG = {
    "spark.master": f"local[{CORES}]",
    "spark.app.name": "benchmarks",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    # A partition per core, not per 32 MB, so that more is combined before the shuffle.
    "spark.hadoop.fs.local.block.size": str(1 << 40),
    "spark.python.worker.memory": "2g",  # Enough never to spill.
}


def totals(orders: Iterable[Order]) -> Iterator[Pair]:
    return ((order["cust_id"], order["price"]) for order in orders if order["status"] == "A")


def skus(orders: Iterable[Order]) -> Iterator[Pair]:
    return (
        (item["sku"], (1, item["qty"]))
        for order in orders
        if order["ord_date"] >= "2020-03-01"
        for item in order["items"]
    )


def words(orders: Iterable[Order]) -> Iterator[Pair]:
    return ((word, 1) for order in orders for word in order["note"].split())


def pairs(orders: Iterable[Order]) -> Iterator[Pair]:
    return ((order["cust_id"] + order["ship"]["country"], 1) for order in orders)


def add_both(left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
    return left[0] + right[0], left[1] + right[1]


JOBS: dict[str, tuple[Callable[[Iterable[Order]], Iterator[Pair]], Callable[[Any, Any], Any]]] = {
    "totals": (totals, add),
    "skus": (skus, add_both),
    "words": (words, add),
    "pairs": (pairs, add),
}


@contextmanager
def start(dataset: Dataset) -> Iterator[Runner]:
    path = str(dataset.json_lines())
    with local_spark() as spark:
        lines = spark.textFile(path, minPartitions=CORES, use_unicode=False)

        def run(job: str) -> list[Pair]:
            emits, reduce = JOBS[job]
            emitted = lines.mapPartitions(lambda part: emits(map(orjson.loads, part)))
            return emitted.reduceByKey(reduce, CORES).collect()

        yield run


@contextmanager
def local_spark() -> Iterator[SparkContext]:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    spark = SparkContext(conf=SparkConf().setAll(list(CONFIG.items())))
    gateway: Any = spark._gateway
    try:
        yield spark
    finally:
        spark.stop()
        # `stop` leaves the JVM running. It exits once its standard input closes.
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
