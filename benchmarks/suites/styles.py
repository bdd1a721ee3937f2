"""Jobs in other styles, in both languages: by default, interpreted, and in an earlier release."""

import os
import pickle
import shutil
import subprocess
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import benchmarks
import docstore
from benchmarks.answers import as_pair, check
from benchmarks.dataset import Dataset
from benchmarks.jobs import Job
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.styled_jobs import STYLED_JOBS
from benchmarks.styled_scripts import STYLED_SCRIPTS
from benchmarks.suites import styles_job
from benchmarks.timing import best_of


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


def print_language(
    language: str, jobs: dict[str, Job], orders: Any, settings: Settings, folder: str
) -> None:
    plans = {name: job.run(orders, explain=True) for name, job in jobs.items()}
    times = {name: measure(orders, name, settings, folder) for name in jobs}
    ways = next(iter(times.values()))
    means = figures({way: geometric_mean(each[way] for each in times.values()) for way in ways})
    rows = [
        [name, plan["map"], plan["reduce"], *figures(times[name]).values()]
        for name, plan in plans.items()
    ]
    print_table(
        f"Seconds for {settings.orders:,} orders, warm, best of {settings.repeat}. All agree.",
        [f"{language} job", "Map", "Reduce", *means],
        [*rows, ["Geometric mean", "", "", *means.values()]],
    )


def run(settings: Settings) -> None:
    store = Dataset(settings.cache, settings.orders).store()
    with docstore.connect(store) as db, TemporaryDirectory(dir=settings.cache) as folder:
        print_language("Python", STYLED_JOBS, db.orders, settings, folder)
        print_language("JavaScript", STYLED_SCRIPTS, db.orders, settings, folder)
    print_machine(["docstore"])
