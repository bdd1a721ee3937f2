"""What runs inside a worker process."""

import gc
import locale
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from mapreduce.functions.shipping.modules import forget_users_modules
from mapreduce.native import exit_after_parent, wait_for_parent_to_end
from mapreduce.shuffle.runs import Scratch
from mapreduce.shuffle.tasks import Done, Parcel

_GRACE_SECONDS = 2

_parent: int | None = None
_scratch_folder: Path | None = None


def is_worker() -> bool:
    return _parent is not None


def start(parent: int) -> None:
    global _parent
    _parent = parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and kills us.
    threading.Thread(target=_leave_with_parent, args=(parent,), daemon=True).start()
    # That thread needs the interpreter's lock, which a long C call may keep. This one does not.
    threading.Thread(target=exit_after_parent, args=(parent, _GRACE_SECONDS), daemon=True).start()
    collect_garbage_rarely()
    gc.freeze()  # What has been imported stays for good, so no collection need look through it.


def collect_garbage_rarely() -> None:
    """Reference counting frees a batch's documents, so frequent collections find nothing."""
    gc.set_threshold(50_000)


def _leave_with_parent(parent: int) -> None:
    wait_for_parent_to_end(parent)
    if _scratch_folder:
        shutil.rmtree(_scratch_folder, ignore_errors=True)
    os._exit(1)


def save_job(parcel: Parcel, scratch: Scratch) -> Path:
    """In the parent: save the job for the workers, with the folder, paths and locale it needs."""
    settings = locale.setlocale(locale.LC_ALL), sys.getrecursionlimit()
    surroundings = os.getcwd(), sys.path, dict(os.environ), settings
    job_file = scratch.store([pickle.dumps((surroundings, parcel, scratch))]).source
    assert isinstance(job_file, Path)
    return job_file


@lru_cache(maxsize=1)
def _take_up(job_file: Path) -> tuple[Parcel, Scratch]:
    global _scratch_folder
    _scratch_folder = job_file.parent
    surroundings, parcel, scratch = pickle.loads(job_file.read_bytes())
    folder, import_path, environment, (language, recursion_limit) = surroundings
    os.chdir(folder)
    sys.path[:] = import_path
    os.environ.clear()
    os.environ.update(environment)
    if sys.platform != "win32":
        time.tzset()
    locale.setlocale(locale.LC_ALL, language)
    sys.setrecursionlimit(recursion_limit)
    forget_users_modules()
    # Let go of the last job. Its functions and globals hold each other, and perhaps a large table.
    _take_up.cache_clear()
    gc.collect()
    return parcel, scratch


def run(job_file: Path, task: Callable[..., Done], number: int, each: object) -> Done:
    try:
        return task(*_take_up(job_file), number, each)
    finally:
        sys.stdout.flush()  # The user's functions may have printed.


def check(job_file: Path, wanted: set[int]) -> tuple[int, Done | None]:
    """End a phase, if this worker is among those wanted. Returns its process id."""
    if os.getpid() in wanted:
        return os.getpid(), _take_up(job_file)[0].end_phase()
    time.sleep(0.005)  # This lets another worker take the next call.
    return os.getpid(), None
