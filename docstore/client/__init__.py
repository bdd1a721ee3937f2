"""The names that `import docstore` gives."""

from docstore.client.collection import Collection
from docstore.client.connection import connect, scan
from docstore.client.cursors import CommandCursor, Cursor
from docstore.client.database import Database
from docstore.client.install import install
from docstore.client.job_methods import map_reduce
from docstore.client.readable import ReadableCollection
from docstore.client.step import Step
from docstore.store.waits import LongWaitWarning
from mapreduce import Document, JobError, counter, emit
from mapreduce.errors import BadInput
from mapreduce.job.engine import SkippedWarning
from mapreduce.job.misspellings import MissingFieldWarning

__all__ = [
    "BadInput",
    "Collection",
    "CommandCursor",
    "Cursor",
    "Database",
    "Document",
    "JobError",
    "LongWaitWarning",
    "MissingFieldWarning",
    "ReadableCollection",
    "SkippedWarning",
    "Step",
    "connect",
    "counter",
    "emit",
    "install",
    "map_reduce",
    "scan",
]
