"""The names that `import docstore` gives."""

from docstore.client.adapter import ServerCollection, ServerDatabase, install
from docstore.client.clients import MongoClient
from docstore.client.collection import ReadableCollection, Step, map_reduce
from docstore.client.connection import connect, scan
from docstore.client.cursors import CommandCursor, Cursor
from docstore.client.embedded_collection import Collection
from docstore.client.embedded_database import Database
from docstore.client.frames import to_arrow, to_pandas, to_polars
from docstore.client.sessions import ClientSession
from docstore.store.sqlite_file import LongWaitWarning
from mapreduce import Document, JobError, counter, emit
from mapreduce.errors import BadInput
from mapreduce.job.misspellings import MissingFieldWarning
from mapreduce.job.skips import SkippedWarning

__all__ = [
    "BadInput",
    "ClientSession",
    "Collection",
    "CommandCursor",
    "Cursor",
    "Database",
    "Document",
    "JobError",
    "LongWaitWarning",
    "MissingFieldWarning",
    "MongoClient",
    "ReadableCollection",
    "ServerCollection",
    "ServerDatabase",
    "SkippedWarning",
    "Step",
    "connect",
    "counter",
    "emit",
    "install",
    "map_reduce",
    "scan",
    "to_arrow",
    "to_pandas",
    "to_polars",
]
