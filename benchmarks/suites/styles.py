"""Jobs and pipelines in other styles: by default, interpreted, and in an earlier release."""

import os
import pickle
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import benchmarks
import docstore
from benchmarks.answers import as_pair, check
from benchmarks.dataset import Dataset
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.styled_jobs import STYLED_JOBS
from benchmarks.styled_pipelines import STYLED_PIPELINES
from benchmarks.styled_scripts import STYLED_SCRIPTS
from benchmarks.suites import styles_job
from benchmarks.timing import best_of

TOTALS = """
def map(this):
    emit(this.cust_id, this.price)

def reduce(key, values):
    return sum(values)
"""


def in_release(name: str, settings: Settings, folder: str) -> Any:
    """Time a job from a copy of this package, since this checkout would hide another docstore."""
    package = Path(benchmarks.__file__).parent
    shutil.copytree(package, Path(folder, package.name), dirs_exist_ok=True)
    arguments = map(str, (name, settings.cache, settings.orders, settings.repeat))
    command = [str(settings.release), "-m", styles_job.__name__, *arguments]
    environment = os.environ | {"PYTHONPATH": folder}
    return pickle.loads(subprocess.check_output(command, cwd=folder, env=environment))


def measure(
    orders: docstore.Collection, name: str, settings: Settings, folder: str
) -> dict[str, float]:
    """Return a job's seconds in each way of running it, having checked that all ways agree."""
    note(name)
    job = partial(styles_job.JOBS[name].run, orders)
    runs = {
        "Default": best_of(settings.repeat, job),
        "`compile=False`": best_of(settings.repeat, partial(job, compile=False)),
    }
    if settings.release:
        runs["The release"] = in_release(name, settings, folder)
    for way, (_, results) in runs.items():
        check(f"{name}: {way}", map(as_pair, results), map(as_pair, runs["Default"][1]))
    return {way: seconds for way, (seconds, _) in runs.items()}


def figures(times: dict[str, float]) -> dict[str, str]:
    cells = {way: f"{seconds:.3f}" for way, seconds in times.items()}
    if "The release" in times:
        cells["Speed-up over it"] = f"{times['The release'] / times['Default']:.2f}x"
    return cells


def interpreted_parts(plan: dict[str, Any]) -> str:
    parts = plan.get("stages") or {name: plan[name] for name in ("map", "reduce")}
    return ", ".join(name for name, how in parts.items() if how == "interpreted")


def print_language(
    language: str, jobs: dict[str, Any], orders: Any, settings: Settings, folder: str
) -> None:
    plans = {name: job.run(orders, explain=True) for name, job in jobs.items()}
    times = {name: measure(orders, name, settings, folder) for name in jobs}
    ways = next(iter(times.values()))
    means = figures({way: geometric_mean(each[way] for each in times.values()) for way in ways})
    rows = [
        [name, interpreted_parts(plan), *figures(times[name]).values()]
        for name, plan in plans.items()
    ]
    print_table(
        f"Seconds for {settings.orders:,} orders, warm, best of {settings.repeat}. All agree.",
        [language, "Interpreted", *means],
        [*rows, ["Geometric mean", "", *means.values()]],
    )


def print_command(store: Path, settings: Settings, folder: str) -> None:
    """Time whole commands, each a new process, which print their results."""

    def seconds(python: object, database: Path, path: object) -> float:
        flags = ["--db", str(database), "-c", "orders", "-q", "{status: 'A'}"]
        command = [str(python), "-m", "docstore", "mapreduce", str(job), *flags]
        environment = os.environ | {"PYTHONPATH": str(path), "PYTHONDONTWRITEBYTECODE": ""}
        call = partial(subprocess.check_output, command, cwd=folder, env=environment)
        return best_of(settings.repeat, call)[0]

    job = Path(folder, "totals.py")
    job.write_text(TOTALS)
    times = {"Default": seconds(sys.executable, store, Path(docstore.__file__).parents[1])}
    if settings.release:
        times["The release"] = seconds(settings.release, Path(folder, styles_job.STORE), folder)
    cells = figures(times)
    title = f"Seconds from a cold start to the last line of output, best of {settings.repeat}."
    print_table(title, ["Command", *cells], [["`docstore mapreduce` of totals", *cells.values()]])


def run(settings: Settings) -> None:
    store = Dataset(settings.cache, settings.orders).store()
    with docstore.connect(store) as db, TemporaryDirectory(dir=settings.cache) as folder:
        print_language("Python", STYLED_JOBS, db.orders, settings, folder)
        print_language("JavaScript", STYLED_SCRIPTS, db.orders, settings, folder)
        print_language("Pipeline", STYLED_PIPELINES, db.orders, settings, folder)
        print_command(store, settings, folder)
    print_machine(["docstore"])
