"""A progress bar on standard error or in a notebook, for jobs that keep someone waiting."""

import sys
import threading
import time
from contextlib import AbstractContextManager, closing
from typing import Any

from mapreduce.errors import library

_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


class Progress:
    """Counts bytes through each phase of a job, and draws nothing."""

    def begin(self, phase: str, total: int | None) -> None: ...

    def advance(self, size: int) -> None: ...

    def close(self) -> None: ...


class _TerminalBar(Progress):
    def __init__(self, patience: float) -> None:
        from rich import console, progress  # Slow to import, and most jobs have no terminal.

        self._display = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=sys.stderr.isatty(),
            redirect_stdout=False,
        )
        if not patience:  # A quick job could end before the timer's thread has run.
            self._display.start()
        self._timer = threading.Timer(patience, self._display.start)
        self._timer.start()

    def begin(self, phase: str, total: int | None) -> None:
        self._phase = self._display.add_task(phase, total=total)

    def advance(self, size: int) -> None:
        self._display.advance(self._phase, size)

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display.live.is_started:
            self._display.stop()


class _NotebookBar(Progress):
    """HTML's own bar, which needs no widget package."""

    def __init__(self, patience: float) -> None:
        self._due = time.monotonic() + patience
        self._shown: Any = None

    def begin(self, phase: str, total: int | None) -> None:
        self._phase, self._total, self._done = phase, total, 0
        self.advance(0)

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            share = f' value="{self._done}" max="{self._total}"' if self._total else ""
            bar = {"text/html": f"{self._phase} <progress{share}></progress>"}
            if self._shown:
                self._shown.update(bar, raw=True)
            else:
                self._shown = library("IPython.display").display(bar, raw=True, display_id=True)

    def close(self) -> None:
        if self._shown:
            self._shown.update({"text/plain": ""}, raw=True)


def _is_in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def shown(wanted: bool | None) -> AbstractContextManager[Progress]:
    """By default the bar appears on a terminal or in a notebook, after a second."""
    if wanted is False:
        return closing(Progress())
    patience = 0 if wanted else _PATIENCE_SECONDS
    if _is_in_a_notebook():
        return closing(_NotebookBar(patience))
    has_terminal = sys.stderr and sys.stderr.isatty()
    return closing(_TerminalBar(patience) if wanted or has_terminal else Progress())
