"""`docstore streaming`."""

import re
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
from mapreduce.functions.streaming import Command, Streaming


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
    paths = [Path(name) for names in flags.files or () for name in names.split(",")]
    files = {path.name: checked(path).read_bytes() for path in paths}
    if not all("=" in each for each in flags.variables or ()):
        raise refusal("-cmdenv takes NAME=VALUE")
    variables = dict(each.split("=", 1) for each in flags.variables or ())
    parts = 0 if flags.reducer == "NONE" else _reducers(flags)

    def command(phase: str, text: str) -> Command:
        if text == "aggregate" or text.startswith("org.apache."):
            raise refusal(f"{text} is Hadoop's own; give a command, such as cat")
        for path in paths:  # A command that names a copied file means the copy.
            text = re.sub(rf"(?<!\S){re.escape(str(path))}(?!\S)", f"./{path.name}", text)
        return Command(phase, text, files, variables)

    combiner, reducer = (
        command(phase, text) if text and parts else None
        for phase, text in (("combine", flags.combiner), ("reduce", flags.reducer))
    )
    return Streaming(command("map", flags.mapper), combiner, reducer, parts)


def _reducers(flags: Flags) -> int:
    count = str(flags.reducers)
    for name, _, value in (each.partition("=") for each in flags.properties or ()):
        if name in ("mapreduce.job.reduces", "mapred.reduce.tasks"):
            count = value
        elif name not in ("mapreduce.job.name", "mapred.job.name"):
            raise refusal(f"-D {name} is not supported; only the job's name and reduces are")
    if not count.isdecimal():
        raise refusal(f"the number of reducers is a whole number from 0, not {count}")
    return int(count)
