"""`docstore streaming`."""

from pathlib import Path
from typing import Any

from docstore.backends.files.finding import files_named
from docstore.backends.folder import Folder
from docstore.backends.seams import Commit
from docstore.cli.inputs import Flags, given
from docstore.cli.reporting import say_counters
from mapreduce.errors import refusal
from mapreduce.settings import SETTINGS, Settings
from mapreduce.shipping.parcels import Copies
from mapreduce.shuffle import shuffle
from mapreduce.streaming import Streaming
from mapreduce.streaming.commands import Command
from mapreduce.streaming.splits import splits_of


def stream(flags: Flags) -> None:
    job = _job(flags)
    prefix = "part-r-" if job.parts else "part-m-"
    folder = Folder(Path(flags.output).resolve(), job.parts or 1, None, flags.overwrite, prefix)
    folder.check()
    splits: Any = [split for path in files_named(flags.inputs) for split in splits_of(path)]
    settings = Settings(**given(flags, *SETTINGS))
    with shuffle(Copies(job, [], {}), splits, settings, job.cuts) as output:
        folder.write(output.blocks, Commit("replace"))
    say_counters(output.tally.counters)


def _job(flags: Flags) -> Streaming:
    paths = [Path(name) for names in flags.files or () for name in names.split(",")]
    files = {path.name: path.read_bytes() for path in paths}
    if not all("=" in each for each in flags.variables or ()):
        raise refusal("-cmdenv takes NAME=VALUE")
    variables = dict(each.split("=", 1) for each in flags.variables or ())
    parts = 0 if flags.reducer == "NONE" else flags.reducers

    def command(phase: str, text: str | None) -> Command | None:
        return Command(phase, text, files, variables) if text and parts else None

    mapper = Command("map", flags.mapper, files, variables)
    return Streaming(
        mapper, command("combine", flags.combiner), command("reduce", flags.reducer), parts
    )
