"""The engine: Python functions over partitions of documents, on every core."""

from mapreduce.errors import JobError
from mapreduce.job.engine import map_reduce
from mapreduce.native import Document, emit
from mapreduce.shuffle.tally import counter

__version__ = "0.1.0"
__all__ = ["Document", "JobError", "counter", "emit", "map_reduce"]
