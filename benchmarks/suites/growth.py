"""What ten times the input costs. About ten times as much is right, and a hundred is quadratic."""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

import docstore
from benchmarks.answers import check
from benchmarks.growth_cases import GROWTH, KEYS, Case, Place, keyed
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings

EMITS = 100_000


def workers_seconds() -> dict[int, float]:
    spent = {}
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            spent[worker.pid] = sum(worker.cpu_times()[:2])
    return spent


def cpu_timed(action: Callable[[], Any]) -> tuple[float, Any]:
    """CPU time, here and in the workers, which other programs on the machine change little."""
    gc.collect()
    before, started = workers_seconds(), time.process_time()
    result = action()
    own = time.process_time() - started
    return own + sum(now - before.get(pid, 0) for pid, now in workers_seconds().items()), result


def cost(name: str, case: Case, size: int, repeat: int) -> float:
    with TemporaryDirectory() as folder, docstore.connect() as db:
        action, expected = case(Place(db, Path(folder)), size)
        runs = [cpu_timed(action) for _ in range(repeat)]
    for _, answer in runs:
        check(f"{name}, of {size:,}", enumerate(answer), enumerate(expected))
    return min(seconds for seconds, _ in runs)


def run(settings: Settings) -> None:
    rows = []
    for name, (case, size) in GROWTH.items():
        note(name)
        small, large = (cost(name, case, each, settings.repeat) for each in (size, 10 * size))
        times = [f"{seconds * 1e3:,.0f}" for seconds in (small, large)]
        rows.append([name, f"{size:,}", *times, f"{large / small:.1f}x"])
    title = f"Milliseconds of CPU time, best of {settings.repeat}."
    print_table(title, ["Case", "n", "At n", "At 10n", "Growth"], rows)
    costs = {name: cost(name, keyed(*key), EMITS, settings.repeat) for name, key in KEYS.items()}
    rows = [
        [name, f"{seconds * 1e3:,.0f}", f"{seconds / costs['`datetime`']:.1f}x"]
        for name, seconds in costs.items()
    ]
    header = ["In a compound key", "Milliseconds", "Against `datetime`"]
    print_table(f"{EMITS:,} emits.", header, rows)
    print_machine(["docstore"])
