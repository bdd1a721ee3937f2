"""Watch the commands that a job sends to MongoDB, and hold one up."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pymongo import monitoring
from pymongo.errors import PyMongoError

from tests.support import eventually


class Listener(monitoring.CommandListener, threading.local):
    watcher = failure = None

    def started(self, event):
        watcher, self.watcher = self.watcher, None  # A watcher's own commands go unwatched.
        try:
            if watcher:
                watcher(event.command)
        except Exception as error:  # PyMongo would only print it.
            self.failure = error
        finally:
            self.watcher = watcher

    succeeded = failed = lambda self, event: None


LISTENER = Listener()
monitoring.register(LISTENER)


@contextmanager
def watched(watcher):
    """Call `watcher` with each command that this thread is about to send."""
    LISTENER.watcher, LISTENER.failure = watcher, None
    try:
        yield
    finally:
        LISTENER.watcher = None
        if LISTENER.failure:
            raise LISTENER.failure


@contextmanager
def paused(job, database, is_held):
    """Hold `job` up before the first command that `is_held`, as if until its lease had expired.

    Gives a function that lets it run on to its end, or None if it sent no such command.
    """
    stopped, resumed = threading.Event(), threading.Event()

    def pause(command):
        if not stopped.is_set() and is_held(command):
            [lease] = database.list_collection_names(filter={"name": {"$regex": "lease$"}})
            database[lease].update_one({}, {"$set": {"process": None}})
            stopped.set()
            resumed.wait()

    def run():
        with watched(pause), suppress(PyMongoError):
            job()

    def resume():
        resumed.set()
        running.result()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            eventually(lambda: stopped.is_set() or running.done(), 120)
            yield resume if stopped.is_set() else None
        finally:
            resume()
