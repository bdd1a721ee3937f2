"""Read the arguments that PyMongo's methods share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import bson
from bson.binary import UuidRepresentation
from bson.codec_options import TypeRegistry
from bson.errors import InvalidDocument
from pymongo.errors import InvalidName

from docstore.execution.codecs import USUAL_CODEC, Codec
from docstore.language.expressions import new_scope
from docstore.language.expressions.javascript import Permit
from docstore.language.expressions.scope import PERMIT, Scope, checked_variable, now
from docstore.language.query import Query
from docstore.language.values import Doc
from mapreduce.data.encoding import as_document
from mapreduce.errors import brief, refusal, suggestion
from mapreduce.executors.settings import SETTINGS, Settings
from mapreduce.native import Document, read_bson

Spec = Mapping[str, Any]
SortSpec = str | Spec | Sequence[str | tuple[str, int]]
ProjectionSpec = Spec | Iterable[str]

# These tell a server how to work or what to log, and never change an answer.
_HINTS = frozenset({"comment", "batch_size", "batchSize", "allow_disk_use", "allowDiskUse"})
# Only a server has validators, so only a call that can write to one needs to read these.
_BYPASS = ("bypass_document_validation", "bypassDocumentValidation")
_UNSUPPORTED = frozenset({"session", "collation", "max_time_ms", "maxTimeMS", "hint", "let"})
_ANY_VALUE: bson.CodecOptions[Doc] = bson.CodecOptions(
    uuid_representation=UuidRepresentation.STANDARD,
    type_registry=TypeRegistry(fallback_encoder=lambda value: repr(value).encode()),
)


def refuse_unknown(call: str, names: Collection[str], known: Collection[str] = ()) -> None:
    for name in names:
        if name not in known:
            mend = suggestion(name, known) if known else "leave it out"
            raise refusal(f"{call} has no option {name!r}; {mend}")


def refuse_others(call: str, options: Spec, known: Collection[str] = ()) -> None:
    """Refuse each option that is neither `known`, nor a hint, nor unsupported but set to None."""
    for name, value in options.items():
        if name in known or name in _HINTS or name in _BYPASS:
            continue
        if name not in _UNSUPPORTED:
            refuse_unknown(call, [name], known)
        if value is not None:
            raise refusal(f"{call} cannot take {name} here; leave it out")


def bypasses_validation(options: Spec) -> bool:
    for name in _BYPASS:
        if options.get(name) not in (None, True, False):
            raise refusal(f"{name} must be True or False, not {brief(options[name])}")
    return any(map(options.get, _BYPASS))


def checked_timeout(timeout: float | None) -> float | None:
    is_seconds = isinstance(timeout, int | float) and not isinstance(timeout, bool) and timeout >= 0
    if timeout is not None and not is_seconds:
        raise refusal(f"timeout must be a number of seconds from 0, not {timeout!r}")
    return timeout


def settings_in(options: Spec) -> Settings:
    return Settings(**{name: options[name] for name in SETTINGS if name in options})


def mapping(name: str, spec: object) -> Spec:
    if not isinstance(spec, Mapping | None):
        raise TypeError(f"{name} must be a dict, not {brief(spec)}")
    return spec or {}


def specification(name: str, spec: object) -> Document:
    """Copy a filter or the like, giving its values the types that a stored document has."""
    try:
        return as_document(given) if (given := mapping(name, spec)) else Document()
    except (InvalidDocument, OverflowError, UnicodeError) as error:
        raise refusal(f"bad {name}: {error}") from None


def outline(spec: Spec) -> Document:
    """Copy a query in order to inspect it, never to run it.

    A query for a server may hold values that only the user's own client can encode. The copy has
    a placeholder for each.
    """
    try:
        document: Document = read_bson(bson.encode({"": spec}, codec_options=_ANY_VALUE))[0][""]
    except (InvalidDocument, OverflowError, UnicodeError) as error:
        raise refusal(f"bad query: {error}") from None
    return document


def granted(permit: Permit | None) -> Doc:
    """The variables that carry the caller's permission to run JavaScript, if there is one."""
    return {PERMIT: permit} if permit else {}


def outermost_scope(let: object, permit: Permit | None) -> Scope:
    """Return the variables that a whole call can use: `$$NOW`, and those of its `let`."""
    variables = {"NOW": now(), **granted(permit)}
    for name, spec in specification("let", let).items():
        variables[checked_variable(name)] = new_scope(variables).constant(f"let's {name}", spec)
    return new_scope(variables)


def query_specification(spec: object, let: object = None, permit: Permit | None = None) -> Query:
    variables = granted(permit) if let is None else outermost_scope(let, permit).values
    return Query(specification("filter", spec), variables)


def sort_specification(keys: SortSpec | None, direction: int | None = None) -> Document:
    if isinstance(keys, str):
        keys = {keys: 1 if direction is None else direction}
    elif direction is not None:
        raise TypeError("a direction goes with one field's name; in a list, give each its own")
    elif isinstance(keys, (list, tuple)):
        keys = dict((key, 1) if isinstance(key, str) else key for key in keys)
    return specification("sort", keys)


def projection_specification(
    projection: ProjectionSpec | None, codec: Codec = USUAL_CODEC
) -> Document:
    if isinstance(projection, (list, tuple, set, frozenset)):
        projection = dict.fromkeys(projection or ["_id"], 1)
    return specification("projection", codec.sent(projection))


def collection_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a collection's name must be a string, not {brief(name)}")
    if "" in name.split(".") or "$" in name or "\0" in name:
        raise InvalidName(
            f"{name!r} cannot name a collection: a name is not empty, holds no '$', NUL or '..', "
            "and neither starts nor ends with '.'"
        )
    return name
