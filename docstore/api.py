"""The names that `import docstore` gives."""

from docstore.backends.embedded.waits import LongWaitWarning
from docstore.collection import Collection
from docstore.connecting import connect, scan
from docstore.cursor import Cursor
from docstore.database import Database
from docstore.installing import install
from docstore.jobs.methods import map_reduce
from docstore.jobs.steps import Step
from docstore.pipelines.running import CommandCursor
from docstore.readable import ReadableCollection
from mapreduce import Document, JobError, counter, emit
from mapreduce.engine import SkippedWarning
from mapreduce.errors import BadInput
from mapreduce.misspellings import MissingFieldWarning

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
