"""Random pipelines give a real server's answers. ROUNDS=500 makes a long run."""

import os
import re

import pytest
from pymongo.errors import OperationFailure

from docstore.backends.mongodb.dialects import EXACT
from tests.conformance import same_items
from tests.execution.test_compiled_pipelines import Groupings
from tests.generator import Generator

ROUNDS = int(os.environ.get("ROUNDS", "2"))
# A server's message may quote half of a character, which would hide the error's code.
ANY_MESSAGE = EXACT.with_options(unicode_decode_error_handler="replace")
# Where 1 and 1.0 tie, or a deviation is 0, the server's choice of type is its own.
OWN_TYPES = r"\$min|\$max|\$bucketAuto|\$stdDevPop"
LAZY_OPERATORS = ("$cond", "$ifNull", "$map", "$filter", "$reduce")


def answer(collection, pipeline):
    """The documents that a pipeline gives, or the code of its error."""
    try:
        return list(collection.aggregate(pipeline))
    except OperationFailure as error:
        return error.code


def is_call(spec):
    return isinstance(spec, dict) and next(iter(spec), "").startswith("$")


def operands_first(expression):
    """The same expression, written so that a server meets its faults in the order that we do.

    We work out all of a call's operands and then check them. A server checks each as it goes.
    """
    if not is_call(expression):
        return expression
    [(name, operands)] = expression.items()
    variables = {}

    def bound(operand):
        if name in LAZY_OPERATORS or not is_call(operand):
            return operands_first(operand)
        variables[variable := f"v{len(variables)}"] = operands_first(operand)
        return f"$${variable}"

    if isinstance(operands, list):
        call = {name: list(map(bound, operands))}
    else:
        call = {name: {key: bound(each) for key, each in operands.items()}}
    return {"$let": {"vars": variables, "in": call}}


def differences(db, server, seed):
    generator = Generator(seed)
    documents = generator.documents(12)
    theirs = server.c.with_options(ANY_MESSAGE)
    for collection in db.c, theirs:
        collection.insert_many(documents)
    for _ in range(100):
        pipeline = generator.pipeline(len(documents))
        got, want = answer(db.c, pipeline), answer(theirs, pipeline)
        match pipeline, got, want:
            case [one, {"$project": {"q": expression}}], int(), int() if got != want:
                want = answer(theirs, [one, {"$project": {"q": operands_first(expression)}}])
        typed = not re.search(OWN_TYPES, repr(pipeline))
        if not (same_items(got, want, typed) if isinstance(want, list) else got == want):
            yield documents, pipeline, got, want


@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_compiled_pipelines(db, server, seed):
    """A server reorders stages and skips unused work, so it meets other faults than we do."""
    generator = Groupings(seed)
    theirs, documents = server.c.with_options(ANY_MESSAGE), generator.documents(6)
    for collection in db.c, theirs:
        collection.insert_many(documents)
    compared = 0
    for pipeline in (generator.grouping() for _ in range(100)):
        got, want = answer(db.c, pipeline), answer(theirs, pipeline)
        # A set has no order that could be compared.
        if isinstance(got, list) and isinstance(want, list) and "$addToSet" not in repr(pipeline):
            assert same_items(got, want, not re.search(OWN_TYPES, repr(pipeline))), pipeline
            compared += 1
    assert compared > 25


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_pipelines(db, server, seed):
    assert not list(differences(db, server, seed))
