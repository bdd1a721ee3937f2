"""The four jobs on every engine, one engine at a time, checking that all agree."""

import pickle
from functools import partial
from statistics import geometric_mean

from benchmarks.answers import Pair, check
from benchmarks.dataset import Dataset
from benchmarks.engines import ENGINES, JOB_NAMES, Engine, Runner
from benchmarks.report import note, print_machine, print_table
from benchmarks.settings import Settings
from benchmarks.timing import best_of


class Referee:
    """Holds every engine to the first answer given for each job."""

    def __init__(self) -> None:
        # Pickled, because a million live objects would slow the next engine's garbage collector.
        self.first: dict[str, tuple[str, bytes]] = {}

    def judge(self, title: str, job: str, answer: list[Pair]) -> None:
        if job in self.first:
            rival, expected = self.first[job]
            check(f"{title} against {rival} on {job}", answer, pickle.loads(expected))
        else:
            self.first[job] = title, pickle.dumps(answer)


def run(settings: Settings) -> None:
    dataset = Dataset(settings.cache, settings.orders)
    referee = Referee()

    def measure(engine: Engine, runner: Runner, job: str) -> float:
        seconds, result = best_of(settings.repeat, partial(runner, job))
        note(f"{engine.title}, {job}: {seconds:.2f} s")
        referee.judge(engine.title, job, engine.answer(result))
        return seconds

    # All are imported first, so that a missing peer is reported at once.
    starts = {name: ENGINES[name].load() for name in settings.engines}
    times = {}
    for name, start in starts.items():
        with start(dataset) as runner:
            times[name] = [measure(ENGINES[name], runner, job) for job in JOB_NAMES]
    report(settings, times)


def report(settings: Settings, times: dict[str, list[float]]) -> None:
    def row(name: str) -> list[str]:
        engine, seconds = ENGINES[name], times[name]
        return [engine.title, engine.reads, *(f"{each:.3f}" for each in seconds), speedup(name)]

    def speedup(name: str) -> str:
        if "docstore" not in times:
            return "-"
        return f"{geometric_mean(times[name]) / geometric_mean(times['docstore']):.2f}x"

    verdict = "All engines agree." if len(times) > 1 else "One engine ran, so nothing was compared."
    print_table(
        f"Seconds for {settings.orders:,} orders, warm, best of {settings.repeat}. {verdict}",
        ["Engine", "Reads", *JOB_NAMES, "docstore's speed-up (geometric mean)"],
        map(row, times),
    )
    print_machine(ENGINES[name].package for name in times)
