"""Find the collection or the folder that a job's `out` names, and run the job into it."""

from collections.abc import Mapping
from pathlib import Path

from pymongo.errors import InvalidName

from docstore.backends.folder import Folder
from docstore.client.bases import BaseCollection, BaseDatabase, ours
from docstore.execution.arguments import Spec
from docstore.execution.incremental.refresh import refresh
from docstore.execution.jobs.destinations import INLINE, Destination, output_mode
from docstore.execution.jobs.explanation import explanation
from docstore.execution.jobs.feeds import Feed
from docstore.execution.jobs.runner import checked_job, run_job
from mapreduce.errors import brief, refusal
from mapreduce.job.engine import Reduce


def answer(
    feeds: list[Feed],
    reduce: Reduce | None,
    out: object,
    beside: BaseCollection,
    full_response: bool,
    explain: bool,
    options: Spec,
) -> object:
    """Run a job, and return what `map_reduce` promises for this `out`."""
    if explain:
        job = checked_job(feeds, reduce, None, {**options, "incremental": False})
        return explanation(job.steps, feeds)
    if out is None or (isinstance(out, Mapping) and out == INLINE):
        response = run_job(feeds, reduce, None, options)
        response["results"] = beside._codec.result(response["results"])
        return response if full_response or out is not None else response["results"]
    out = out if isinstance(out, Mapping) else {"replace": out}
    try:
        holder, destination = _output(out, beside.database)
    except InvalidName as error:
        raise refusal(f"bad out: {error}") from None
    if options.get("incremental"):
        response = refresh(feeds[0], reduce, destination, options)
    else:
        response = run_job(feeds, reduce, destination, options)
    return response if full_response else holder


def _output(out: Spec, database: BaseDatabase | None) -> tuple[BaseCollection | Path, Destination]:
    """Find the collection or folder that `out` names. A bare name is looked up in `database`."""
    if "folder" in out:
        folder = Folder.of(out)
        return folder.path, Destination("replace", folder, str(folder.path), folder.lines)
    named = out[mode := output_mode(out)]
    if "db" in out:
        if not isinstance(named, str):
            raise refusal("with db, out takes a collection's name; or pass the collection alone")
        database = _database(out["db"], database)
        reported = {"db": database.name, "collection": named}
        return database[named], Destination.of_collection(mode, database[named]._target(), reported)
    if isinstance(named, str):
        if database is None:
            raise refusal(f"a scan has no database to hold {named!r}; pass out=db[{named!r}]")
        named = database[named]
    if not isinstance(collection := ours(named), BaseCollection):
        raise refusal(f"out must be a name or a writable collection, not {brief(named)}")
    return collection, Destination.of_collection(mode, collection._target(), collection.name)


def _database(named: object, beside: BaseDatabase | None) -> BaseDatabase:
    if isinstance(named, str):
        if beside is None:
            raise refusal("a scan has no server on which to find db; pass the database itself")
        return beside.get_sibling_db(named)
    if not isinstance(database := ours(named), BaseDatabase):
        raise refusal(f"out's db must be a name or a database, not {brief(named)}")
    return database
