"""The collections in some files, in a dump or in a database, and how to read them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from bson import json_util

from docstore.backends.files.contents import File, stem_of, suffix_of
from docstore.backends.files.dump_archives import descriptions_in, segments_of
from docstore.backends.files.formats import chosen_format
from docstore.backends.files.patterns import format_of, sibling_of, snapshots_named
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.snapshots import Snapshot
from docstore.backends.files.source import FixedFiles
from docstore.backends.seams import Moment, Selection, Source
from docstore.language.values import Doc
from docstore.syntax.extended_json import MALFORMED
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.data.partitions import Partition
from mapreduce.errors import BadInput, refusal
from mapreduce.executors.settings import Settings


@dataclass(frozen=True)
class Listed:
    """A collection that can be imported."""

    name: str
    database: str | None = None
    """For a dump, its database's name or folder. Other files have none."""
    indexes: Sequence[Doc] = field(default=(), compare=False)
    options: Doc = field(default_factory=dict, compare=False)
    """What it was created with, such as a validator."""


Stretches = Iterator[tuple[Listed, Iterable[Partition]]]
"""Each collection's documents in order. One collection may come up several times."""


class Contents(NamedTuple):
    collections: list[Listed]
    read: Callable[[Collection[Listed]], Stretches]


def contents_of_files(
    snapshots: list[Snapshot], options: ReadOptions, name: str | None
) -> Contents:
    """Outside a dump, files are one collection if they share a stem, or are given a `name`."""
    chosen = chosen_format(options)
    if any((chosen or format_of(each)) == "archive" for each in snapshots):
        if snapshots[1:]:
            raise refusal("a dump's archive is imported by itself; name no other file with it")
        return _of_archive(File(snapshots[0], options, is_text=False))
    described = list(map(_described_beside, snapshots))
    files = defaultdict(list)
    for snapshot, listed in zip(snapshots, described, strict=True):
        own = stem_of(snapshot.name)
        files[listed or Listed(own if any(described) else name or own)].append(snapshot)
    scans = {listed: FixedFiles(own, options) for listed, own in files.items()}
    return Contents(list(scans), lambda wanted: ((x, scans[x].walk(Selection())) for x in wanted))


def _described_beside(snapshot: Snapshot) -> Listed | None:
    if suffix_of(snapshot.name) != ".bson":
        return None
    stem = stem_of(snapshot.name)
    described = stem.removeprefix("system.buckets.")  # A time series is packed into these.
    if not (about := sibling_of(snapshot, f"{described}.metadata.json")):
        return None
    return _described_in(about, stem, snapshot)


def views_in(folder: Path) -> list[Listed]:
    """A dump's folder has only a description of each view, so its files of data show none."""
    described = (
        _described_in(about, path.name.rpartition(".metadata.json")[0], about)
        for path in sorted(folder.rglob("[!.]*.metadata.json*"))
        for about in snapshots_named([path])
    )
    return [each for each in described if "viewOn" in each.options]


def _described_in(about: Snapshot, stem: str, beside: Snapshot) -> Listed:
    with File(about, is_text=False).open() as stream:
        text = stream.read(MAX_DOCUMENT_BYTES)
    return _listed(unquote(stem), str(PurePath(beside.location).parent), text, about.name)


def _listed(name: str, database: str, description: str | bytes, where: str) -> Listed:
    try:
        about = json_util.loads(description)
        indexes, options = list(map(dict, about.get("indexes") or ())), about.get("options") or {}
        # A file's name is escaped, and cut short if it is long.
        return Listed(str(about.get("collectionName") or name), database, indexes, dict(options))
    except (*MALFORMED, RecursionError) as error:
        raise BadInput(where, f"the description of {name!r} is damaged: {error}") from None


def _of_archive(file: File) -> Contents:
    listed = {
        namespace: _listed(namespace.collection, namespace.database, description, file.name)
        for namespace, description in descriptions_in(file).items()
    }

    def read(wanted: Collection[Listed]) -> Stretches:
        for namespace, segments in groupby(segments_of(file), itemgetter(0)):
            if namespace in listed and listed[namespace] in wanted:
                yield listed[namespace], map(itemgetter(1), segments)

    return Contents(list(listed.values()), read)


def contents_of_database(sources: Mapping[Listed, Source]) -> Contents:
    def read(wanted: Collection[Listed]) -> Stretches:
        with Moment() as moment:
            for listed in wanted:
                whole = Selection(moment=moment)
                with sources[listed].read(whole, None, Settings(progress=False)) as partitions:
                    yield listed, partitions

    return Contents(list(sources), read)
