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

    @property
    def target(self) -> Target:
        target: Target = self.collection.target
        return target


def destination(out: Any, database: Any) -> Destination | None:
    """None stands for inline results. A name is looked up in `database`."""
    if out is None or (isinstance(out, Mapping) and out == INLINE):
        return None
    if not isinstance(out, Mapping):
        return Destination("replace", _collection(out, database))
    if "db" in out:
        raise refusal("out takes db on a MongoDB server only; pass the collection itself")
    modes = [name for name in out if name != "nonAtomic"]
    if len(modes) != 1 or modes[0] not in _MODES:
        raise refusal(
            f"out must be {INLINE}, or have exactly one of {', '.join(_MODES)}, not {brief(out)}"
        )
    return Destination(modes[0], _collection(out[modes[0]], database))


def _collection(named: Any, database: Any) -> Any:
    if not isinstance(named, str):
        if not hasattr(type(named), "map_reduce") or named.target is None:
            raise refusal(f"out must be a name or a writable collection, not {brief(named)}")
        return named
    if database is None:
        raise refusal(f"a scan has no database to hold {named!r}; pass out=db[{named!r}]")
    try:
        return database[named]
    except InvalidName as error:
        raise refusal(f"bad out: {error}") from None
