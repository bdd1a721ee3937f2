"""The engine: Python functions over partitions of documents, on every core."""

from mapreduce.engine import map_reduce
from mapreduce.errors import JobError
from mapreduce.native import Document, emit

__all__ = ["Document", "JobError", "emit", "map_reduce"]
