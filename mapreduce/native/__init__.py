"""The compiled core: documents, the BSON reader, key bytes and sorted runs."""

from .collector import Collector, emit
from .copies import jsonable, plain, with_attributes
from .document import Document
from .fingerprints import fingerprints
from .groups import Groups
from .keys import key_bytes
from .reader import chosen_bson, has_path, nests_deeper, read_bson, split_bson
from .results import InlineResults, read_results
from .scalars import TooDeep
from .values import read_values, write_values
from .watchdog import exit_after_parent, wait_for_parent_to_end
