"""The compiled core: documents, the BSON reader, key bytes and sorted runs."""

from .collector import Collector, emit
from .copies import jsonable, plain, with_attributes
from .document import Document
from .fingerprints import fingerprints
from .groups import Groups
from .keys import key_bytes
from .reader import nests_deeper, read_bson, split_bson
from .results import InlineResults, read_results
from .scalars import TooDeep
from .sieve import Sieve
from .values import read_values, write_values
from .watchdog import exit_after_parent, wait_for_parent_to_end

__all__ = [
    "Collector",
    "Document",
    "Groups",
    "InlineResults",
    "Sieve",
    "TooDeep",
    "emit",
    "exit_after_parent",
    "fingerprints",
    "jsonable",
    "key_bytes",
    "nests_deeper",
    "plain",
    "read_bson",
    "read_results",
    "read_values",
    "split_bson",
    "wait_for_parent_to_end",
    "with_attributes",
    "write_values",
]
