"""MongoDB-style mapReduce for Python, on every core."""

from docstore.collection import Collection
from docstore.connecting import connect, scan
from docstore.cursor import Cursor
from docstore.database import Database
from docstore.readable import ReadableCollection
from mapreduce import Document, JobError, emit

__all__ = [
    "Collection",
    "Cursor",
    "Database",
    "Document",
    "JobError",
    "ReadableCollection",
    "connect",
    "emit",
    "scan",
]
