"""The engine: Python functions over partitions of documents, on every core."""

from mapreduce.errors import JobError
from mapreduce.job.engine import map_reduce
from mapreduce.native import Document, emit
from mapreduce.shuffle.tally import counter
from mapreduce.version import __version__

__all__ = ["Document", "JobError", "__version__", "counter", "emit", "map_reduce"]
