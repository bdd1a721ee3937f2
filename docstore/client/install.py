"""Give PyMongo's and mongomock's own collections their mapReduce methods back."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from docstore.client.adapter import ServerCollection


def install() -> None:
    """Add `map_reduce` and `inline_map_reduce`, run by docstore, to every such collection."""
    for package in filter(find_spec, ("pymongo", "mongomock")):
        kind = import_module(f"{package}.collection").Collection
        kind.map_reduce, kind.inline_map_reduce = map_reduce, inline_map_reduce


def map_reduce(
    self: Any,
    map: Any,
    reduce: Any,
    out: Any,
    full_response: bool = False,
    session: Any = None,
    **options: Any,
) -> Any:
    result = ServerCollection(self).map_reduce(
        map, reduce, out, full_response, session=session, **options
    )
    return result._adapted if type(result) is ServerCollection else result


def inline_map_reduce(
    self: Any,
    map: Any,
    reduce: Any,
    full_response: bool = False,
    session: Any = None,
    **options: Any,
) -> Any:
    return ServerCollection(self).inline_map_reduce(
        map, reduce, full_response, session=session, **options
    )
