"""Choose which collections to import, and under what names."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath

from pymongo.errors import OperationFailure

from docstore.backends.files.dump_archives import SERVERS_OWN
from docstore.backends.files.names import listing
from docstore.backends.mongodb.failures import cause_of
from docstore.execution.imports.contents import Contents, Listed, Stretches
from docstore.language.values import Doc
from mapreduce.errors import refusal
from mapreduce.shuffle.tally import Tally


@dataclass
class Import:
    """What is to be done, and then what was."""

    contents: Contents
    targets: dict[Listed, str]
    drops: bool
    skipped: Tally | None
    notes: list[str] = field(default_factory=list)
    """Whatever the source has and the target will not."""
    counts: Counter[str] = field(default_factory=Counter)

    def read(self) -> Stretches:
        return self.contents.read(self.targets)

    def note_unbuilt(self, listed: Listed, index: Doc, error: OperationFailure) -> None:
        cause = cause_of(error)
        self.notes.append(f"index {index.get('name')} of {listed.name} was not built: {cause}")


def indexes_of(listed: Listed) -> list[Doc]:
    """Those that a collection does not have by itself, without what only their old server needs."""
    return [
        {name: value for name, value in index.items() if name not in ("v", "ns", "background")}
        for index in listed.indexes
        if index.get("name") != "_id_"
    ]


def planned(
    contents: Contents, database: str | None, name: str | None, drops: bool, skipped: Tally | None
) -> Import:
    """`name` chooses among the collections of a database, or renames the only one."""
    collections = _of_one_database(contents.collections, database)
    is_a_database = any(each.database is not None for each in collections)
    reasons = {each: _why_left_out(each) if is_a_database else None for each in collections}
    kept = [each for each in collections if not reasons[each]]
    if name is not None and (kept[1:] or any(each.name == name for each in collections)):
        if not (collections := [each for each in collections if each.name == name]):
            there = listing(each.name for each in kept)
            raise refusal(f"-c would merge {there}; name one of them, or leave -c out")
        kept = [each for each in kept if each in collections]
    notes = [f"{x.name} was left out: {reasons[x]}" for x in collections if reasons[x]]
    if not kept:
        raise refusal("; ".join(["there is no collection to import", *notes]))
    return Import(contents, {each: name or each.name for each in kept}, drops, skipped, notes)


def _of_one_database(collections: list[Listed], wanted: str | None) -> list[Listed]:
    names = {x.database: PurePath(x.database).name for x in collections if x.database is not None}
    own = [each for each in names if names[each] not in SERVERS_OWN] or list(names)
    chosen = own if wanted is None else [each for each in names if names[each] == wanted]
    if wanted is not None and not chosen:
        raise refusal(f"there is no database {wanted!r}; the dump has {listing(names.values())}")
    if chosen[1:]:
        there = listing(os.path.relpath(x) if os.path.isdir(x) else x for x in chosen)
        raise refusal(
            f"the dump has several databases, {there}, which would be merged; "
            "name one's folder, or choose with --from-db NAME"
        )
    return [each for each in collections if each.database in (None, *chosen)]


def _why_left_out(listed: Listed) -> str | None:
    if "viewOn" in listed.options:
        return "it is a view, which holds no documents"
    if "timeseries" in listed.options:
        return "a dump has a time series packed; import it from its server, or from mongoexport"
    if listed.name.startswith("system.") and listed.name != "system.js":
        return "it is the server's own"
    if listed == Listed("oplog"):
        return "it has the writes made during the dump, which only mongorestore can replay"
    return None
