import compileall
import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import docstore
import mapreduce

pytest_plugins = ["tests.commands", "tests.servers", "tests.clusters"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

WAYS_TO_RUN = {
    "default": {},
    "one process": {"workers": 1},
    "workers and spills": {"workers": 2, "memory": 1},
}

MEMORY_DISK = "/dev/shm"


def has_a_memory_disk():
    """A container's is often too small for the tests, or refuses to run their programs."""
    return (
        os.path.isdir(MEMORY_DISK)
        and shutil.disk_usage(MEMORY_DISK).free > 4 * 2**30
        and not os.statvfs(MEMORY_DISK).f_flag & os.ST_NOEXEC
    )


# No test cuts the power, so none need wait for a real disk.
if "TMPDIR" not in os.environ and has_a_memory_disk():
    os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_DISK


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the scripts that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source again.
    for package in docstore, mapreduce:
        compileall.compile_dir(package.__path__[0], quiet=1)


def pytest_collection_finish():
    gc.freeze()  # The tests and their imports stay for good, so no collection need look at them.


@pytest.fixture
def db():
    with docstore.connect() as database:
        yield database


@pytest.fixture
def collection(db):
    return db.c


@pytest.fixture(params=WAYS_TO_RUN)
def how(request):
    """The options for each way that a job can run."""
    return WAYS_TO_RUN[request.param]


@pytest.fixture(params=["default", "workers and spills"])
def copied(request):
    """The options under which a job runs on copies of its functions."""
    return WAYS_TO_RUN[request.param]


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Start Python on some source, in a folder of its own and with its own temporary folder."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    started = []

    def start(source, *arguments):
        path = tmp_path / f"script_{len(started)}.py"
        path.write_text("import docstore\nfrom docstore import emit\n" + textwrap.dedent(source))
        process = subprocess.Popen(
            [sys.executable, path, *map(str, arguments)],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
