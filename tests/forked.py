"""Run a Python program in a process of its own, without the wait for docstore's imports.

Each is forked from one process that has done those imports, so all have the same hash seed.
"""

import atexit
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

import docstore

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["docstore.client", "docstore.cli.commands"])


def run(program, *arguments):
    """Like `subprocess.run`, with no input, and with the output captured as text."""
    argv = [str(each) for each in (program, *arguments)]
    with tempfile.TemporaryDirectory() as folder:
        out, errors = Path(folder, "out"), Path(folder, "errors")
        process = FORKS.Process(target=_become, args=(argv, dict(os.environ), out, errors))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return CompletedProcess(argv, process.exitcode, out.read_text(), errors.read_text())


def command(*arguments):
    """Run the `docstore` command."""
    return run(Path(docstore.__file__).with_name("__main__.py"), *arguments)


def _become(argv, environment, out, errors):
    sys.argv = argv
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate([os.devnull, out, errors]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
    try:
        runpy.run_path(argv[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without them.
