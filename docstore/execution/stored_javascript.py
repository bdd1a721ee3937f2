"""Read the functions and values that a database keeps for its JavaScript."""

from itertools import chain
from typing import Final

from docstore.backends.mongodb.failures import explained, ignoring, retried
from docstore.backends.seams import Source
from docstore.language.values import Doc
from mapreduce.errors import codes

SYSTEM_JS: Final = "system.js"


def stored_in(source: Source) -> Doc:
    """A user who may read only the job's own collection can still run a job that needs no more."""

    def read() -> Doc:
        documents = chain.from_iterable(source.batches(None) if source.batches else ())
        return {x["_id"]: x["value"] for x in documents if type(x["_id"]) is str and "value" in x}

    with explained(), ignoring(codes.UNAUTHORIZED):
        return retried(read)
    return {}
