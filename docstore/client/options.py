"""The options that several methods share, and the decorator that checks them.

A method declares a group of options as `**options: Unpack[Group]`. Type checkers and editors read
that annotation themselves, and `checked` makes the running program agree with it.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import wraps
from typing import Any, Literal, Never, ParamSpec, TypedDict, TypeVar, get_args

from pymongo.collation import Collation

from docstore.client.sessions import ClientSession
from docstore.execution.arguments import SortSpec, Spec, refuse_others, refuse_unknown
from docstore.execution.time_limits import TimeLimit
from mapreduce.errors import refusal
from mapreduce.job.engine import Reduce

P = ParamSpec("P")
R = TypeVar("R")

_SURROUNDING = ("session", "hint", "max_time_ms", "maxTimeMS")


class Tunings(TypedDict, total=False):
    """PyMongo's options that never change an answer. Every method accepts them."""

    comment: object
    batch_size: int
    allow_disk_use: bool | None
    bypass_document_validation: bool | None


class Hints(Tunings, total=False):
    session: ClientSession | None


class TimedHints(Hints, total=False):
    max_time_ms: int | None
    maxTimeMS: int | None


class QueryHints(TimedHints, total=False):
    hint: SortSpec | None


class ReadingOptions(Hints, total=False):
    """Where and how documents are read."""

    workers: int | None
    memory: int | str | None
    executor: object
    progress: bool | None
    on_error: Literal["raise", "skip"] | None


class RunOptions(ReadingOptions, total=False):
    compile: bool | None
    bypassDocumentValidation: bool | None


class PipelineOptions(RunOptions, QueryHints, total=False):
    allowDiskUse: bool | None
    batchSize: int
    cursor: Spec
    """MongoEngine passes this. It holds at most a `batchSize`."""


class _EveryJobsOptions(RunOptions, total=False):
    finalize: Reduce | None
    combine: Reduce | bool | None
    scope: Spec | None
    job_id: str | None
    verbose: bool | None
    # A server accepts these two too, and they have no effect there either.
    nonAtomic: bool
    jsMode: bool


class JobOptions(_EveryJobsOptions, total=False):
    query: Spec | None
    sort: SortSpec | None
    limit: int | None
    collation: Spec | Collation | None
    incremental: bool | str | os.PathLike[str] | None


class JoinOptions(_EveryJobsOptions, total=False):
    """For a job with several inputs, each of which selects its own documents."""

    query: Never
    sort: Never
    limit: Never
    collation: Never


class ShellJobOptions(JobOptions, total=False):
    out: object
    full_response: bool
    explain: bool


class IndexOptions(TypedDict, total=False):
    name: str
    unique: bool
    sparse: bool
    partialFilterExpression: Spec
    expireAfterSeconds: int
    background: bool
    v: int


class Callee:
    """What `checked` asks of the object whose method is called."""

    def _joining(self, session: object) -> AbstractContextManager[None]:
        """Make the call a part of the session's transaction, if it has one."""
        raise refusal("this call cannot take session here; leave it out")

    def _hinted_order(self, hint: object) -> Spec:
        raise refusal("this call cannot take hint here; leave it out")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make each option of `**options: Unpack[Group]` a parameter, and refuse any other name.

    The options show in `inspect.signature` and `help`, except those of type `Never`, which the
    function refuses in its own words. An option that is None is left out, and so has its default.
    A session, a hint and a time limit are dealt with here, unless the function names them.
    """
    signature = inspect.signature(function)
    *parameters, options = signature.parameters.values()
    named = {each.name for each in parameters}
    [group] = get_args(options.annotation)
    parameters += (
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in group.__annotations__.items()
        if name not in named and kind is not Never
    )
    optional = {each.name for each in parameters if each.default is not each.empty}
    known = (optional | set(group.__annotations__)) - set(Hints.__annotations__)
    # Only a call that takes PyMongo's `comment` lets the rest of a server's hints through.
    refuse = refuse_others if "comment" in {*named, *group.__annotations__} else refuse_unknown
    is_a_method = "self" in named
    surrounding = [x for x in _SURROUNDING if is_a_method and x in group.__annotations__]

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs and not named.issuperset(kwargs):
            others = {name: kwargs.pop(name) for name in list(kwargs) if name not in named}
            around = {name: others.pop(name, None) for name in surrounding}
            refuse(function.__name__, others, known)
            kwargs.update((name, value) for name, value in others.items() if value is not None)
            if any(value is not None for value in around.values()):
                with _surroundings(args[0], around):
                    return function(*args, **kwargs)
        return function(*args, **kwargs)

    vars(call)["__signature__"] = signature.replace(parameters=parameters)
    return call


def _surroundings(callee: Any, options: Spec) -> ExitStack:
    with ExitStack() as around:
        if (session := options.get("session")) is not None:
            around.enter_context(callee._joining(session))
        if (hint := options.get("hint")) is not None:
            callee._hinted_order(hint)
        for millis in filter(None, map(options.get, ("max_time_ms", "maxTimeMS"))):
            around.enter_context(TimeLimit(millis).running())
        return around.pop_all()
