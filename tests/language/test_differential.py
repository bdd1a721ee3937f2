"""Random pipelines give a real server's answers. ROUNDS=500 makes a long run."""

import os
import re

import pytest
from bson.errors import InvalidBSON
from pymongo.errors import OperationFailure

from docstore.backends.mongodb.dialects import EXACT
from tests.conformance import same_items
from tests.generator import Generator

ROUNDS = int(os.environ.get("ROUNDS", "4"))


def answer(collection, pipeline):
    try:
        return list(collection.aggregate(pipeline))
    except (OperationFailure, InvalidBSON) as error:
        return str(error).partition(", full error")[0]


def differences(db, server, seed):
    generator = Generator(seed)
    documents = generator.documents(12)
    theirs = server.c.with_options(EXACT)
    for collection in db.c, theirs:
        collection.insert_many(documents)
    for _ in range(100):
        pipeline = generator.pipeline(len(documents))
        got, want = answer(db.c, pipeline), answer(theirs, pipeline)
        # Where 1 and 1.0 tie, or a deviation is 0, the server's choice of type is its own.
        typed = not re.search(r"\$min|\$max|\$bucketAuto|\$stdDevPop", repr(pipeline))
        both_fail = isinstance(got, str) and isinstance(want, str)
        if not both_fail and (isinstance(want, str) or not same_items(got, want, typed)):
            yield documents, pipeline, got, want


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_pipelines(db, server, seed):
    assert not list(differences(db, server, seed))
