"""`docstore streaming`."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from docstore.backends.files.contents import File
from docstore.backends.files.databases import checked
from docstore.backends.files.patterns import snapshots_named
from docstore.backends.files.splits import splits_of
from docstore.backends.files.urls import is_url
from docstore.backends.folder import Folder
from docstore.backends.seams import Commit
from docstore.cli.inputs import Flags, given
from docstore.cli.messages import say_counters
from mapreduce.errors import refusal
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import SETTINGS, Settings
from mapreduce.functions.streaming.plan import Plan, hadoop_class
from mapreduce.functions.streaming.properties import Properties
from mapreduce.functions.streaming.steps import Streaming


def stream(flags: Flags) -> None:
    job = _job(flags)
    prefix = "part-r-" if job.parts else "part-m-"
    folder = Folder(Path(flags.output).resolve(), job.parts or 1, None, flags.overwrite, prefix)
    folder.check()
    snapshots = snapshots_named(chain.from_iterable(map(_patterns, flags.inputs)), "text")
    splits: Any = [split for each in snapshots for split in splits_of(File(each))]
    settings = Settings(**given(flags, *SETTINGS))
    with shuffle(job, splits, settings, job.cuts) as output:
        folder.write(output.blocks, Commit("replace"))
    say_counters(output.tally.counters)


def _patterns(text: str) -> list[str]:
    """Commas part the inputs, but a URL's own may be within a secret."""
    if is_url(text):
        return re.split(r",(?=\w+://)", text)
    return [text] if Path(text).exists() else text.split(",")


def _job(flags: Flags) -> Streaming:
    if not all("=" in each for each in flags.variables or ()):
        raise refusal("-cmdenv takes NAME=VALUE")
    variables = dict(each.split("=", 1) for each in flags.variables or ())
    hadoop_class("output format", flags.outputformat or "TextOutputFormat", "TextOutputFormat")
    shipped = _shipped(flags.files or [])
    files = {name: data for each in shipped.items() for name, data in _contents(*each)}
    copies = {str(path): shlex.quote(f"./{name}") for name, path in shipped.items()}

    def with_copies(command: str) -> str:
        """A command that names a copied file means the copy."""
        return re.sub(r"\S+", lambda word: copies.get(word[0], word[0]), command)

    return Plan(_properties(flags), files, variables).steps(
        flags.inputformat or "TextInputFormat",
        with_copies(flags.mapper),
        flags.combiner and with_copies(flags.combiner),
        flags.reducer and with_copies(flags.reducer),
    )


def _properties(flags: Flags) -> Properties:
    """As in Hadoop, a flag overrides the property that it stands for."""
    properties = Properties(["mapreduce.job.reduces=1", *(flags.properties or ())])
    overrides = {
        "mapreduce.job.reduces": 0 if flags.reducer == "NONE" else flags.reducers,
        "mapreduce.job.partitioner.class": flags.partitioner,
        "mapreduce.output.fileoutputformat.outputdir": Path(flags.output).resolve(),
    }
    properties.given |= {name: str(each) for name, each in overrides.items() if each is not None}
    return properties


def _shipped(lists: list[str]) -> dict[str, Path]:
    """The files and folders to copy, by the names that the commands know them by."""
    shipped: dict[str, Path] = {}
    for entry in chain.from_iterable(each.split(",") for each in lists):
        location, _, alias = (entry, "", "") if Path(entry).exists() else entry.partition("#")
        if "://" in (location := location.removeprefix("file://")):
            raise refusal("-files takes paths on this machine, not URLs; fetch the file first")
        path = Path(location)
        name = alias or path.name
        if not location or name in ("", "..") or Path(name).name != name:
            raise refusal(f"-files takes PATH or PATH#NAME, with a plain name, not {entry!r}")
        if shipped.setdefault(name, path).resolve() != path.resolve():
            raise refusal(f"two of -files are called {name}; rename one, as in {path}#other")
    return shipped


def _contents(name: str, path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        for child in path.iterdir():
            yield from _contents(f"{name}/{child.name}", child)
    else:
        yield name, checked(path).read_bytes()
