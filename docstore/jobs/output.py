"""Read a job's `out` option."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pymongo.errors import InvalidName

from docstore.backends.seams import Target
from mapreduce.errors import brief, refusal

INLINE = {"inline": 1}
_MODES = ("replace", "merge", "reduce")


class Destination(NamedTuple):
    mode: str
    collection: Any
    reported: str | dict[str, str]
    """How the response names it."""

    @property
    def target(self) -> Target:
        target: Target = self.collection.as_target
        return target


def destination(out: Any, database: Any) -> Destination | None:
    """None stands for inline results. A name is looked up in `database`."""
    if out is None or (isinstance(out, Mapping) and out == INLINE):
        return None
    if not isinstance(out, Mapping):
        out = {"replace": out}
    modes = [name for name in out if name not in ("db", "nonAtomic")]
    if len(modes) != 1 or modes[0] not in _MODES:
        raise refusal(
            f"out must be {INLINE}, or have exactly one of {', '.join(_MODES)}, not {brief(out)}"
        )
    named = out[modes[0]]
    try:
        if "db" not in out:
            collection = _collection(named, database)
            return Destination(modes[0], collection, collection.name)
        if not isinstance(named, str):
            raise refusal("with db, out takes a collection's name; or pass the collection alone")
        other = _database(out["db"], database)
        return Destination(modes[0], other[named], {"db": other.name, "collection": named})
    except InvalidName as error:
        raise refusal(f"bad out: {error}") from None


def _adapted(value: Any) -> Any:
    from docstore.server import adapted  # Which imports this module, for its collections.

    return adapted(getattr(value, "__wrapped__", value))


def _collection(named: Any, database: Any) -> Any:
    if isinstance(named, str):
        if database is None:
            raise refusal(f"a scan has no database to hold {named!r}; pass out=db[{named!r}]")
        return database[named]
    collection = _adapted(named)
    if not hasattr(type(collection), "map_reduce") or collection.as_target is None:
        raise refusal(f"out must be a name or a writable collection, not {brief(named)}")
    return collection


def _database(named: Any, beside: Any) -> Any:
    if not isinstance(named, str):
        if not hasattr(type(other := _adapted(named)), "get_sibling_db"):
            raise refusal(f"out's db must be a name or a database, not {brief(named)}")
        return other
    if beside is None:
        raise refusal("a scan has no server on which to find db; pass the database itself")
    return beside.get_sibling_db(named)
