"""Read a job's `out` option."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pymongo.errors import InvalidName

from docstore.backends.folder import Folder
from docstore.backends.seams import Target
from docstore.execution.jobs.stored_results import AnyResults, MergedResults, StoredResults
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import brief, refusal
from mapreduce.job.steps import Results

INLINE = {"inline": 1}
STEP = {"step": 1}
_MODES = ("replace", "merge", "reduce")


class Destination(NamedTuple):
    mode: str
    collection: Any
    """What the call returns."""
    reported: str | dict[str, str]
    """How the response names it."""
    target: Target
    results: Callable[[ValuePickler], Results] = StoredResults


def destination(out: Any, database: Any) -> Destination | None:
    """None stands for inline results. A name is looked up in `database`."""
    if out is None or (isinstance(out, Mapping) and out == INLINE):
        return None
    if not isinstance(out, Mapping):
        out = {"replace": out}
    if out == STEP:
        from docstore.client.step import Step  # A collection, and so it imports this module.

        return Destination("replace", step := Step(), step.name, step.held, AnyResults)
    if "folder" in out:
        folder = Folder.of(out)
        return Destination("replace", folder.path, str(folder.path), folder, folder.lines)
    modes = [name for name in out if name not in ("db", "nonAtomic")]
    if len(modes) != 1 or modes[0] not in _MODES:
        raise refusal(
            f"out must be {INLINE}, or have exactly one of {', '.join(_MODES)}, step or folder, "
            f"not {brief(out)}"
        )
    named, results = out[modes[0]], StoredResults if modes == ["replace"] else MergedResults
    try:
        if "db" not in out:
            collection = _collection(named, database)
            return Destination(modes[0], collection, collection.name, collection.as_target, results)
        if not isinstance(named, str):
            raise refusal("with db, out takes a collection's name; or pass the collection alone")
        other = _database(out["db"], database)
        reported = {"db": other.name, "collection": named}
        return Destination(modes[0], other[named], reported, other[named].as_target, results)
    except InvalidName as error:
        raise refusal(f"bad out: {error}") from None


def as_ours(value: Any) -> Any:
    """A collection or a database of ours, from PyMongo's or from a script's."""
    from docstore.client import adapter as server  # Which imports this module, for its collections.

    return server.adapted(getattr(value, "__wrapped__", value))


def is_collection(value: object) -> bool:
    return hasattr(type(value), "as_target")


def _collection(named: Any, database: Any) -> Any:
    if isinstance(named, str):
        if database is None:
            raise refusal(f"a scan has no database to hold {named!r}; pass out=db[{named!r}]")
        return database[named]
    collection = as_ours(named)
    if not is_collection(collection) or collection.as_target is None:
        raise refusal(f"out must be a name or a writable collection, not {brief(named)}")
    return collection


def _database(named: Any, beside: Any) -> Any:
    if not isinstance(named, str):
        if not hasattr(type(other := as_ours(named)), "get_sibling_db"):
            raise refusal(f"out's db must be a name or a database, not {brief(named)}")
        return other
    if beside is None:
        raise refusal("a scan has no server on which to find db; pass the database itself")
    return beside.get_sibling_db(named)


class Collections(NamedTuple):
    """A database, as the `Catalog` that a pipeline asks for."""

    database: Any

    @property
    def name(self) -> str:
        return str(self.database.name)

    def collection_names(self) -> list[str]:
        return list(self.database.list_collection_names())

    def source(self, name: str) -> Any:
        return self.database[name].as_source

    def target(self, name: str) -> Any:
        return self.database[name].as_target

    def sibling(self, name: str) -> "Collections":
        return Collections(self.database.get_sibling_db(name))
