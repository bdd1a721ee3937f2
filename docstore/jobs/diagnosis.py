"""What a user should hear about a job that ran to its end."""

import warnings

from docstore.backends.seams import Source
from mapreduce.engine import MapReduce
from mapreduce.misspellings import MissingFieldWarning, absent, nearest
from mapreduce.tally import Tally


def warn_of_absent_fields(job: MapReduce, tally: Tally, source: Source) -> None:
    paths = absent(job.fields, tally.present) if tally.counts["input"] else []
    examples = source.examples() if paths else []
    for path in paths:
        guess = nearest(path, examples)
        mend = f": did you mean {guess!r}?" if guess and guess != path[-1] else ""
        message = f"map reads {'.'.join(path)!r}, which no input document has{mend}"
        warnings.warn(message, MissingFieldWarning, stacklevel=4)
