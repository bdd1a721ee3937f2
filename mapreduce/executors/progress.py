"""A progress bar on standard error, for jobs that keep someone waiting."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 1.0


class Progress:
    """Counts bytes through each phase of a job, and draws nothing."""

    def begin(self, phase: str, total: int | None) -> None: ...

    def advance(self, size: int) -> None: ...


class _Bar(Progress):
    def __init__(self) -> None:
        from rich import console, progress  # Slow to import, and most jobs have no terminal.

        self.display = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=sys.stderr.isatty(),
            redirect_stdout=False,
        )

    def begin(self, phase: str, total: int | None) -> None:
        self._phase = self.display.add_task(phase, total=total)

    def advance(self, size: int) -> None:
        self.display.advance(self._phase, size)


@contextmanager
def shown(wanted: bool | None) -> Iterator[Progress]:
    """By default the bar appears on a terminal only, once the job has taken a second."""
    if wanted is False or not (wanted or (sys.stderr and sys.stderr.isatty())):
        yield Progress()
        return
    bar = _Bar()
    timer = threading.Timer(_PATIENCE_SECONDS, bar.display.start)
    if wanted:
        bar.display.start()
    timer.start()
    try:
        yield bar
    finally:
        timer.cancel()
        timer.join()
        if bar.display.live.is_started:
            bar.display.stop()
