"""What a user should hear about a job that ran to its end."""

from docstore.backends.seams import Source
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.job.engine import MapReduce
from mapreduce.job.misspellings import MissingFieldWarning, absent, nearest
from mapreduce.shuffle.tally import Tally


def warn_of_absent_fields(job: MapReduce, number: int, tally: Tally, source: Source) -> None:
    present = {path for owner, path in tally.present if owner == number}
    paths = absent(job.mappers[number].fields, present) if tally.counts[f"input {number}"] else []
    examples = source.examples() if paths else []
    for path in paths:
        guess = nearest(path, examples)
        mend = f": did you mean {guess!r}?" if guess and guess != path[-1] else ""
        message = f"map reads {'.'.join(path)!r}, which no input document has{mend}"
        warn_caller(message, MissingFieldWarning)
